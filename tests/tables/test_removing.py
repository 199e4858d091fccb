"""A score is removed only when the very table that it came from has dropped its object."""

import shutil

import pytest
from deltalake import DeltaTable

import lensspark as ls
from lensspark.workflows.ingest import run_ingest
from lensspark.workflows.score import run_score
from tests.tables.projects import PIXELS, changes, ids, table_of, write_stamps
from tests.toys import read


def test_a_dataframe_of_an_earlier_version_removes_nothing(model):
    first = ls.ingest(write_stamps("a", PIXELS[:3], "a"), out="cutouts")
    run_ingest(write_stamps("b", PIXELS[3:5], "b"), out="cutouts")
    run_score("cutouts", model=model, out="scores")

    for frame in (first, first.where("id = 'a1'")):
        assert changes(run_score(frame, model=model, out="scores")) == (0, 0, 0)
        assert read("scores").id.tolist() == ["a0", "a1", "a2", "b0", "b1"]


@pytest.mark.parametrize("format", ["delta", "parquet"])
def test_scores_outlive_their_table_when_another_shares_an_object(model, format):
    run_score(table_of("a", 0, 5, format=format), model=model, out="scores")
    shutil.rmtree("a")

    summary = run_score(table_of("b", 4, 8, format=format), model=model, out="scores")

    assert changes(summary) == (3, 0, 0)
    assert read("scores").id.tolist() == ids(*range(8))


def test_a_table_recreated_at_the_same_path_removes_only_its_own_rows(model):
    run_score(table_of("cutouts", 0, 5), model=model, out="scores")
    shutil.rmtree("cutouts")

    assert changes(run_score(table_of("cutouts", 4, 8), model=model, out="scores")) == (3, 0, 0)
    DeltaTable("cutouts").delete("id = 'obj7'")
    assert changes(run_score("cutouts", model=model, out="scores")) == (0, 0, 1)
    assert read("scores").id.tolist() == ids(*range(7))


def test_a_copy_removes_no_rows_of_the_original(model):
    run_score(table_of("original", 0, 5), model=model, out="scores")
    shutil.copytree("original", "copy")
    DeltaTable("copy").delete("id IN ('obj0', 'obj1')")

    assert changes(run_score("copy", model=model, out="scores")) == (0, 0, 0)
    assert read("scores").id.tolist() == ids(*range(5))

    DeltaTable("original").delete("id = 'obj0'")
    assert changes(run_score("original", model=model, out="scores")) == (0, 0, 1)
    assert read("scores").id.tolist() == ids(1, 2, 3, 4)
