"""A standing search says what it changed, and keeps its tables small."""

import json
import shutil
from pathlib import Path

import pytest
from deltalake import DeltaTable

import lensspark as ls
from lensspark.workflows.ingest import run_ingest
from tests.tables.projects import (
    PIXELS,
    assert_mirrors,
    changes,
    column,
    data_files,
    held_files,
    listing,
    redraw,
    rows_at,
    table_of,
    write_field,
    write_search,
    write_stamps,
)
from tests.toys import read, stamps


def old_bytes(table):
    held = held_files(table)
    return sum(size for name, size in data_files(table).items() if name not in held)


def leave_a_stray_file(table):
    """One that is named like the table's own, but that its log has never listed."""
    file = next(Path(table).glob("*.parquet"))
    return shutil.copy(file, file.with_stem(f"{file.stem}-copy"))


def test_correcting_a_label_rewrites_a_small_share_of_the_table():
    write_stamps("stamps", stamps(400, size=100))
    labels, sizes = dict.fromkeys(map(str, range(400)), 0), []
    for label in (0, 1, 0, 1):
        labels["200"] = label
        catalog = listing({"id": list(labels), "label": list(labels.values())})
        summary = run_ingest("stamps", catalog=catalog, out="cutouts")
        assert changes(summary) == ((0, 1, 0) if sizes else (400, 0, 0))
        sizes.append(sum(data_files("cutouts").values()))

    assert column("cutouts", "label") == labels
    assert sizes[-1] - sizes[0] < sizes[0] / 2


def test_the_summary_counts_rows_and_old_files_and_keep_days_frees_them(model):
    tables = ("cutouts", "scores")
    listing({"id": list("012"), "label": [0, 0, 0]})
    images = {"images": str(write_stamps("stamps", PIXELS[:4])), "catalog": "objects.csv"}
    search = write_search(model, cutouts="cutouts", **images)
    Path("stamps/3.npy").rename("3.npy")
    first = ls.run(search)
    assert first["rows"] == {name: {"added": 3, "replaced": 0, "removed": 0} for name in tables}
    assert first["old_files"] == {name: {"deleted_bytes": 0, "kept_bytes": 0} for name in tables}

    Path("3.npy").rename("stamps/3.npy")
    Path("stamps/2.npy").unlink()
    DeltaTable("cutouts").delete("id = '2'")
    listing({"id": list("013"), "label": [0, 1, 0]})
    files = {name: data_files(name) for name in tables}
    second = ls.run(search)

    assert second == json.loads(Path("summary.json").read_text())
    assert second["rows"] == {
        "cutouts": {"added": 1, "replaced": 1, "removed": 0},
        "scores": {"added": 1, "replaced": 1, "removed": 1},
    }
    old = {name: old_bytes(name) for name in tables}
    for name in tables:
        assert old[name] > 0
        assert second["old_files"][name] == {"deleted_bytes": 0, "kept_bytes": old[name]}
        assert files[name].items() <= data_files(name).items()

    strays = {name: leave_a_stray_file(name) for name in tables}
    third = ls.run(write_search(model, cutouts="cutouts", keep_days=0, **images))

    for name in tables:
        assert third["old_files"][name] == {"deleted_bytes": old[name], "kept_bytes": 0}
        assert data_files(name).keys() == held_files(name) | {strays[name].name}
    assert_mirrors(read("scores"), read("cutouts"), model)


def test_files_that_were_replaced_within_keep_days_stay(model):
    search = write_search(model, cutouts=str(table_of("cutouts", 0, 4)), keep_days=1)
    ls.run(search)
    first = read("scores")
    redraw("cutouts", 1)

    sizes = ls.run(search)["old_files"]["scores"]

    assert sizes == {"deleted_bytes": 0, "kept_bytes": old_bytes("scores")}
    assert sorted(rows_at("scores", version=0).score) == sorted(first.score)


@pytest.mark.slow
def test_keep_days_frees_the_old_files_of_a_named_table(spark, schema, model):
    spark.conf.unset("spark.databricks.delta.retentionDurationCheck.enabled")
    settings = {"cutouts": str(table_of("cutouts", 0, 4)), "scores": f"{schema}.scores"}
    ls.run(write_search(model, **settings))
    stray = leave_a_stray_file("warehouse/scores")
    redraw("cutouts", 1)

    ls.run(write_search(model, keep_days=0, **settings))

    assert data_files("warehouse/scores").keys() == held_files("warehouse/scores") | {stray.name}
    assert_mirrors(spark.table(f"{schema}.scores").toPandas(), read("cutouts"), model)


def test_many_runs_leave_few_score_files(model):
    search = write_search(model, cutouts="cutouts")
    for start in range(0, 30, 2):
        table_of("cutouts", start, start + 2)
        assert ls.run(search)["rows"]["scores"] == {"added": 2, "replaced": 0, "removed": 0}
        assert len(held_files("scores")) <= 5
    assert_mirrors(read("scores"), read("cutouts"), model)


@pytest.mark.parametrize("tables", [{"cutouts": "cutouts"}, {}], ids=["cutouts", "straight"])
def test_the_top_obeys_a_tightened_cut(model, tables):
    catalog = listing(write_field("a", count=6).assign(mag=range(6)))
    search = write_search(model, images="tiles", catalog=catalog, top=3, **tables)
    best = ls.run(search, set={"ingest": {"size": 24}})["top"]["ids"]
    cut = {"size": 24, "where": f"mag != {best[0].removeprefix('a')}"}

    top = ls.run(search, set={"ingest": cut})["top"]

    ranked = read("scores").sort_values("logit", ascending=False).id.tolist()
    assert len(ranked) == 6
    assert top == {"ids": ranked[1:4], "entered": [ranked[3]], "left": [best[0]]}


def test_keep_days_false_is_not_taken_for_zero(model):
    with pytest.raises(ls.InputError, match="keep_days: give a number of days"):
        ls.run(write_search(model, cutouts="cutouts", keep_days=False))
