import json

import fsspec
import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.nddata import Cutout2D
from astropy.table import Table
from astropy.wcs import WCS

import lensspark as ls
from lensspark.models.store import save_model
from lensspark.workflows.ingest import run_ingest
from lensspark.workflows.score import run_score
from tests.s3 import s3_bucket, s3_environment  # noqa: F401
from tests.toys import command, pixels_of, read, toy_model, write_tile

STEP = 250 * 0.2 / 3600  # Tiles of 300 px that overlap by 50.


def reference(tile, row, size=24):
    place = SkyCoord(row.ra, row.dec, unit="deg")
    return Cutout2D(tile[0], place, size, tile[1], mode="partial", fill_value=np.nan).data


@pytest.fixture
def survey(tmp_path):
    """Two tiles astride RA 0, and objects placed by their pixel on the first."""
    tiles = [write_tile(tmp_path / f"tiles/{n}.fits", n * STEP % 360, seed=-n) for n in (0, -1)]
    pixels = {"middle": 150.3, "edge": 294, "next": 400, "nowhere": 900, "twice": 50}
    ra, dec = tiles[0][1].pixel_to_world_values([*pixels.values(), 60], [150] * 6)
    catalog = pd.DataFrame(
        {"id": [*pixels, "twice"], "ra": ra % 360, "dec": dec, "label": [0, 1] * 3}
    )
    catalog.to_csv(tmp_path / "catalog.csv", index=False)
    return tiles, {"catalog": tmp_path / "catalog.csv", "size": "4.8arcsec"}


def test_objects_move_to_a_better_tile_when_it_arrives(tmp_path, survey):
    tiles, options = survey
    out = tmp_path / "cutouts"
    run_ingest(tmp_path / "tiles/0.fits", out=out, **options)
    first = read(out).set_index("id")
    assert first.status.tolist() == ["ok", "ok", "off_tiles", "off_tiles", *["duplicate_id"] * 2]
    assert first.index[first.padded].tolist() == ["edge"]
    np.testing.assert_array_equal(
        pixels_of(first.image["edge"])[0], reference(tiles[0], first.loc["edge"])
    )

    summary = run_ingest(tmp_path / "tiles/-1.fits", out=out, **options)

    table = read(out).set_index("id")
    assert (summary.tally.usable, len(table), table.padded.any()) == (2, 6, False)
    for name, tile in {"middle": tiles[0], "edge": tiles[1], "next": tiles[1]}.items():
        np.testing.assert_array_equal(
            pixels_of(table.image[name])[0], reference(tile, table.loc[name])
        )
    assert run_ingest(tmp_path / "tiles", out=out, **options).tally.usable == 0

    run_ingest(tmp_path / "tiles", out=out, **options | {"size": 120})
    recut = read(out).query("status == 'ok'")
    assert [image["shape"][1] for image in recut.image] == [120] * 3
    assert recut.id[recut.padded].tolist() == ["edge"]


def test_another_field_with_the_same_numbers_is_refused(tmp_path):
    for ra in (10, 50):
        write_tile(tmp_path / f"{ra}/1.fits", ra=ra)
        (tmp_path / f"{ra}.csv").write_text(f"NUMBER,ra,dec\n1,{ra},0\n2,{ra},0.002\n")
    options = {"size": 24, "out": tmp_path / "out"}
    assert run_ingest(tmp_path / "10", catalog=tmp_path / "10.csv", **options).tally.usable == 2
    with pytest.raises(ls.InputError, match="elsewhere on the sky"):
        run_ingest(tmp_path / "50", catalog=tmp_path / "50.csv", **options)
    assert read(tmp_path / "out").ra.tolist() == [10, 10]


def test_scores_straight_from_tiles_equal_those_of_a_table(tmp_path, survey, model):
    _, options = survey
    tiles, direct, stored = tmp_path / "tiles", tmp_path / "direct", tmp_path / "stored"
    ls.score(ls.ingest(tiles, out=tmp_path / "cutouts", **options), model=model, out=stored)

    run_score(tiles, model=model, out=direct, rotations=1, **options)
    run_score(tiles, model=model, out=direct, piece_gb=1e-4, **options)

    columns = ["id", "status", "logit", "brightness", "digest"]
    pd.testing.assert_frame_equal(read(direct)[columns], read(stored)[columns])
    assert run_score(tiles, model=model, out=direct, **options).tally.total == 0
    with pytest.raises(ls.InputError, match=r"needs at least 32"):
        run_score(tiles, model=toy_model(size=32), out=direct, **options)


def test_run_names_a_corrupt_tile_and_takes_it_in_once_mended(tmp_path, survey, model, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(model, tmp_path / "model")
    (tmp_path / "search.yml").write_text(
        "{images: tiles, catalog: catalog.csv, ingest: {size: 24, where: id != 'edge'},"
        " cutouts: cutouts, model: model, scores: scores, summary: summary.json, top: 2}"
    )
    tile = tmp_path / "tiles/-1.fits"
    whole = tile.read_bytes()
    tile.write_bytes(whole[:100_000])

    first = ls.run("search.yml")
    tile.write_bytes(whole)
    second = ls.run("search.yml")
    third = ls.run("search.yml")

    assert first["counts"] == {
        "cut": 1,
        "off_tiles": 2,
        "unusable": 2,
        "scored": 1,
        "up_to_date": 0,
    }
    assert "-1.fits" in first["unreadable_files"][0]
    assert second["counts"] == {
        "cut": 1,
        "off_tiles": 0,
        "unusable": 0,
        "scored": 1,
        "up_to_date": 4,
    }
    assert (second["top"]["entered"], second["unreadable_files"]) == (["next"], [])
    assert third["table"] == {"ok": 2, "off_tiles": 1, "duplicate_id": 2}
    assert (third["counts"]["scored"], third["top"]["entered"], third["top"]["left"]) == (0, [], [])
    assert json.loads((tmp_path / "summary.json").read_text()) == third
    with pytest.raises(ls.InputError, match="unknown key 'sise'; did you mean 'size'"):
        ls.run("search.yml", set=["ingest.sise=3"])


def test_tiles_and_catalogue_are_read_from_an_object_store(tmp_path, survey, s3_bucket):  # noqa: F811
    tiles, _ = survey
    fsspec.filesystem("s3").put(f"{tmp_path}/", f"{s3_bucket}/", recursive=True)
    options = ["--catalog", f"{s3_bucket}/catalog.csv", "--size", 24, "--out", tmp_path / "out"]
    result = command("ingest", f"{s3_bucket}/tiles", *options)
    assert (result.returncode, result.stderr) == (0, "")
    row = read(tmp_path / "out").set_index("id").loc["next"]
    np.testing.assert_array_equal(pixels_of(row.image)[0], reference(tiles[1], row))


def test_the_euclid_preset_applies_its_cuts_and_takes_the_newest_tile(tmp_path, real_data):
    (catalog,) = (real_data / "euclid").glob("EUC_MER_FINAL-CAT*")
    objects = Table(fits.getdata(catalog))
    centre = np.median(objects["RIGHT_ASCENSION"]), np.median(objects["DECLINATION"])
    for kind in ("BGSUB-MOSAIC-VIS", "MOSAIC-VIS-RMS"):
        for month in (7, 9):
            name = f"EUC_MER_{kind}_TILE102018211-3EAE6B_20240{month}07T183311.123620Z_00.00.fits"
            write_tile(tmp_path / "tiles" / name, *centre, side=4200 if month == 9 else 50)

    run_ingest(tmp_path / "tiles", catalog=catalog, survey="euclid-q1", out=tmp_path / "out")

    table = read(tmp_path / "out")
    usable = table[table.status == "ok"]
    assert len(table) == 14
    assert set(table.id) <= set(map(str, objects["OBJECT_ID"]))
    assert {(*image["bands"], *image["shape"]) for image in usable.image} == {("VIS", 1, 50, 50)}
    assert usable.file.str.contains("BGSUB.*20240907").all()


def test_kids_goes_from_fields_to_scores(tmp_path, real_data):
    kids = real_data / "kids"
    cutouts = ls.ingest(
        kids / "tiles", catalog=kids / "catalog.csv", size=41, group_col="field", out=tmp_path / "t"
    )
    model = ls.train(cutouts, out=tmp_path / "model")
    scores = ls.score(cutouts, model=model, out=tmp_path / "scores").toPandas()

    table = read(tmp_path / "t")
    assert table.status.tolist() == ["ok"] * 279
    for row in table.itertuples():
        with fits.open(kids / "tiles" / f"{row.field}.fits") as (hdu,):
            expected = reference((hdu.data, WCS(hdu.header)), row, 41)
            np.testing.assert_array_equal(pixels_of(row.image)[0], expected)
    assert scores.score.notna().sum() == 279
    assert (scores.merge(table, on="id").groupby("field").trained_on.nunique() == 1).all()
