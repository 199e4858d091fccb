"""Someone else changes a table just as a run is about to commit."""

import json
from pathlib import Path

import pytest
from deltalake import DeltaTable

from lensspark.spark.outputs.merging import MergingOutput
from lensspark.storage import commits
from lensspark.workflows.score import run_score
from tests.tables.projects import assert_mirrors, data_files, ids, redraw, table_of
from tests.toys import read


@pytest.fixture
def intercept(monkeypatch):
    """Has the next call of `owner.name` go to `instead`, which is given the call to make."""

    def patch(owner, name, instead):
        real = getattr(owner, name)

        def once(*arguments, **options):
            monkeypatch.setattr(owner, name, real)
            return instead(lambda: real(*arguments, **options))

        monkeypatch.setattr(owner, name, once)

    return patch


def after(action):
    def instead(commit):
        action()
        return commit()

    return instead


def operations(table):
    """Newest first."""
    return [commit["operation"] for commit in DeltaTable(table).history()]


def logged_files(table):
    logs = Path(table, "_delta_log").glob("*.json")
    actions = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    return {action["add"]["path"] for action in actions if "add" in action}


def scored_in_two_files(model, out):
    """Score eight objects, and then change the pixels of one."""
    for start in (0, 4):
        run_score(table_of("cutouts", start, start + 4), model=model, out=out)
    redraw("cutouts", 1)


@pytest.mark.parametrize(
    ("operation", "deleted"), [("OPTIMIZE", None), ("DELETE", "obj1"), ("DELETE", "obj6")]
)
def test_a_rescore_is_tried_again_and_leaves_no_orphans(model, intercept, operation, deleted):
    scored_in_two_files(model, "scores")
    table = DeltaTable("scores")
    change = (lambda: table.delete(f"id = '{deleted}'")) if deleted else table.optimize.compact
    intercept(commits, "commit", after(change))

    run_score("cutouts", model=model, out="scores")

    assert operations("scores")[1] == operation
    assert_mirrors(read("scores"), read("cutouts"), model)
    assert data_files("scores").keys() == logged_files("scores")
    assert run_score("cutouts", model=model, out="scores").up_to_date == 8


@pytest.mark.parametrize("table", ["cutouts", "scores"])
def test_a_delete_straight_after_the_commit_is_noticed_by_the_next_run(model, intercept, table):
    def commit_then_delete(commit):
        state = commit()
        DeltaTable(table).delete("id = 'obj6'")
        return state

    scored_in_two_files(model, "scores")
    intercept(commits, "commit", commit_then_delete)
    run_score("cutouts", model=model, out="scores")
    assert "DELETE" in operations(table)

    run_score("cutouts", model=model, out="scores")

    assert_mirrors(read("scores"), read("cutouts"), model)


@pytest.mark.slow
def test_a_named_table_is_rescored_through_an_optimize_and_a_delete(
    spark, schema, model, intercept
):
    out = f"{schema}.scores"
    scored_in_two_files(model, out)
    for number, statement in enumerate([f"OPTIMIZE {out}", f"DELETE FROM {out} WHERE id = 'obj6'"]):
        redraw("cutouts", 2 + number)
        intercept(MergingOutput, "_merge", after(lambda sql=statement: spark.sql(sql).collect()))

        run_score("cutouts", model=model, out=out)

        history = spark.sql(f"DESCRIBE HISTORY {out} LIMIT 2").collect()
        assert [each.operation for each in history] == ["MERGE", statement.split()[0]]
        assert_mirrors(spark.table(out).toPandas(), read("cutouts"), model)


@pytest.mark.slow
def test_an_interrupted_run_leaves_anothers_rows_in_a_named_table(spark, schema, model, intercept):
    out = f"{schema}.scores"
    run_score(table_of("cutouts", 0, 4), model=model, out=out)
    before = spark.table(out).toPandas().sort_values("id")
    redraw(table_of("cutouts", 4, 6), 1)

    def append(name):
        row = spark.table(out).where("id = 'obj0'").replace("obj0", name)
        row.replace(model.fingerprint, "theirs").write.format("delta").saveAsTable(
            out, mode="append"
        )

    def stop_before(_):
        append("early")
        raise KeyboardInterrupt

    def stop_after(commit):
        commit()
        append("late")
        raise KeyboardInterrupt

    def interrupted(stop):
        intercept(MergingOutput, "_merge", stop)
        with pytest.raises(KeyboardInterrupt):
            run_score("cutouts", model=model, out=out)
        rows = spark.table(out).toPandas().sort_values("id")
        return rows[rows.model != "theirs"], rows.id[rows.model == "theirs"].tolist()

    ours, theirs = interrupted(stop_before)
    assert (ours.id.tolist(), theirs) == (ids(0, 1, 2, 3), ["early"])
    assert ours.score.tolist() == before.score.tolist()

    ours, theirs = interrupted(stop_after)
    assert theirs == ["early", "late"]
    assert_mirrors(ours, read("cutouts"), model)
    history = spark.sql(f"DESCRIBE HISTORY {out}").collect()
    assert [each.operation for each in history[:-1]] == ["WRITE", "MERGE", "WRITE"]
