"""The science image is found or asked for, whatever lies beside it and in whatever order."""

import re

import numpy as np
import pytest
from astropy.io import fits

from lensspark.errors import InputError
from lensspark.files import find_files
from lensspark.imaging.cutting import cut
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.size import Size
from lensspark.imaging.stamps import SUFFIXES, group_stamps, read_stamp
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.tile_headers import index_tiles
from tests.imaging.sky import named, sky_header, write_extensions

VALUES = {"g": 1, "r": 2, "i": 3}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flat(value):
    return np.full((60, 80), value, "f4")


def write(name, value, dec=2, **cards):
    fits.writeto(name, flat(value), sky_header(dec=dec, **cards))


def extension(value, name=None, kind=fits.ImageHDU, **cards):
    return kind(flat(value), sky_header(**cards), name=name)


def index(**options):
    return index_tiles(find_files(["."], SUFFIXES), IngestOptions.resolve(options))


def values(**options):
    """Each tile's value in each band."""
    cutouts = [next(cut(tile, [9], [9], Size.parse(1), 99))[1] for tile in index(**options)[0]]
    return [each.pixels.ravel().tolist() for each in cutouts]


def stamp_values(**options):
    request = IngestOptions.resolve(options).request
    groups = group_stamps(find_files(["."], SUFFIXES), request)
    return [read_stamp(files, request, None).pixels[0, :, 0, 0].tolist() for _, files in groups]


def advice(read, option, **options):
    """The values that a refusal offers for `option`."""
    with pytest.raises(InputError) as caught:
        read(**options)
    listed = re.search(rf"--{option} \((.*?)\)", str(caught.value))
    return listed[1].split(", ") if listed else re.findall(rf"--{option} (\S+)", str(caught.value))


@pytest.mark.parametrize(
    ("science", "others"),
    [
        ("brick-1500p020-image-{}", ["brick-1500p020-blobmodel-{}", "brick-1500p020-chi2-{}"]),
        ("KiDS_13.5_-28.2_{}_sci", ["KiDS_13.5_-28.2_{}_msk", "KiDS_13.5_-28.2_{}_wei"]),
        ("MER_BGSUB-MOSAIC-{}_T1-ABCDEF", ["MER_BGMOD-{}_T1-0B2", "MER_NEW-MOSAIC-{}_T1-1C"]),
        ("sky.1784.{}.unconv", ["sky.1784.{}.unconv.exp", "sky.1784.{}.unconv.wt"]),
        ("j9op_{}_drc", ["j9op_{}_drz"]),
        ("t7_{}_sci", ["t7_{}_aaa", "t7_{}_zzz", "t7_{}"]),
    ],
)
def test_a_surveys_folder_gives_the_science_image_in_every_band(capsys, science, others):
    for band, value in VALUES.items():
        write(science.format(band) + ".fits", value)
        for other in others:
            write(other.format(band) + ".fits", 99)
    assert values() == [[1, 2, 3]]
    assert f"(and {3 * len(others) - 1} more)" in capsys.readouterr().err
    assert values(bands="i,g") == [[3, 1]]
    assert index()[0][0].layout.bands == ("g", "r", "i")


def test_files_that_only_their_headers_describe():
    for number, (band, value) in enumerate(VALUES.items()):
        write(f"ADP.{9 - number}1.fits", 99, FILTER=f"{band}_SDSS", PRODCATG="ANCILLARY.WEIGHTMAP")
        write(f"ADP.{9 - number}2.fits", value, FILTER=f"{band}_SDSS", PRODCATG="SCIENCE.IMAGE")
    assert values() == [[1, 2, 3]]
    assert values(bands="r,g") == [[2, 1]]
    assert index(bands="r,g")[1] == []


@pytest.mark.parametrize(
    "names",
    [("t_aa", "t_zz"), ("t", "t_zz"), ("t_v1", "t_v2"), ("old/t", "new/t"), ("t", "t_n_image")],
)
def test_rivals_are_refused_and_each_remedy_picks_one(tmp_path, names):
    for value, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write(f"{name}.fits", value)
    picked = [values(science=word) for word in advice(values, "science")]
    assert sorted(picked) == [[[0]], [[1]]]


def test_one_field_at_two_scales_is_not_mixed():
    write("t_30mas_sci.fits", 1, scale=0.03)
    fits.writeto("t_60mas_sci.fits", flat(2)[:30, :40], sky_header(shape=(30, 40), scale=0.06))
    assert [values(science=word) for word in advice(values, "science")] == [[[1]], [[2]]]


def test_a_rival_with_wider_edges_is_still_a_rival():
    write("NX01.fits", 1)
    fits.writeto("NX01_tiefe.fits", np.full((70, 90), 2, "f4"), sky_header(shape=(70, 90)))
    assert [values(science=word) for word in advice(values, "science")] == [[[1]], [[2]]]


@pytest.mark.parametrize("read", [values, stamp_values])
@pytest.mark.parametrize("name", ["t_g", "HIGH-Z_g"])
def test_a_file_named_for_one_band_is_not_taken_for_another(read, name):
    write(f"{name}.fits", 1)
    with pytest.raises(InputError, match=r"no band z.*--bands from g"):
        read(bands="z")


def test_a_letter_that_marks_a_product_is_no_band():
    for value, name in enumerate(["w1-img-m", "w1-img-u", "w1-n-m"]):
        write(f"unwise-1497p015-{name}.fits", value)
    assert [values(science=word) for word in advice(values, "science")] == [[[0]], [[1]], [[2]]]


def test_bands_that_we_do_not_know_are_offered_as_such():
    write("t_blue.fits", 1)
    write("t_red.fits", 2)
    [bands] = advice(values, "bands")
    assert values(bands=bands) == [[1, 2]]


def test_a_packed_twin_is_the_same_image():
    write("t.fits", 1)
    write("t.fits.gz", 1)
    assert [tile.name[-6:] for tile in index()[0]] == ["t.fits"]


@pytest.mark.parametrize("is_damaged", [False, True])
def test_nothing_stands_in_for_a_science_image_that_is_missing(tmp_path, is_damaged):
    write("t1_sci.fits", 1)
    if is_damaged:
        (tmp_path / "t2_sci.fits").write_bytes(b"half a download")
    else:
        write("t1_fit.fits", 99)
    write("t2_fit.fits", 99, dec=3)
    assert values() == [[1]]
    assert "t2_fit.fits" in index()[1][-1]


def test_models_alone_are_refused_unless_asked_for():
    write("t_model.fits", 5)
    [word] = advice(values, "science")
    assert values(science=word) == [[5]]


@pytest.mark.parametrize("has_filter", [False, True])
def test_tiles_that_differ_in_their_bands_are_refused(has_filter):
    for dec, bands in enumerate(["gri", "ri"]):
        for band in bands:
            write(
                f"t{dec}_{band}.fits", VALUES[band], dec, **{"FILTER": band} if has_filter else {}
            )
    [bands] = advice(values, "bands")
    assert values(bands=bands) == [[2, 3], [2, 3]]


@pytest.mark.parametrize("read", [values, stamp_values])
@pytest.mark.parametrize(
    "hdus",
    [
        lambda: [extension(99, "MSK"), extension(1, "SCI"), extension(99, "WGT")],
        lambda: [extension(99, "CON"), extension(99, "NEW"), extension(1, "SCI")],
        lambda: [extension(99, "NOISE_REALIZATIONS/0"), extension(1, "IMAGE")],
        lambda: [extension(99, EXTTYPE="MASK"), extension(1, EXTTYPE="IMAGE")],
        lambda: [extension(1, kind=fits.CompImageHDU, FILTER="r")],
    ],
)
def test_the_science_extension(tmp_path, read, hdus):
    write_extensions(tmp_path / "t.fits", *hdus())
    assert read() == read(bands="r") == [[1]]


@pytest.mark.parametrize("read", [values, stamp_values])
@pytest.mark.parametrize("names", [("AA", "ZZ"), (None, None), ("VIS_FLUX", "VIS_BGSUB")])
def test_rival_extensions_are_refused_and_each_remedy_works(tmp_path, read, names):
    write_extensions(tmp_path / "t.fits", *(extension(n, name) for n, name in enumerate(names)))
    assert [read(science=word) for word in advice(read, "science")] == [[[0]], [[1]]]
    [bands] = advice(read, "bands")
    assert read(bands=bands) == [[0, 1]]


@pytest.mark.parametrize("read", [values, stamp_values])
@pytest.mark.parametrize("options", [{}, {"bands": "SCI"}, {"science": "SCI"}])
def test_one_file_a_band_gives_all_bands(tmp_path, read, options):
    for value, band in enumerate(["F814W", "F150W", "F444W"]):
        hdus = extension(99, "CON"), extension(value, "SCI", FILTER=band)
        write_extensions(tmp_path / f"jw1_clear-{band.lower()}_i2d.fits", *hdus)
    assert read(**options) == [[0, 1, 2]]


@pytest.mark.parametrize("read", [values, stamp_values])
def test_a_band_may_be_spelled_as_in_the_name_unless_the_header_denies_it(read):
    write("t_DES-G.fits", 1, FILTER="DECAM_g")
    write("t_HSC-I.fits", 2, FILTER="i2")
    write("t_DES-R.fits", 3, FILTER="DECAM_z")
    assert read(bands="DES-G,HSC-I")[0] == [1, 2]
    with pytest.raises(InputError, match="no band DES-R"):
        read(bands="DES-G,DES-R")


@pytest.mark.parametrize(
    ("names", "objects"),
    [
        (["J1", "J1_wht", "J1_psf", "J2", "J3_wht"], ["J1", "J2"]),
        (["J1_sci", "J1_rms", "psf/J1"], ["J1_sci"]),
        (["J1_g", "J1_r", "J1_mask", "J1_g_var"], ["J1"]),
        (["J1/data", "J1/noise_map", "J1/psf"], ["data"]),
        (["Band1/a_R-1", "Band2/a_I-1"], ["a-1"]),
        (["noise_1", "model_2", "lens_1"], ["lens_1", "model_2", "noise_1"]),
        (["c_g", "c_h", "c_f"], ["c_f", "c_g", "c_h"]),
    ],
)
def test_what_lies_beside_a_stamp_is_no_object(names, objects):
    groups = group_stamps(named(*(f"{name}.fits" for name in names)), ImageRequest())
    assert [name for name, _ in groups] == objects
