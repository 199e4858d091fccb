"""HATS, --keep-cols, and wide rows that travel packed, through `ingest`."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

import lensspark as ls
from lensspark.errors import InputError
from lensspark.spark.packing import Packing
from lensspark.spark.stream import Stream
from lensspark.storage.schemas import CUTOUTS
from lensspark.workflows.ingest import run_ingest
from tests.catalog.hats_folders import objects, write_collection
from tests.toys import write_tile

KINDS = ("int8", "int16", "int32", "int64", "float32", "float64")


def numbers(count):
    rng = np.random.default_rng(0)
    columns = {}
    for n in range(37):
        kind = np.dtype(KINDS[n % len(KINDS)])
        values = rng.integers(-128, 128, count) if kind.kind == "i" else rng.normal(size=count)
        columns[f"n{n}"] = pa.array(values.astype(kind), mask=rng.random(count) < n % 5 / 4)
    return columns


def wide(count=30):
    rows = objects(count)
    return pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | numbers(count))


def stored(out):
    return pq.read_table(DeltaTable(out).file_uris()).sort_by("ra")


def others(out):
    return [name for name in stored(out).column_names if name not in CUTOUTS.names]


@pytest.fixture
def site(tmp_path):
    write_tile(tmp_path / "tile.fits", side=60)
    catalog = write_collection(tmp_path / "hats", wide())
    return {
        "source": tmp_path / "tile.fits",
        "catalog": catalog,
        "size": 8,
        "out": tmp_path / "out",
    }


def test_packing_loses_nothing():
    rows = pa.table(numbers(21) | {"id": list("abcdefghijklmnopqrstu")})[3:]
    packing = Packing.of(rows.schema, but={"n0"})
    packed = packing.pack(Stream.of(rows)).gather()
    assert packed.column_names == ["n0", "id", "_packed"]
    assert packing.unpack(Stream.of(packed[2:]), rows.schema).gather().equals(rows[2:])


def test_a_wide_collection_is_stored_whole_and_amended(site):
    summary = run_ingest(**site, where="mer_flux_g >= 4")

    table, rows = stored(site["out"]), wide()
    statuses = table["status"].to_pylist()
    assert (statuses[:10], statuses[13:]) == (["ok"] * 10, ["off_tiles"] * 13)
    for name in ("_healpix_29", "mer_flux_g", "curve", "pdf", *numbers(1)):
        assert table[name].to_pylist() == rows[name][4:].to_pylist(), name
    rejected = {int(row.id) for row in summary.rejected.collect()}
    assert rejected == set(rows["object_id"][:4].to_pylist())

    revised = rows.drop_columns("n1").append_column("N1", pa.array(np.int16(range(30))))
    write_collection(site["catalog"], revised)
    assert run_ingest(**site, where="sign(mer_flux_g) = 1").tally.usable == 3
    table = stored(site["out"])
    assert table["n1"].to_pylist() == list(range(1, 30))
    assert table["n2"].to_pylist() == rows["n2"][1:].to_pylist()


@pytest.mark.parametrize(
    ("ids", "status"), [([1, 2, 2], "duplicate_id"), ([1, 2, None], "missing_id")]
)
def test_wide_rows_with_bad_ids_are_flagged(site, tmp_path, ids, status):
    write_collection(site["catalog"], wide(3).set_column(1, "object_id", pa.array(ids)))
    run_ingest(**site)
    assert stored(site["out"])["status"].to_pylist()[::2] == ["ok", status]


def test_only_the_columns_asked_for_are_stored(site):
    run_ingest(
        **site,
        keep_cols="MER_flux_*, pdf,object_id",
        where="n0 IS NOT NULL AND size(curve.mjd) = 1",
    )
    assert others(site["out"]) == ["mer_flux_g", "mer_flux_r", "pdf"]
    assert stored(site["out"])["mer_flux_g"].to_pylist() == list(range(1, 30, 3))


@pytest.mark.parametrize("source", ["stamps", "table.parquet"])
def test_stamps_and_tables_keep_none_of_a_catalogue(tmp_path, spark, source):
    pixels = np.random.default_rng(0).normal(size=(3, 8, 8))
    (tmp_path / "stamps").mkdir()
    for name, stamp in zip("abc", pixels, strict=True):
        np.save(tmp_path / f"stamps/{name}.npy", stamp)
    pq.write_table(pa.table({"id": [*"abc"], "image": pixels.tolist()}), tmp_path / "table.parquet")
    catalog = spark.createDataFrame(pa.table({"id": [*"abc"], "mag": [20, 24, 21], "z": [1, 2, 3]}))
    out = tmp_path / "out"
    ls.ingest(tmp_path / source, catalog=catalog, keep_cols="none", where="mag < 22", out=out)
    assert (others(out), sorted(stored(out)["id"].to_pylist())) == ([], ["a", "c"])


def test_wrong_names_are_refused_with_the_right_one(site):
    with pytest.raises(InputError, match=r"--keep-cols: .* 'pdff'; did you mean 'pdf'"):
        run_ingest(**site, keep_cols="pdff")
    with pytest.raises(InputError, match=r"there is no column 'mag_\*'"):
        run_ingest(**site, keep_cols="mag_*")
    with pytest.raises(InputError, match=r"does not fit the catalogue.*`mer_flux_g`"):
        run_ingest(**site, keep_cols="none", where="mer_flx_g > 1")


def test_a_list_of_cuts_applies_where_the_columns_are(site, tmp_path, capsys):
    (tmp_path / "survey.yml").write_text("ingest: {cuts: [mer_flux_g < 5, brick_primary]}")
    run_ingest(**site, survey=tmp_path / "survey.yml", keep_cols="none")
    assert len(stored(site["out"])) == 5
    assert "do not apply: brick_primary" in capsys.readouterr().err
