"""Tables work wherever they lie, and wherever they are moved to."""

import re
import shutil
from pathlib import Path

import pytest

import lensspark as ls
from lensspark.cli import main
from lensspark.models.store import save_model
from lensspark.stores import any_path
from lensspark.workflows.ingest import run_ingest
from lensspark.workflows.score import run_score
from tests.s3 import s3_bucket, s3_environment  # noqa: F401
from tests.tables.projects import (
    PIXELS,
    assert_mirrors,
    changes,
    listing,
    redraw,
    refusal,
    table_of,
    write_field,
    write_stamps,
)
from tests.toys import append, read, rows_of, stamps


def pictures(scores):
    """Those on a grading page of all the objects."""
    ls.candidates(scores, out="page.html")
    found = re.findall(r"data:image/\w+;base64,[\w+/=]+", Path("page.html").read_text())
    assert len(set(found)) == len(read(scores))
    return found


@pytest.mark.parametrize("suffix", ["", ".parquet"])
def test_a_moved_project_goes_on_where_it_was(model, tmp_path, monkeypatch, suffix):
    def update():
        return [
            run_ingest("tiles", catalog="objects.csv", size=24, out=f"cutouts{suffix}"),
            run_score(f"cutouts{suffix}", model=model, out=f"scores{suffix}"),
        ]

    Path("project").mkdir()
    monkeypatch.chdir("project")
    listing(write_field("a"))
    update()
    shown = pictures(f"scores{suffix}")
    (tmp_path / "archive").mkdir()
    monkeypatch.chdir((tmp_path / "project").rename(tmp_path / "archive/moved"))

    assert pictures(f"scores{suffix}") == shown
    assert [step.tally.total for step in update()] == [0, 0]
    assert pictures(f"scores{suffix}") == shown


def test_a_copied_project_shows_its_own_pixels_and_never_unscored_ones(model):
    run_score(table_of("original/cutouts", 0, 4), model=model, out="original/scores")
    shown = pictures("original/scores")
    shutil.copytree("original", "copy")
    redraw("original/cutouts", 1)

    assert pictures("copy/scores") == shown
    with pytest.raises(ls.InputError, match="obj1"):
        pictures("original/scores")
    assert run_score("copy/cutouts", model=model, out="copy/scores").tally.total == 0
    assert run_score("original/cutouts", model=model, out="original/scores").tally.total == 1
    assert pictures("original/scores") != shown
    assert pictures("copy/scores") == shown


@pytest.mark.parametrize(
    "line",
    [
        "score cutouts --model model --out cutouts/scores",
        "score cutouts --model model --out cutouts/by/model/scores.parquet",
        "score cutouts --model model --out link/scores",
        "score link --model model --out stamps/../cutouts/scores",
        "score stamps --model model --out cutouts/scores",
        "ingest stamps --out stamps/cutouts",
        "export cutouts --out cutouts/all.parquet",
    ],
)
def test_an_output_inside_an_input_or_a_table_is_refused(model, capsys, line):
    Path("link").symlink_to(table_of("cutouts", 0, 4))
    write_stamps("stamps", PIXELS[:2])
    save_model(model, Path("model"))
    before = set(Path().rglob("*"))

    assert "inside" in refusal(capsys, *line.split())
    assert set(Path().rglob("*")) == before


@pytest.mark.parametrize(("scheme", "name"), [("s3", "scores"), ("s3a", "scores.parquet")])
def test_tables_and_models_work_in_a_bucket(model, s3_bucket, scheme, name):  # noqa: F811
    cutouts = append(f"{s3_bucket}/cutouts", rows_of(PIXELS[:6]))
    save_model(model, any_path(f"{s3_bucket}/model"))
    root = s3_bucket.replace("s3", scheme, 1)

    main(["score", f"{root}/cutouts", "--model", f"{root}/model", "--out", f"{root}/{name}"])
    append(cutouts, rows_of(stamps(2, seed=1), 6))
    summary = run_score(cutouts, model=model, out=f"{s3_bucket}/{name}")

    assert (changes(summary), summary.up_to_date) == ((2, 0, 0), 6)
    assert_mirrors(read(f"{s3_bucket}/{name}"), read(cutouts), model)
    assert ls.evaluate(f"{root}/{name}").lenses == 4


@pytest.mark.parametrize(
    "line",
    [
        "score {}/cutouts --model model --out scores",
        "score cutouts --model {}/model --out scores",
        "score cutouts --model model --out {}/scores",
        "evaluate {}/scores",
    ],
)
def test_a_mistyped_bucket_is_named_in_one_line(model, s3_bucket, capsys, line):  # noqa: F811
    table_of("cutouts", 0, 4)
    save_model(model, Path("model"))

    message = refusal(capsys, *line.format(f"{s3_bucket}x").split())

    assert f"{s3_bucket.removeprefix('s3://')}x" in message
    assert "bucket" in message
    assert "card.json" not in message


@pytest.mark.slow
def test_scores_at_a_uri_that_only_spark_knows_can_be_used(spark, model, tmp_path):
    (mounted := tmp_path / "mounted").mkdir()
    hadoop = spark.sparkContext._jsc.hadoopConfiguration()
    hadoop.set("fs.viewfs.mounttable.survey.link./data", mounted.as_uri())
    out = "viewfs://survey/data/scores"

    assert changes(run_score(table_of("cutouts", 0, 8), model=model, out=out)) == (8, 0, 0)

    assert_mirrors(read(mounted / "scores"), read("cutouts"), model)
    assert ls.evaluate(out).lenses == 4
    assert len(ls.export(out, out="ranked.csv").read_text().splitlines()) == 9
    assert run_score("cutouts", model=model, out=out).up_to_date == 8
