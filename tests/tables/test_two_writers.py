"""Another machine commits between one run's planning and its commit. It holds no lock of ours."""

from contextlib import nullcontext
from uuid import uuid4

import numpy as np
import pytest

from lensspark.spark.outputs import opening
from lensspark.spark.outputs.merging import MergingOutput
from lensspark.spark.tables import open_table
from lensspark.storage import commits
from lensspark.workflows.grades import run_grades
from lensspark.workflows.score import run_score
from tests.s3 import s3_bucket, s3_environment  # noqa: F401
from tests.toys import append, read, rows_of, stamps, toy_model


@pytest.fixture(params=["disk", "bucket", pytest.param("named", marks=pytest.mark.slow)])
def out(request, tmp_path, monkeypatch):
    if request.param == "named":
        schema = f"racing_{uuid4().hex[:8]}"
        request.getfixturevalue("spark").sql(f"CREATE SCHEMA {schema} LOCATION '{tmp_path}/all'")
        return f"{schema}.out"
    monkeypatch.setattr("lensspark.spark.stream.has_session", lambda: False)
    monkeypatch.setattr(opening, "_locked", lambda _: nullcontext())
    return f"{tmp_path if request.param == 'disk' else request.getfixturevalue('s3_bucket')}/out"


@pytest.fixture
def overtake(monkeypatch):
    """Have `rival` run just before the next commit, after the last look at the table."""

    def arrange(rival):
        waiting = [rival]

        def after_rival(original):
            def overtaken(*arguments):
                while waiting:
                    waiting.pop()()
                return original(*arguments)

            return overtaken

        monkeypatch.setattr(commits, "commit", after_rival(commits.commit))
        module = MergingOutput.__module__
        monkeypatch.setattr(f"{module}.write_notes", after_rival(commits.write_notes))

    return arrange


def rows_in(out):
    return read(out) if "/" in out else open_table(out).frame().orderBy("id").toPandas()


@pytest.mark.parametrize("is_new", [True, False])
def test_the_same_work_twice_is_stored_once(tmp_path, out, model, overtake, is_new):
    cutouts = append(tmp_path / "cutouts", rows_of(stamps(4)))
    if not is_new:
        run_score(cutouts, model=model, out=out)
    append(cutouts, rows_of(stamps(6)[4:], 4))
    overtake(lambda: run_score(cutouts, model=model, out=out))

    summary = run_score(cutouts, model=model, out=out)

    assert (str(summary.changes), summary.up_to_date) == ("0 added, 0 replaced, 0 removed", 6)
    np.testing.assert_allclose(rows_in(out).score, model.predict(stamps(6)), rtol=1e-6)


def test_rewriting_one_file_twice_loses_neither_change(tmp_path, out, model, overtake):
    other = toy_model(seed=1)
    before, after = (append(tmp_path / f"{n}", rows_of(stamps(4, seed=n))) for n in (0, 1))
    for each in (model, other):
        run_score(before, model=each, out=out)
    overtake(lambda: run_score(after, model=other, out=out))

    assert run_score(after, model=model, out=out).changes.replaced == 4

    rows = rows_in(out)
    for each in (model, other):
        scores = rows.score[rows.model == each.fingerprint]
        np.testing.assert_allclose(scores, each.predict(stamps(4, seed=1)), rtol=1e-6)


def test_two_graders_imports_both_arrive_once(tmp_path, out, overtake):
    for name, lines in {"old": "z,A", "ann": "a,A\nb,X", "both": "b,X\nc,B"}.items():
        (tmp_path / f"{name}.csv").write_text(f"id,grade\n{lines}\n")
    options = {"out": out, "grader": "ann"}
    run_grades(tmp_path / "old.csv", **options)
    overtake(lambda: run_grades(tmp_path / "both.csv", **options))

    assert run_grades(tmp_path / "ann.csv", **options).changes.added == 1
    assert rows_in(out).id.tolist() == list("abcz")
