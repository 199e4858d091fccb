from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyspark.sql import functions as F

import lensspark as ls
from lensspark.spark.tables import open_table
from lensspark.workflows.score import run_score
from tests.toys import append, pixels_of, read, rows_of, stamps, toy_model


@pytest.fixture
def cutouts(tmp_path):
    return append(tmp_path / "cut outs+1", rows_of(stamps(30)), files=3)


def assert_mirrors(source, scores, model):
    """The model's scores are those of a clean run on the source as it is."""
    objects = source.orderBy("id").collect()
    rows = scores.where(f"model = '{model.fingerprint}'").orderBy("id").collect()
    assert [(row.id, row.label) for row in rows] == [(row.id, row.label) for row in objects]
    expected = model.predict([pixels_of(row.image) for row in objects])
    np.testing.assert_allclose([row.score for row in rows], expected, rtol=1e-6)


def delta(spark, path):
    return spark.read.format("delta").load(str(path))


@pytest.mark.parametrize("name", ["scores", "scores.parquet"])
def test_reruns_score_only_new_rows_and_models_live_side_by_side(cutouts, model, tmp_path, name):
    out, other = tmp_path / name, toy_model(seed=1)
    assert run_score(cutouts, model=model, out=out, piece_gb=1e-6).tally.total == 30
    assert run_score(cutouts, model=other, out=out).tally.total == 30
    append(cutouts, rows_of(stamps(4, seed=1), 30))

    summary = run_score(cutouts, model=model, out=out)

    assert (summary.tally.total, summary.up_to_date) == (4, 30)
    assert run_score(cutouts, model=model, out=out).tally.total == 0
    assert read(out).groupby(["model", "source_version"]).size().to_dict() == {
        (model.fingerprint, 0): 30,
        (model.fingerprint, 1): 4,
        (other.fingerprint, 0): 30,
    }
    assert run_score(cutouts, model=model, out=out, rotations=1).tally.total == 34
    assert read(out).groupby("rotations").size().to_dict() == {1: 34, 4: 30}


def test_deletes_updates_compaction_and_vacuum(spark, cutouts, model, tmp_path):
    out, table = tmp_path / "scores", f"delta.`{cutouts}`"
    run_score(cutouts, model=model, out=out)
    spark.sql(f"DELETE FROM {table} WHERE id IN ('obj1', 'obj12')")
    spark.sql(f"UPDATE {table} SET label = 1 WHERE id = 'obj2'")
    # New pixels under the old digest.
    spark.sql(
        f"MERGE INTO {table} t USING (SELECT image FROM {table} WHERE id = 'obj4') s "
        "ON t.id = 'obj3' WHEN MATCHED THEN UPDATE SET image = s.image"
    )
    spark.sql(f"OPTIMIZE {table}")
    spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
    spark.sql(f"VACUUM {table} LITE RETAIN 0 HOURS")

    summary = run_score(cutouts, model=model, out=out)
    assert (summary.tally.total, str(summary.changes)) == (1, "0 added, 2 replaced, 2 removed")
    assert_mirrors(delta(spark, cutouts), delta(spark, out), model)

    spark.sql(f"DELETE FROM delta.`{out}` WHERE id = 'obj5'")
    assert run_score(cutouts, model=model, out=out).tally.total == 1
    assert_mirrors(delta(spark, cutouts), delta(spark, out), model)


@pytest.mark.parametrize(
    "layout",
    [
        "TBLPROPERTIES (delta.enableDeletionVectors = true)",
        "TBLPROPERTIES (delta.columnMapping.mode = 'name')",
        "PARTITIONED BY (label)",
        "PARTITIONED BY (group)",
    ],
)
def test_tables_whose_files_are_not_their_rows(spark, cutouts, model, tmp_path, layout):
    source, out = tmp_path / "a source", tmp_path / "scores"
    rows = (
        open_table(cutouts)
        .frame()
        .withColumn("group", F.concat(F.lit("a b=%"), "label"))
        .coalesce(1)
    )
    spark.sql(
        f"CREATE TABLE delta.`{source}` USING delta {layout} AS SELECT * FROM {{rows}}", rows=rows
    )
    assert run_score(source, model=model, out=out, piece_gb=1e-6).tally.total == 30

    spark.sql(f"DELETE FROM delta.`{source}` WHERE id = 'obj7'")

    assert run_score(source, model=model, out=out).tally.total == 0
    assert_mirrors(delta(spark, source), open_table(out).frame(), model)


def test_named_tables_are_read_and_written(spark, cutouts, model, tmp_path):
    spark.sql(f"CREATE SCHEMA survey LOCATION '{tmp_path}/warehouse'")
    open_table(cutouts).frame().write.format("delta").saveAsTable("survey.cutouts")
    assert run_score("survey.cutouts", model=model, out="survey.scores").tally.usable == 30

    spark.sql("UPDATE survey.cutouts SET label = 1 WHERE id = 'obj2'")

    assert run_score("survey.cutouts", model=model, out="survey.scores").changes.amended == 1
    assert_mirrors(spark.table("survey.cutouts"), spark.table("survey.scores"), model)
    assert ls.evaluate("survey.scores").lenses == 16


def test_dataframes_add_to_a_score_table_and_never_empty_it(cutouts, model, tmp_path):
    frame, out = open_table(cutouts).frame(), tmp_path / "scores"
    run_score(frame.where("label = 1"), model=model, out=out)
    assert (
        run_score(frame.where("label = 0 OR id = 'obj1'"), model=model, out=out).tally.total == 15
    )
    assert run_score(cutouts, model=model, out=out).tally.total == 0
    assert_mirrors(frame, open_table(out).frame(), model)


def test_a_corrupt_file_is_named_and_tried_again(cutouts, model, tmp_path):
    out = tmp_path / "scores"
    files = [Path(each.path) for each in open_table(cutouts).files]
    file = next(each for each in files if "obj15" in pq.read_table(each)["id"].to_pylist())
    whole = file.read_bytes()
    file.write_bytes(whole[:-100])

    for expected in (20, 0):
        summary = run_score(cutouts, model=model, out=out)
        assert summary.tally.total == expected
        assert [file.name in reason for reason in summary.unreadable] == [True]
    file.write_bytes(whole)

    assert run_score(cutouts, model=model, out=out).tally.total == 10
    file.unlink()
    DeltaTable(out).delete("id = 'obj0'")
    assert len(run_score(cutouts, model=model, out=out).unreadable) == 1
    assert read(out).id.tolist() == sorted(f"obj{n}" for n in range(30))


def test_a_moved_table_is_the_same_source_and_repeated_ids_are_flagged(cutouts, model, tmp_path):
    out = tmp_path / "scores"
    run_score(cutouts, model=model, out=out)
    moved = cutouts.rename(tmp_path / "moved")
    DeltaTable(moved).delete("id = 'obj1'")
    write_deltalake(moved, rows_of(stamps(1, seed=5), 2), mode="append")

    summary = run_score(moved, model=model, out=out)

    assert +summary.tally.statuses == {"duplicate_id": 2}
    scores = read(out)
    assert (len(scores), scores.id[scores.score.isna()].tolist()) == (30, ["obj2", "obj2"])
    assert "obj1" not in set(scores.id)
