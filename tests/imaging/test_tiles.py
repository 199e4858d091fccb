import pickle

import numpy as np
import pytest
from astropy.io import fits
from astropy.nddata import Cutout2D
from astropy.wcs import WCS

from lensspark.errors import InputError
from lensspark.files import find_files
from lensspark.imaging.cutting import cut
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.size import Size
from lensspark.imaging.stamps import SUFFIXES, read_stamp
from lensspark.imaging.tile_files import select_tile_files
from lensspark.imaging.tile_index import TileIndex
from lensspark.imaging.tile_sets import find_tiles
from tests.imaging.sky import (
    listed,
    named,
    noise,
    paths,
    sky_header,
    tiles_in,
    write_extensions,
    write_image,
)

pytestmark = pytest.mark.filterwarnings("error")
EUCLID = r"BGSUB-MOSAIC-(?P<band>[A-Z-]+)_TILE(?P<tile>\d+)-\w+?_(?P<version>\d{8}T[\d.]+Z)"
SIP = {"A_ORDER": 2, "B_ORDER": 2, "A_2_0": 4e-3, "B_0_2": 3e-3}
TNX = {
    "CTYPE1": "RA---TNX",
    "CTYPE2": "DEC--TNX",
    "WAT0_001": "system=image",
    "WAT1_001": 'wtype=tnx axtype=ra lngcor = "3. 2. 2. 2. -1 1 -1 1 2e-4 0.1 0.05 "',
    "WAT2_001": 'wtype=tnx axtype=dec latcor = "3. 2. 2. 2. -1 1 -1 1 -3e-4 0 0.1 "',
}
PLATE = {
    "PLTRAH": 5,
    "PLTRAM": 46,
    "PLTRAS": 51.7,
    "PLTDECSN": "+",
    "PLTDECD": 24,
    "PLTDECM": 3,
    "PLTDECS": 42.5,
    "EQUINOX": 2000.0,
    "CNPIX1": 12000,
    "CNPIX2": 2600,
    "PLATEID": "1",
    "XPIXELSZ": 25.0,
    "YPIXELSZ": 25.0,
    **{f"PPO{n}": 175_000.0 * (n % 3 == 0) for n in range(1, 7)},
    **{f"AMD{a}{n}": {1: 67.2, 3: -200.0, 8: 2e-6}.get(n, 0.0) for a in "XY" for n in range(1, 21)},
}


def euclid(product, tile, year):
    return f"EUC_MER_{product}_TILE{tile}-{9999 - year}6B_{year}0707T183311.123620Z_00.00.fits"


def selected(names, bands=None, pattern=None):
    return paths(select_tile_files(named(*names), ImageRequest(bands), pattern)[0])


def reason(files, bands=None):
    found = find_tiles(files, ImageRequest(bands))
    assert not found.tiles
    assert files[-1].path in found.skipped[0]
    return found.skipped[0]


def stamp_at(file, wcs, x=61, y=14):
    [tile], size = tiles_in([file]), Size.parse(11)
    place = TileIndex([tile]).assign(*wcs.pixel_to_world_values([x], [y]), size)
    [(_, cutouts)] = cut(tile, place.x, place.y, size, 1 << 20)
    return cutouts.pixels[0, 0]


def test_a_pattern_keeps_the_newest_science_files():
    vis, infrared = euclid("BGSUB-MOSAIC-VIS", 1, 2025), euclid("BGSUB-MOSAIC-NIR-Y", 1, 2024)
    lone = euclid("BGSUB-MOSAIC-VIS", 2, 2024)
    products = ("BGSUB-MOSAIC-VIS", "BGSUB-MOSAIC-NIR-J", "MOSAIC-VIS-RMS", "FINAL-CAT")
    names = [vis, infrared, lone, *(euclid(product, 1, 2024) for product in products)]
    assert selected(names, ("VIS", "NIR_Y"), EUCLID) == [infrared, vis, lone]
    assert selected(["renamed.fits"], ("VIS",), EUCLID) == ["renamed.fits"]


def test_versions_are_compared_as_numbers():
    pattern = r"(?P<tile>a)_(?P<version>v\d+)"
    assert selected(["a_v9.fits", "a_v10.fits"], None, pattern) == ["a_v10.fits"]


@pytest.mark.parametrize("pattern", ["(", "no group"])
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(InputError, match="tile name pattern"):
        selected([], None, pattern)


def test_weights_and_other_bands_are_not_even_opened():
    wanted = ["a_g_sci.fits", "a_r_sci.fits", "b_psf_matched_r.fits"]
    others = ["a_r.weight.fits", "a_i_sci.fits", "masks/a_r_sci.fits"]
    assert selected(wanted + others, ("r", "g")) == wanted


def test_a_tile_is_compact_and_keeps_stated_zero_points(tmp_path):
    history = {f"NOTE{number}": number for number in range(300)}
    files = [
        write_image(tmp_path / "a_g.fits", noise(), sky_header(MAGZERO=24.6, **history)),
        write_image(tmp_path / "a_r.fits", noise(), sky_header(RADESYS="ICRS")),
    ]
    [tile] = tiles_in(files, ("g", "r"), usual_zero_points=30.0)
    assert (tile.name, tile.shape, tile.pixel_scale) == (files[0].path, (60, 80), 0.2)
    assert tile.files == files
    assert tile.layout.zero_point == (24.6, 30.0)
    assert tiles_in(files, zero_point={"G": 25, "r": 0})[0].layout.zero_point == (25, 0)
    assert pickle.loads(pickle.dumps(tile)) == tile
    assert len(pickle.dumps(tile)) < 1300


def test_each_ccd_is_a_tile(tmp_path):
    ccds = [fits.ImageHDU(noise(), sky_header(dec=n), name=f"CCD{n}") for n in (1, 2)]
    file = write_extensions(tmp_path / "a.fits", *ccds)
    names = [tile.name for tile in tiles_in([file], ("r",))]
    assert names == [f"{file.path}[1]", f"{file.path}[2]"]
    [chosen] = tiles_in([file], ("ccd2",))
    assert chosen.planes[0].hdu == 2


@pytest.mark.parametrize("name", ["a.fits", "a_g.fits"])
def test_a_cube_that_names_no_bands_is_taken_whole(tmp_path, name):
    file = write_image(tmp_path / name, noise((3, 60, 80)), sky_header())
    for bands, planes in {None: [0, 1, 2], ("g", "r", "i"): [0, 1, 2], ("2", "0"): [2, 0]}.items():
        assert [plane.index for plane in tiles_in([file], bands)[0].planes] == planes


@pytest.mark.parametrize("bands", [None, ("g", "r", "i")])
def test_bands_with_other_edges_are_cropped_to_what_they_share(tmp_path, bands):
    sky, files = noise((70, 90)), []
    for band, (top, left, bottom, right) in {
        "i": (0, 4, 66, 90),
        "g": (3, 0, 70, 85),
        "r": (1, 1, 69, 88),
    }.items():
        header = sky_header(shape=sky.shape, CRPIX1=45.5 - left, CRPIX2=35.5 - top, FILTER=band)
        files.append(write_image(tmp_path / f"{band}.fits", sky[top:bottom, left:right], header))
    [tile], size = tiles_in(files, bands), Size.parse(11)
    assert (tile.layout.shape, tile.layout.bands) == ((3, 63, 81), ("g", "r", "i"))
    position = WCS(sky_header(shape=sky.shape)).pixel_to_world_values([79], [8])
    place = TileIndex([tile]).assign(*position, size)
    [(_, cutouts)] = cut(tile, place.x, place.y, size, 1 << 20)
    np.testing.assert_array_equal(cutouts.pixels[0], [sky[3:14, 74:85]] * 3)


def test_bands_must_share_a_grid(tmp_path):
    first = write_image(tmp_path / "a_g.fits", noise(), sky_header())
    shifted = write_image(tmp_path / "a_r.fits", noise(), sky_header(CRPIX1=41))  # by half a pixel
    assert "not on the pixel grid" in reason([first, shifted], ("g", "r"))
    assert "no band r" in reason([first], ("g", "r"))


@pytest.mark.parametrize("header", [None, sky_header(scale=0), sky_header(CTYPE1="RA---XYZ")])
def test_a_tile_needs_a_wcs(tmp_path, header):
    assert "WCS" in reason([write_image(tmp_path / "a.fits", noise(), header)])


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz", "a.fits.bz2"])
def test_a_truncated_tile_is_unreadable(tmp_path, name):
    path = tmp_path / name
    write_image(path, noise(), sky_header())
    np.testing.assert_array_equal(stamp_at(listed(path), WCS(sky_header())), noise()[9:20, 56:67])
    path.write_bytes(path.read_bytes()[:-3000])
    assert "cannot be read" in reason([listed(path)])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("header", [sky_header(**TNX), fits.Header(PLATE), sky_header(**SIP)])
def test_distortions_are_those_of_astropy(tmp_path, header):
    file = write_image(tmp_path / "a.fits", noise(), header)
    wcs = WCS(header)
    expected = Cutout2D(noise(), wcs.pixel_to_world(61, 14), 11, wcs).data
    np.testing.assert_array_equal(stamp_at(file, wcs), expected)
    centre = read_stamp([file], ImageRequest(), None).centre
    assert centre == pytest.approx(np.array(wcs.pixel_to_world_values(39.5, 29.5)), abs=1e-5)


def test_sip_cards_that_drizzling_left_behind_are_ignored_and_named(tmp_path, capfd):
    file = write_image(tmp_path / "a.fits", noise(), sky_header(NDRIZIM=4, **SIP))
    other = write_image(tmp_path / "b.fits", noise(), sky_header(dec=3, **SIP))
    np.testing.assert_array_equal(stamp_at(file, WCS(sky_header())), noise()[9:20, 56:67])
    remarks = find_tiles(find_files([str(tmp_path)], SUFFIXES), ImageRequest()).remarks
    assert {"ignored" in remark: names for remark, names in remarks.items()} == {
        True: [file.path],
        False: [other.path],
    }
    assert capfd.readouterr() == ("", "")


def test_pan_starrs_asinh_pixels_become_flux(tmp_path):
    flux = noise() * 1000 - 500
    stored = 2.5 / np.log(10) * np.arcsinh((flux - 3) / (2 * 52))
    file = write_image(tmp_path / "a.fits", stored, sky_header(BSOFTEN=52.0, BOFFSET=3.0))
    np.testing.assert_allclose(stamp_at(file, WCS(sky_header())), flux[9:20, 56:67], rtol=1e-4)
    np.testing.assert_allclose(
        read_stamp([file], ImageRequest(), None).pixels[0, 0], flux, rtol=1e-4
    )
