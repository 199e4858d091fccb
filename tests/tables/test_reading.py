"""What a run reads, what it leaves unread, and what it makes of a read that fails."""

import errno
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

import lensspark as ls
from lensspark.stores import any_path
from lensspark.workflows.score import run_score
from tests.processes import wait_for
from tests.s3 import s3_bucket, s3_environment  # noqa: F401
from tests.tables.projects import PIXELS, assert_mirrors, changes, ids, name_table, table_of
from tests.toys import append, read, rows_of


def ruin(*tables):
    """Overwrite their data files, since permissions would not stop an administrator."""
    for table in tables:
        files = list(Path(table).glob("*.parquet"))
        assert files
        for file in files:
            file.write_bytes(bytes(file.stat().st_size))


def assert_nothing_to_do(summary, count):
    assert (summary.up_to_date, summary.tally.total, changes(summary)) == (count, 0, (0, 0, 0))
    assert "passed over" not in str(summary)


@pytest.mark.parametrize("tidied", [(), ("cutouts",), ("scores",), ("cutouts", "scores")])
def test_a_rerun_reads_no_data_file_even_after_optimize_and_vacuum(model, tidied):
    for start in (0, 4):
        run_score(table_of("cutouts", start, start + 4), model=model, out="scores")
    for table in map(DeltaTable, tidied):
        assert table.optimize.compact()["numFilesRemoved"] == 2
        assert table.vacuum(0, dry_run=False, enforce_retention_duration=False)
    ruin("cutouts", "scores")

    assert_nothing_to_do(run_score("cutouts", model=model, out="scores"), 8)


@pytest.mark.slow
def test_a_rerun_on_named_tables_reads_no_data_file(spark, schema, model):
    cutouts = name_table(spark, table_of("first", 0, 8, files=2), f"{schema}.cutouts")
    out, check = f"{schema}.scores", "spark.databricks.delta.retentionDurationCheck.enabled"
    run_score(cutouts, model=model, out=out, piece_gb=1e-9)
    spark.conf.set(check, "false")
    try:
        for table in (cutouts, out):
            spark.sql(f"OPTIMIZE {table}").collect()
            spark.sql(f"VACUUM {table} LITE RETAIN 0 HOURS").collect()
    finally:
        spark.conf.unset(check)
    assert spark.sql(f"DESCRIBE HISTORY {cutouts}").where("operation = 'OPTIMIZE'").count() == 1
    ruin("warehouse/cutouts", "warehouse/scores")

    assert_nothing_to_do(run_score(cutouts, model=model, out=out), 8)


def test_deletion_vectors_that_delete_nothing_need_no_spark_job(spark, model, monkeypatch):
    monkeypatch.setattr("lensspark.spark.stream.has_session", lambda: False)
    rows, context = rows_of(PIXELS[:6]), spark.sparkContext
    write_deltalake("cutouts", rows, configuration={"delta.enableDeletionVectors": "true"})
    assert "deletionVectors" in DeltaTable("cutouts").protocol().reader_features

    try:
        context.setLocalProperty("spark.jobGroup.id", "scoring")
        run_score("cutouts", model=model, out="scores")
        context.setLocalProperty("spark.jobGroup.id", "afterwards")
        spark.range(1).collect()
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)

    # Spark reports its jobs late, but in order.
    wait_for(lambda: context.statusTracker().getJobIdsForGroup("afterwards"))
    assert context.statusTracker().getJobIdsForGroup("scoring") == []
    assert_mirrors(read("scores"), rows.to_pandas(), model)


@pytest.mark.parametrize("failure", [MemoryError(), OSError(errno.EIO, "Input/output error")])
def test_a_failure_of_the_machine_is_not_blamed_on_a_file(model, monkeypatch, failure):
    run_score(table_of("cutouts", 0, 4), model=model, out="scores")
    table_of("cutouts", 4, 8, files=2)
    real = pq.ParquetFile.iter_batches

    def failing(*arguments, **options):
        for batch in real(*arguments, **options):
            if "image" in batch.schema.names and "obj7" in batch.to_pydict().get("id", ()):
                raise failure
            yield batch

    with monkeypatch.context() as patch:
        patch.setattr(pq.ParquetFile, "iter_batches", failing)
        with pytest.raises(type(failure)):
            run_score("cutouts", model=model, out="scores")

    assert set(read("scores").status) == {"ok"}
    run_score("cutouts", model=model, out="scores")
    assert_mirrors(read("scores"), read("cutouts"), model)


def throttle(monkeypatch, name, times):
    """Have the server refuse to send one file. Returns the list of its refusals."""
    from moto.server import DomainDispatcherApplication as Server

    real, refused = Server.__call__, []

    def throttling(server, request, respond):
        is_asked_for = request["REQUEST_METHOD"] == "GET" and request["PATH_INFO"].endswith(name)
        if not is_asked_for or len(refused) >= times:
            return real(server, request, respond)
        refused.append(name)
        respond("503 Slow Down", [("Content-Type", "application/xml")])
        return [b"<Error><Code>SlowDown</Code><Message>Reduce your rate</Message></Error>"]

    monkeypatch.setattr(Server, "__call__", throttling)
    return refused


def test_throttling_is_not_blamed_on_a_file(model, s3_bucket, monkeypatch):  # noqa: F811
    cutouts = append(f"{s3_bucket}/cutouts", rows_of(PIXELS[:8]), files=2)
    name = next(any_path(cutouts).glob("*.parquet")).name

    with monkeypatch.context() as patch:
        throttle(patch, name, times=1000)
        with pytest.raises(ConnectionError, match=name):
            run_score(cutouts, model=model, out="scores")

    run_score(cutouts, model=model, out="scores")
    assert_mirrors(read("scores"), read(cutouts), model)


@pytest.mark.slow
def test_spark_tries_a_throttled_file_again(spark, model, s3_bucket, monkeypatch):  # noqa: F811
    cutouts = append(f"{s3_bucket}/cutouts", rows_of(PIXELS[:1]))
    # The driver samples the three largest files, so only a worker reads this one.
    (small,) = any_path(cutouts).glob("*.parquet")
    append(cutouts, rows_of(PIXELS[1:13], 1), files=3)
    refused = throttle(monkeypatch, small.name, times=4)  # The client gives up after three.

    assert changes(run_score(cutouts, model=model, out="scores")) == (13, 0, 0)

    assert len(refused) == 4
    assert_mirrors(read("scores"), read(cutouts), model)


def test_a_dataframe_is_scored_to_a_dataframe_and_nothing_is_written(spark, model):
    pixels = PIXELS[:5].copy()
    pixels[3] = 0
    rows = rows_of(pixels).to_pylist()
    rows[4] |= {"status": "off_tiles", "image": None, "digest": None}
    frame = spark.createDataFrame(pa.Table.from_pylist(rows, rows_of(pixels).schema))

    scores = ls.score_frame(frame, model=model).toPandas().sort_values("id")

    assert (scores.id.tolist(), scores.label.tolist()) == (ids(*range(5)), [0, 1, 0, 1, 0])
    assert scores.status.tolist() == ["ok", "ok", "ok", "blank", "off_tiles"]
    np.testing.assert_allclose(scores.score, [*model.predict(pixels[:3]), np.nan, np.nan], 1e-5)
    assert set(scores.model) == {model.fingerprint}
    assert not list(Path().iterdir())
    run_score(frame, model=model, out="scores")
    assert list(scores.columns) == list(read("scores").columns)
