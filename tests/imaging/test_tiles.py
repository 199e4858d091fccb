import pickle

import pytest
from astropy.io import fits

from lensspark.errors import InputError, Status, Unusable
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.tiles import describe_tile, group_tiles
from tests.imaging.sky import listed, named, noise, paths, sky_header, write_extensions, write_image

pytestmark = pytest.mark.filterwarnings("error")
EUCLID = r"BGSUB-MOSAIC-(?P<band>[A-Z-]+)_TILE(?P<tile>\d+)-\w+?_(?P<version>\d{8}T[\d.]+Z)"


def euclid(product, tile, year):
    return f"EUC_MER_{product}_TILE{tile}-{9999 - year}6B_{year}0707T183311.123620Z_00.00.fits"


def status(files, bands=None):
    with pytest.raises(Unusable) as caught:
        describe_tile(files, ImageRequest(bands))
    assert files[-1].path in caught.value.detail
    return caught.value.status


def test_a_pattern_keeps_the_newest_science_files():
    vis, infrared = euclid("BGSUB-MOSAIC-VIS", 1, 2025), euclid("BGSUB-MOSAIC-NIR-Y", 1, 2024)
    lone = euclid("BGSUB-MOSAIC-VIS", 2, 2024)
    products = ("BGSUB-MOSAIC-VIS", "BGSUB-MOSAIC-NIR-J", "MOSAIC-VIS-RMS", "FINAL-CAT")
    files = named(vis, infrared, lone, *(euclid(product, 1, 2024) for product in products))
    groups = group_tiles(files, ("VIS", "NIR_Y"), EUCLID)
    assert list(map(paths, groups)) == [[vis, infrared], [lone]]


def test_versions_are_compared_as_numbers():
    [group] = group_tiles(named("a_v9.fits", "a_v10.fits"), None, r"(?P<tile>a)_(?P<version>v\d+)")
    assert paths(group) == ["a_v10.fits"]


@pytest.mark.parametrize("pattern", ["(", "no group"])
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(InputError, match="tile name pattern"):
        group_tiles([], None, pattern)


def test_without_a_pattern_weights_are_left_out():
    files = named("a_g_sci.fits", "a_r_sci.fits", "a_r.weight.fits", "a_i_sci.fits")
    assert list(map(paths, group_tiles(files, ("r", "g")))) == [["a_r_sci.fits", "a_g_sci.fits"]]


def test_a_tile_is_compact_and_keeps_stated_zero_points(tmp_path):
    history = {f"NOTE{number}": number for number in range(300)}
    files = [
        write_image(tmp_path / "a_g.fits", noise(), sky_header(MAGZERO=24.6, **history)),
        write_image(tmp_path / "a_r.fits", noise(), sky_header(RADESYS="ICRS")),
    ]
    [tile] = describe_tile(files, ImageRequest(("g", "r"), usual_zero_points=30.0))
    assert (tile.name, tile.shape, tile.pixel_scale) == (files[0].path, (60, 80), 0.2)
    assert tile.files == files
    assert tile.layout.zero_point == (24.6, 30.0)
    assert pickle.loads(pickle.dumps(tile)) == tile
    assert len(pickle.dumps(tile)) < 1200


def test_each_ccd_is_a_tile(tmp_path):
    ccds = [fits.ImageHDU(noise(), sky_header(dec=n), name=f"CCD{n}") for n in (1, 2)]
    file = write_extensions(tmp_path / "a.fits", *ccds)
    names = [tile.name for tile in describe_tile([file], ImageRequest(("r",)))]
    assert names == [f"{file.path}[1]", f"{file.path}[2]"]
    [chosen] = describe_tile([file], ImageRequest(("ccd2",)))
    assert chosen.planes[0].hdu == 2


def test_bands_must_share_a_grid(tmp_path):
    first = write_image(tmp_path / "a_g.fits", noise(), sky_header())
    shifted = write_image(tmp_path / "a_r.fits", noise(), sky_header(CRPIX1=41))
    smaller = write_image(tmp_path / "a_i.fits", noise((50, 80)), sky_header())
    assert status([first, shifted], ("g", "r")) == Status.WRONG_SHAPE
    assert status([first, smaller], ("g", "i")) == Status.WRONG_SHAPE
    assert status([first], ("g", "r")) == Status.MISSING_BAND


@pytest.mark.parametrize("header", [None, sky_header(scale=0), sky_header(CTYPE1="RA---XYZ")])
def test_a_tile_needs_a_wcs(tmp_path, header):
    assert status([write_image(tmp_path / "a.fits", noise(), header)]) == Status.NO_POSITION


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz"])
def test_a_truncated_tile_is_unreadable(tmp_path, name):
    path = tmp_path / name
    write_image(path, noise(), sky_header())
    path.write_bytes(path.read_bytes()[:-3000])
    assert status([listed(path)]) == Status.UNREADABLE
