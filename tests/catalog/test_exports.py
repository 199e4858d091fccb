"""Catalogues as R, psql, Fortran, pandas and astropy write them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from astropy.coordinates import FK5, SkyCoord
from astropy.io import fits
from astropy.table import Table

import lensspark as ls
from lensspark.catalog.formats import parquet
from lensspark.errors import InputError
from lensspark.spark.tables import open_table
from tests.catalog.test_catalog import read


@pytest.mark.parametrize(
    "text",
    [
        '"id" "ra" "dec" "flux"\n"1" "a" 359.5 2 1500\n"2" "b" 10 3 -0.25\n',
        '"id","ra","dec","flux"\n"1","a",359.5,2,1500\n"2","b",10,3,-0.25\n',
        " id | ra | dec | flux\n--+--+--+--\n a | 359.5 | 2 | 1500\n b | 10 | 3 | -.25\n(2 rows)\n",
        "id ra dec flux\na 3.595D+02 2 1.5D+03\nb 10 3 -2.5d-1\n",
        "id,ra,dec,flux\na,-0.5,2,1500\nb,10,3,-0.25\n",
    ],
    ids=["R", "R with commas", "psql", "Fortran", "RA from -180"],
)
def test_text_is_read_as_its_writer_meant(saved, text):
    rows = read(saved(text))
    expected = {"id": ["a", "b"], "ra": [359.5, 10], "dec": [2, 3], "flux": [1500, -0.25]}
    assert {name: rows[name] for name in expected} == expected


def test_a_name_with_a_d_is_no_number(saved):
    assert read(saved("id,mask\na,12D4\n"))["mask"] == ["12D4"]


@pytest.mark.parametrize("place", ["-99,-99", "-999,-999", "-99.9,2", "-181,2"])
def test_a_mark_for_a_missing_position_is_not_wrapped(saved, place):
    with pytest.raises(InputError, match="blank it"):
        read(saved(f"id,ra,dec\na,{place}\n"))


@pytest.mark.parametrize("name", ["c.fits", "c.parquet", "c.ecsv"])
@pytest.mark.parametrize("frame", ["icrs", "fk4", FK5(equinox="J2015.5")])
def test_a_skycoord_is_turned_to_icrs(tmp_path, name, frame):
    coord = SkyCoord([150.1, 10], [2.2, -70], unit="deg").transform_to(frame)
    Table({"id": ["a", "b"], "coord": coord}).write(tmp_path / name)
    rows = read(tmp_path / name)
    assert rows["ra"] + rows["dec"] == pytest.approx([150.1, 10, 2.2, -70], abs=1e-7)
    assert read(tmp_path / name, only=(), only_roles=["id"])["id"] == ["a", "b"]


def test_an_observers_frame_is_refused(tmp_path):
    Table({"coord": SkyCoord([1], [2], unit="deg", frame="gcrs")}).write(tmp_path / "c.fits")
    with pytest.raises(InputError, match=r"c.fits has a SkyCoord in the frame gcrs.*\.icrs"):
        read(tmp_path / "c.fits")


def test_a_named_range_index_gives_the_ids(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "PART_ROWS", 2)
    path, index = tmp_path / "c.parquet", pd.RangeIndex(101, 111, 2, name="object_id")
    frame = pd.DataFrame({"ra": np.arange(5.0), "dec": 2.0}, index)
    frame.to_parquet(path, row_group_size=2)
    assert read(path)["id"] == read(path, only_roles=["id"], only=())["id"] == [*map(str, index)]
    frame.assign(name=list("abcde")).to_parquet(path)
    assert (read(path)["id"], read(path)["object_id"]) == (list("abcde"), list(index))


@pytest.mark.slow
def test_objects_stored_by_position_are_not_added_again_by_index(spark, tmp_path):
    wcs = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": -1e-4, "CDELT2": 1e-4}
    header = fits.Header(wcs | {"CRVAL1": 2, "CRVAL2": 3, "CRPIX1": 50, "CRPIX2": 50})
    fits.writeto(tmp_path / "t.fits", np.random.default_rng(0).normal(size=(99, 99)), header)
    frame = pd.DataFrame({"ra": [2.0], "dec": [3.0]}, pd.RangeIndex(7, 8, name="object_id"))

    def ingest(rows, out, **options):
        rows.to_parquet(tmp_path / "c.parquet")
        ls.ingest(tmp_path / "t.fits", catalog=tmp_path / "c.parquet", size=9, out=out, **options)
        return open_table(out).stream(pa.schema([("id", pa.string())])).gather()["id"].to_pylist()

    old, new = tmp_path / "old", tmp_path / "new"
    by_position = ingest(frame.reset_index(drop=True), old)
    with pytest.raises(InputError, match=r"--id-col ra,dec .* --id-col object_id"):
        ingest(frame, old)
    assert ingest(frame, old, id_col="ra,dec") == by_position == ["J002.000000+03.000000"]
    assert ingest(frame, new) == ingest(frame, new) == ["7"]
