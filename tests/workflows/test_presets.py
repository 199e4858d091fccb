"""Each survey's preset, on a mock of its download and on what real files there are."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.nddata import Cutout2D
from astropy.table import Table

import lensspark as ls
from lensspark.imaging.bands import band_key
from lensspark.spark.ingestion.options import IngestOptions
from tests import downloads
from tests.toys import pixels_of, read, write_tile


@pytest.mark.parametrize(
    ("survey", "write", "side"),
    [
        ("euclid-dr1", downloads.euclid_dr1, 100),
        ("euclid-dr1", downloads.euclid_dr1_hats, 100),
        ("euclid-q1-hats", downloads.euclid_q1_hats, 100),
        ("rubin", downloads.rubin, 50),
        ("legacy", downloads.legacy, 38),
        ("legacy", downloads.legacy_sweep, 38),
        ("des", downloads.des, 38),
        ("hsc", downloads.hsc, 60),
        ("kids", downloads.kids, 101),
        ("hst", downloads.hst, 200),
        ("hst", downloads.hst_pipeline, 200),
        ("jwst", downloads.jwst, 159),
    ],
)
def test_a_download_needs_only_its_preset(tmp_path, survey, write, side):
    download = write(tmp_path)

    ls.ingest(tmp_path / "tiles", catalog=download.catalog, survey=survey, out=tmp_path / "out")

    table = read(tmp_path / "out")
    assert table.id.tolist() == sorted(download.kept)
    assert set(table.status) == {"ok"}
    assert table.label.isna().all()
    for row in table.itertuples():
        bands = list(map(band_key, row.image["bands"]))
        assert sorted(bands) == sorted(map(band_key, download.science))
        place = SkyCoord(row.ra, row.dec, unit="deg")
        for band, pixels in download.science.items():
            plane = bands.index(band_key(band))
            expected = Cutout2D(pixels, place, side, download.wcs()).data
            np.testing.assert_array_equal(pixels_of(row.image)[plane], expected)
            zero_point = row.image["zero_point"][plane]
            assert zero_point == pytest.approx(download.zero_points[band], abs=0.002)


@pytest.mark.parametrize("survey", ["lsst10", "lsst-best", "lsst-best-no-lens-light"])
def test_lsst_mocks_do_not_inherit_the_reading_of_hst(survey):
    assert IngestOptions.resolve({"survey": survey}) == IngestOptions.resolve({})


def test_dr1s_cuts_on_a_real_mer_catalogue(tmp_path, real_data):
    (catalog,) = (real_data / "euclid").glob("EUC_MER_FINAL-CAT*")
    objects = fits.getdata(catalog)
    with np.errstate(invalid="ignore"):
        i, h = (
            23.9 - 2.5 * np.log10(objects[f"FLUX_{x}"]) for x in ("DETECTION_TOTAL", "H_TEMPLFIT")
        )
    passes = (objects["VIS_DET"] == 1) & (objects["MU_MAX"] > 15) & ((i < 23) | (h < 22.5))
    passes &= objects["MUMAX_MINUS_MAG"] > -2.6

    tile = tmp_path / "tile.fits"
    write_tile(tile, objects["RIGHT_ASCENSION"][passes][0], objects["DECLINATION"][passes][0])
    ls.ingest(tile, catalog=catalog, survey="euclid-dr1", out=tmp_path / "out")

    assert set(read(tmp_path / "out").id) == set(map(str, objects["OBJECT_ID"][passes]))


def test_a_euclid_cutout_gets_the_zero_point_that_it_lacks(tmp_path, real_data):
    cutout = real_data / "euclid/102160339_VIS.fits"
    ls.ingest(cutout, survey="euclid-dr1", match="name", out=tmp_path / "out")
    (image,) = read(tmp_path / "out").image
    assert (*image["bands"], *image["shape"], *image["zero_point"]) == ("VIS", 1, 600, 600, 24.5)


def test_renamed_kids_fields_and_a_plain_list_are_read_whole(tmp_path, real_data):
    kids = real_data / "kids"
    ls.ingest(kids / "tiles", catalog=kids / "catalog.csv", survey="kids", size=41, out=tmp_path)
    table = read(tmp_path)
    assert len(table) == len(Table.read(kids / "catalog.csv"))
    assert set(table.status) == {"ok"}
