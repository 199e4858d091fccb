"""What lensspark 0.1.0 wrote opens whole, is read once more to no effect, and can be added to."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable
from filelock import FileLock

import lensspark as ls
from lensspark.cli import main
from lensspark.workflows.ingest import run_ingest
from lensspark.workflows.score import run_score
from tests.released.write import HOME, KEPT, MODIFIED
from tests.tables.projects import PIXELS, assert_mirrors, changes, column, data_files, table_of
from tests.toys import pixels_of, read

PAIRS = [("cutouts", "scores"), ("cutouts.parquet", "scores.parquet")]
TILES = {"catalog": "objects.csv", "size": 24}


@pytest.fixture(autouse=True)
def _released(_in_a_folder_of_its_own, monkeypatch):
    """The files, at the path and with the times that their rows remember."""
    with FileLock(f"{HOME}.lock"):
        shutil.rmtree(HOME, ignore_errors=True)
        try:
            for file in shutil.copytree(KEPT, HOME).rglob("*"):
                os.utime(file, (MODIFIED, MODIFIED))
            monkeypatch.chdir(HOME)
            yield
        finally:
            shutil.rmtree(HOME)


def rewrite(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def usable(table):
    return read(table).query("status == 'ok'")


def assert_keeps(table, before, but=()):
    """The rows `before` are still there, bookkeeping apart, `but` for those of some ids."""
    kept = before[~before.id.isin(but)].set_index("id")
    kept = kept.drop(columns=["recipe", "source_version"], errors="ignore")
    now = read(table).set_index("id").loc[kept.index, kept.columns]
    assert now.astype(object).map(repr).equals(kept.astype(object).map(repr))


@pytest.mark.parametrize(
    ("table", "count"),
    [
        *((table, 8) for pair in PAIRS for table in pair),
        *[("direct", 4), ("mocks", 4), ("both", 120)],
    ],
)
def test_a_table_opens_whole(table, count):
    stored = read(table)
    exported = pd.read_parquet(ls.export(table, out="all.parquet")).sort_values("id")

    assert len(exported) == count
    for name in stored.columns.intersection(["id", "status", "label", "ra", "mag", "score"]):
        pd.testing.assert_series_equal(
            exported[name].convert_dtypes(), stored[name].convert_dtypes(), check_index=False
        )


@pytest.mark.parametrize(("cutouts", "scores"), PAIRS)
def test_the_model_gives_the_scores_that_it_gave_and_they_lead_to_their_pixels(cutouts, scores):
    model = ls.load_model("model")
    assert set(read(scores).model) == {model.fingerprint}
    whole = (usable(table).query("not padded") for table in (scores, cutouts))
    assert_mirrors(*whole, model)

    assert len(ls.candidates(scores, labels="labels", out="page.html")) == 3
    assert Path("page.html").read_text().count(";base64,") >= 3


@pytest.mark.parametrize(("cutouts", "scores"), PAIRS)
def test_a_search_is_read_once_and_then_takes_a_row_and_a_label(cutouts, scores):
    def update():
        return [
            run_ingest("tiles", out=cutouts, **TILES),
            run_ingest("stamps", catalog="stamps.csv", out=cutouts),
            run_score(cutouts, model="model", out=scores),
        ]

    before = {table: read(table) for table in (cutouts, scores)}
    assert [(step.tally.total, changes(step)) for step in update()] == [
        (3, (0, 0, 0)),
        (4, (0, 0, 0)),
        (8, (0, 1, 0)),  # That release scored the padding of "edge" as flat sky.
    ]
    assert [(step.tally.total, step.up_to_date, changes(step)) for step in update()] == [
        (0, count, (0, 0, 0)) for count in (4, 4, 8)
    ]

    np.save("stamps/s4.npy", PIXELS[4])
    rewrite("stamps.csv", "s3,1\n", "s3,1\ns4,0\n")
    rewrite("objects.csv", ",0,20.5\n", ",1,20.5\n")
    steps = update()

    assert list(map(changes, steps)) == [(0, 1, 0), (1, 0, 0), (1, 1, 0)]
    assert steps[-1].tally.total == 1
    for table, rows in before.items():
        assert_keeps(table, rows, but=["one", "edge"] if table == scores else ["one"])
        assert column(table, "label")["one"] == 1
    assert_mirrors(usable(scores), usable(cutouts), ls.load_model("model"))
    assert column(scores, "precision")["s4"] == "float32"
    assert column(scores, "source_link")["s4"]


def test_the_first_rerun_replaces_only_the_scores_that_differ():
    before = read("scores")
    DeltaTable("scores").update({"logit": "logit + 3", "score": "0.999"}, predicate="id = 's1'")

    assert changes(run_score("cutouts", model="model", out="scores")) == (0, 2, 0)
    assert_keeps("scores", before, but=["edge"])
    assert run_score("cutouts", model="model", out="scores").tally.total == 0


def test_a_table_recreated_at_the_same_path_removes_none_of_the_scores():
    before = read("scores")
    shutil.rmtree("cutouts")

    assert changes(run_score(table_of("cutouts", 0, 2), model="model", out="scores")) == (2, 0, 0)
    assert_keeps("scores", before)


def test_scores_straight_from_a_tile_are_read_once_and_then_take_a_row_and_a_label():
    before = read("direct")
    assert changes(run_score("tiles", model="model", out="direct", **TILES)) == (0, 1, 0)
    summary = run_score("tiles", model="model", out="direct", **TILES)
    assert (summary.tally.total, summary.up_to_date, changes(summary)) == (0, 4, (0, 0, 0))

    rewrite("objects.csv", ",0,20.5\n", ",1,20.5\nnew,10,0,0,23\n")
    assert changes(run_score("tiles", model="model", out="direct", **TILES)) == (1, 1, 0)

    assert_keeps("direct", before, but=["one", "edge"])
    assert column("direct", "score")["one"] == pytest.approx(before.set_index("id").score["one"])
    assert column("direct", "label")["one"] == 1
    assert column("direct", "precision")["new"] == "float32"
    assert "source_link" in read("direct")


def test_votes_are_known_and_a_new_one_is_added():
    before, files = read("labels"), data_files("labels")
    main(["grades", "votes.csv", "--out", "labels", "--consensus", "agreed.csv"])
    assert data_files("labels") == files
    agreed = pd.read_csv("agreed.csv").set_index("id").grade.to_dict()
    assert agreed == {"one": "B", "two": "X", "s1": "C"}

    rewrite("votes.csv", "s1,bo,C\n", "s1,bo,C\ns2,bo,A\n")
    main(["grades", "votes.csv", "--out", "labels"])

    assert sorted(read("labels").id) == sorted([*before.id, "s2"])
    assert_keeps("labels", before, but=["one"])


def test_mocks_are_not_made_again_and_can_be_scored(capsys):
    files = data_files("mocks")
    main(["simulate", "--survey=kids", "--count=4", "--seed=1", "--set=size=24", "--out=mocks"])
    assert "4 more were up to date" in capsys.readouterr().out
    assert data_files("mocks") == files

    assert changes(run_score("mocks", model="model", out="scores")) == (4, 0, 0)
    expected = ls.load_model("model").predict([pixels_of(each) for each in read("mocks").image])
    found = read("scores").query("id.str.startswith('mock')")
    np.testing.assert_allclose(found.score, expected, rtol=1e-5)


def test_an_ensembles_fit_gives_the_rows_that_it_gave_and_then_takes_another(capsys):
    line = ["ensemble", "ours", "theirs.csv", "--using=fit.json", "--out=both"]
    before, files = read("both"), data_files("both")
    main(line)
    assert "0 added, 0 replaced, 0 removed" in capsys.readouterr().out
    assert data_files("both") == files

    rewrite("theirs.csv", "id,score\n", "id,score\nnew,0.5\n")
    main(line)

    assert "1 added, 0 replaced, 0 removed" in capsys.readouterr().out
    assert_keeps("both", before)
    assert 0 < column("both", "score")["new"] < 1
    assert {"precision", "source_link"} <= set(read("both"))
