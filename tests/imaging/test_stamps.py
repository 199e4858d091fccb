import gzip
import warnings

import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_area
from PIL import Image

from lensspark.errors import Status, Unusable
from lensspark.files import find_files
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.size import Size
from lensspark.imaging.stamps import SUFFIXES, group_stamps, read_stamp, stem
from tests.imaging.sky import listed, named, noise, paths, sky_header, write_extensions, write_image

pytestmark = pytest.mark.filterwarnings("error")
EUCLID_LENS = "euclid/102018665_NEG570040238507752998.fits"


def groups(names, bands):
    return [
        (name, paths(files)) for name, files in group_stamps(named(*names), ImageRequest(bands))
    ]


def fault(files, bands=None, size=None):
    with pytest.raises(Unusable) as caught:
        read_stamp(files, ImageRequest(bands), size)
    assert files[0].path in caught.value.detail
    return caught.value


def test_names_keep_their_dots_and_repeats():
    found = groups(["J0121.8-09.png", "x.fits.gz", "x.FITS.fz"], None)
    assert [name for name, _ in found] == ["J0121.8-09", "x", "x"]


@pytest.mark.parametrize(
    "form", ["a_{}.fits", "{}/a.fits", "{}-a.fits", "a/{}.fits", "band_{0}/a.{0}.fits.gz"]
)
def test_band_files_are_grouped_in_the_order_asked(form):
    names = [form.format(band) for band in "gri"]
    assert groups(names, ("r", "g")) == [("a", [names[1], names[0]])]


def test_a_band_is_not_part_of_the_name_but_is_of_the_stem():
    [(name, [file])] = group_stamps(named("102160339_NIR-Y.fits"), ImageRequest(("nir_y",)))
    assert (name, stem(file)) == ("102160339", "102160339_NIR-Y")


def test_repeated_groups_stay_apart():
    names = ["one/a_g.fits", "one/a_r.fits", "two/a_r.fits"]
    assert groups(names, ("g", "r")) == [("a", names[:2]), ("a", names[2:])]


def test_plane_numbers_are_not_taken_from_names():
    assert groups(["a_0.fits"], ("0",)) == [("a_0", ["a_0.fits"])]


def test_band_order_is_kept(tmp_path):
    flat = {band: np.full((4, 4), value, "f4") for value, band in enumerate("gri", 1)}
    files = [write_image(tmp_path / f"a_{band}.fits", flat[band]) for band in "gri"]
    hdus = [fits.ImageHDU(flat[band], name=f"{band}_flux") for band in "gri"]
    header = fits.Header({"BAND0": "g", "BAND1": "r", "BAND2": "i"})
    cube = write_image(tmp_path / "cube.fits", np.stack(list(flat.values())), header)
    for source in files, [write_extensions(tmp_path / "all.fits", *hdus)], [cube]:
        stamp = read_stamp(source, ImageRequest(("i", "g", "r")), None)
        assert stamp.pixels[0, :, 0, 0].tolist() == [3, 1, 2]
        assert stamp.layout.bands == ("i", "g", "r")
        assert fault(source, ("g", "z")).status == Status.MISSING_BAND


def test_unnamed_planes_are_picked_by_number_or_named_in_order(tmp_path):
    cube = noise((3, 5, 5))
    file = write_image(tmp_path / "a.fits", cube)
    assert np.array_equal(
        read_stamp([file], ImageRequest(("2", "0")), None).pixels[0], cube[[2, 0]]
    )
    assert read_stamp([file], ImageRequest(("g", "r", "i")), None).layout.bands == ("g", "r", "i")
    assert "by number" in fault([file], ("r",)).detail
    assert fault([file], ("3",)).status == Status.MISSING_BAND


def test_a_stated_band_must_be_the_one_asked(tmp_path):
    file = write_image(tmp_path / "a.fits", noise(), fits.Header({"FILTER": "HSC-G"}))
    assert read_stamp([file], ImageRequest(("g",)), None).layout.bands == ("g",)
    assert "HSC-G" in fault([file], ("r",)).detail


@pytest.mark.parametrize(
    ("cards", "zero_point"),
    [({}, None), ({"PHOTZP": 30}, (30,)), ({"BUNIT": "Jy", "MAGZERO": 24.6}, (8.9,)),
     ({"BUNIT": "nJy"}, (31.4,)), ({"BUNIT": "Jy/beam"}, None), ({"MAGZERO": "N/A"}, None),
     ({"ZEROPNT": 0.0}, (0,)), ({"FLUXMAG0": 10**10.8}, (27,)), ({"BUNIT": "nanomaggie"}, (22.5,)),
     ({"BUNIT": "10.0*nanoJansky", "PHOTFLAM": 1e-19}, (28.9,)), ({"BUNIT": "UJY/pixel"}, (23.9,)),
     ({"MAGZPT": 24.0, "EXP_TIME": 10}, None), ({"PHOTZP": 30, "PHOTSYS": "VEGA"}, None),
     ({"MAGZP": 20, "BAND": "K"}, None), ({"BUNIT": "nanomaggy", "FILTER": "W1"}, None),
     ({"HIERARCH FPA.ZP": 25, "EXPTIME": 100}, (30,)), ({"BUNIT": "MJy/sr"}, None),
     ({"ZP": -99}, None), ({"MAGZERO": "30.0"}, (30,)), ({"BUNIT": "Jy per thing"}, None),
     ({"MAGZP": (24, "Vega zero point")}, None)],
)  # fmt: skip
def test_zero_points(tmp_path, cards, zero_point):
    header = fits.Header()
    header.update(cards)
    file = write_image(tmp_path / "a.fits", noise(), header)
    assert read_stamp([file], ImageRequest(), None).layout.zero_point == zero_point


def test_space_telescopes_zero_points_are_astropys(tmp_path):
    def zero_point(name, **cards):
        file = write_image(tmp_path / name, noise(), sky_header(scale=0.03, **cards))
        return pytest.approx(
            read_stamp([file], ImageRequest(), None).layout.zero_point[0], abs=1e-3
        )

    hst = {"PHOTFLAM": 7.03e-20, "PHOTPLAM": 8045.0, "EXPTIME": 100}
    flux = 7.03e-20 * u.erg / u.s / u.cm**2 / u.AA
    for_a_second = flux.to_value(u.ABmag, u.spectral_density(8045 * u.AA))
    assert zero_point("drz.fits", BUNIT="ELECTRONS/S", **hst) == for_a_second
    assert zero_point("flt.fits", BUNIT="ELECTRONS", **hst) == for_a_second + 5
    a_pixel = (u.MJy / u.sr * (0.03 * u.arcsec) ** 2).to(u.Jy).to_value(u.ABmag)
    assert zero_point("i2d.fits", BUNIT="MJY/SR") == a_pixel


def test_size_crops_centrally(tmp_path):
    file = write_image(tmp_path / "a.fits", noise(), sky_header(angle=30))
    stamp = read_stamp([file], ImageRequest(), Size.parse("4arcsec"))
    assert np.array_equal(stamp.pixels[0, 0], noise()[20:40, 30:50])
    assert (stamp.layout.shape, stamp.layout.pixel_scale) == ((1, 20, 20), 0.2)
    assert fault([file], size=Size.parse(61)).status == Status.WRONG_SHAPE


def test_bands_must_share_a_scale(tmp_path):
    files = [
        write_image(tmp_path / f"a_{band}.fits", noise(), sky_header(scale=scale))
        for band, scale in (("g", 0.2), ("r", 0.3))
    ]
    with pytest.raises(Unusable, match=r"0\.2″ and 0\.3″"):
        read_stamp(files, ImageRequest(("g", "r")), None)


def test_pictures(tmp_path):
    rgba = noise((6, 7, 4), "uint8")
    colour = rgba[..., :3].transpose(2, 0, 1)
    deep = noise((6, 7), "uint16") * 500
    indexed = Image.fromarray(np.arange(42, dtype=np.uint8).reshape(6, 7))
    indexed.putpalette(rgba[..., :3].tobytes())
    cases = [
        (Image.fromarray(rgba), colour),
        (indexed, colour),
        (Image.fromarray(rgba[..., :2]), colour[:1]),
        (Image.fromarray(deep), deep[None]),
    ]
    for picture, expected in cases:
        picture.save(tmp_path / "a.png")
        stamp = read_stamp([listed(tmp_path / "a.png")], ImageRequest(), None)
        np.testing.assert_array_equal(stamp.pixels[0], expected, strict=True)
        assert stamp.pixels.flags.c_contiguous


def test_numpy_files(tmp_path):
    cube, path = noise((3, 20, 20), ">f8"), tmp_path / "a.npy"
    for saved, expected in (cube, cube), (cube.transpose(1, 2, 0), cube), (cube[0], cube[:1]):
        np.save(path, saved)
        pixels = read_stamp([listed(path)], ImageRequest(), None).pixels
        np.testing.assert_array_equal(pixels[0], expected.astype("<f8"), strict=True)
    np.save(path, noise((20, 20, 20)))
    assert fault([listed(path)]).status == Status.WRONG_SHAPE
    np.save(path, np.full((2, 2), None))
    assert fault([listed(path)]).status == Status.UNREADABLE


@pytest.mark.parametrize("suffix", [".fits", ".fits.gz", ".fits.fz", ".png", ".jpg", ".npy"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.3, 0.7])
def test_truncated_files_are_unreadable(tmp_path, suffix, kept):
    path = tmp_path / f"a{suffix}"
    if suffix == ".npy":
        np.save(path, noise())
    elif suffix in (".png", ".jpg"):
        Image.fromarray(noise(dtype="uint8")).save(path)
    else:
        kind = fits.CompImageHDU if suffix == ".fits.fz" else fits.ImageHDU
        write_extensions(path, kind(noise(), name="G"), kind(noise(), name="R"))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert fault([listed(path)], ("r",)).status == Status.UNREADABLE


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    cards = {"SIMPLE": True, "BITPIX": -32, "NAXIS": 2, "NAXIS1": 19200, "NAXIS2": 19200}
    header = fits.Header(cards).tostring().encode()
    with (tmp_path / "a.fits").open("wb") as stream:
        stream.write(header)
        stream.truncate(len(header) + 4 * 19200**2)
    assert "as a tile" in fault([listed(tmp_path / "a.fits")]).detail


def test_a_truncated_file_is_unreadable_though_zipped_whole(tmp_path):
    write_image(tmp_path / "a.fits", noise())
    (tmp_path / "a.fits.gz").write_bytes(gzip.compress((tmp_path / "a.fits").read_bytes()[:9000]))
    assert fault([listed(tmp_path / "a.fits.gz")]).status == Status.UNREADABLE


def test_real_files_give_astropys_pixels_and_scale(real_data):
    sources = [str(real_data / "fits"), str(real_data / "euclid/102160339_VIS.fits")]
    for file in find_files(sources, SUFFIXES):
        extension = "ccd2" if file.name.endswith(".fz") else None
        stamp = read_stamp([file], ImageRequest(extension and (extension,)), None)
        with warnings.catch_warnings(action="ignore"):
            pixels, header = fits.getdata(file.path, extname=extension, header=True)
            scale = 3600 * proj_plane_pixel_area(WCS(header, naxis=2)) ** 0.5
        assert stamp.layout.dtype == pixels.dtype.name
        assert np.array_equal(stamp.pixels.squeeze(), pixels, equal_nan=True)
        assert stamp.layout.pixel_scale == pytest.approx(scale, rel=1e-5)


def test_the_euclid_lens_release(real_data):
    file = listed(real_data / EUCLID_LENS)
    stamp = read_stamp([file], ImageRequest(("nir-y", "vis")), None)
    assert np.array_equal(stamp.pixels[0, 1], fits.getdata(file.path, "VIS_BGSUB"))
    assert (stamp.layout.pixel_scale, stamp.layout.zero_point) == (0.1, (29.8, 24.6))
    assert read_stamp([file], ImageRequest(), None).layout.shape == (8, 100, 100)
    assert fault([file], ("VIS_RMS",)).status == Status.MISSING_BAND


def test_extensions_of_one_band_must_be_named(real_data):
    file = listed(real_data / "fits/ksb_staticmask_ood_v1.fits.fz")
    assert "--bands: ccd1, ccd2, ccd3, ccd4" in fault([file]).detail
