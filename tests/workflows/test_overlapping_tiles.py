"""Among overlapping tiles, the one with the most real pixels gives the stamp."""

import os

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.wcs import WCS

from lensspark.workflows.ingest import run_ingest
from lensspark.workflows.score import run_score
from tests.imaging.sky import sky_header
from tests.tables.projects import changes
from tests.toys import pixels_of, read, toy_model

SKY = np.random.default_rng(3).normal(10, 1, (100, 200)).astype("f4")
COLUMNS = {"inner": 30, "lost": 100, "clipped": 82}


def write_part(path, left, right, covered=200, fill=np.nan):
    """Columns `left` to `right` of the sky, of which those before `covered` were observed."""
    path.parent.mkdir(exist_ok=True)
    pixels = np.where(np.arange(200) < covered, SKY, np.float32(fill))[:, left:right]
    fits.writeto(path, pixels, sky_header(shape=SKY.shape, CRPIX1=100.5 - left), overwrite=True)
    return path


def true_stamp(name):
    return SKY[38:62, COLUMNS[name] - 12 : COLUMNS[name] + 12]


@pytest.fixture
def options(tmp_path):
    ra, dec = WCS(sky_header(shape=SKY.shape)).pixel_to_world_values([*COLUMNS.values()], [50] * 3)
    pd.DataFrame({"id": [*COLUMNS], "ra": ra + 1e-5, "dec": dec - 1e-5}).to_csv(
        tmp_path / "a.csv", index=False
    )
    return {"catalog": tmp_path / "a.csv", "size": 24, "out": tmp_path / "out"}


@pytest.mark.parametrize("fill", [np.nan, 0])
def test_a_tile_that_arrives_with_more_coverage_wins_and_keeps_its_place(tmp_path, options, fill):
    wide = write_part(tmp_path / "tiles/wide.fits", 0, 200, covered=88, fill=fill)
    run_ingest(wide, **options)
    assert read(options["out"]).set_index("id").bad_pixels["clipped"] == 0.25

    narrow = write_part(tmp_path / "tiles/narrow.fits", 72, 115)
    assert changes(run_ingest(tmp_path / "tiles", **options)) == (0, 2, 0)
    assert run_ingest(tmp_path / "tiles", **options).tally.total == 0
    assert changes(run_ingest(wide, **options)) == (0, 0, 0)

    table = read(options["out"]).set_index("id").loc[[*COLUMNS]]
    assert table.file.tolist() == [str(wide), str(narrow), str(narrow)]
    assert table.padded.tolist() == [False, False, True]
    for name in ("inner", "lost"):
        np.testing.assert_array_equal(pixels_of(table.image[name])[0], true_stamp(name))
    np.testing.assert_array_equal(
        pixels_of(table.image.clipped)[0, :, 2:], true_stamp("clipped")[:, 2:]
    )


def test_an_emptier_tile_does_not_replace_scores_but_a_new_version_does(tmp_path, options):
    options["model"] = toy_model()
    whole = write_part(tmp_path / "tiles/whole.fits", 0, 200)
    run_score(whole, **options)
    before = read(options["out"]).set_index("id").logit

    run_score(write_part(tmp_path / "tiles/ends.fits", 1, 200, covered=90), **options)
    assert read(options["out"]).set_index("id").logit[before.index].equals(before)

    run_score(write_part(whole, 0, 200, covered=90), **options)
    after = read(options["out"]).set_index("id")
    assert after.bad_pixels["lost"] == pytest.approx(22 / 24)
    assert after.bad_pixels["clipped"] == pytest.approx(4 / 24)


def test_a_tile_replaced_under_the_same_size_and_time_is_noticed(tmp_path, options):
    tile = write_part(tmp_path / "tiles/a.fits", 0, 200)
    run_ingest(tile, **options)
    before = tile.stat()
    write_part(tile, 0, 200, covered=105)
    os.utime(tile, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert tile.stat().st_size == before.st_size
    assert changes(run_ingest(tile, **options)) == (0, 1, 0)
