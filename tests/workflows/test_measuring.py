"""`compare`, `forecast` and `selection`, `--labels`, and the figures of `run`."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

import lensspark as ls
from lensspark.metrics.comparison import Comparison
from lensspark.models.store import save_model
from lensspark.sim.mocks import draw_mocks
from lensspark.sim.survey import MockSurvey
from lensspark.spark.stream import Stream
from tests.toys import append, command, read, rows_of, stamps, toy_model


@pytest.fixture(scope="module")
def objects():
    rng, numbers = np.random.default_rng(0), np.arange(3000)
    labels = (numbers % 10 == 0).astype(int)
    ours = np.round(rng.normal(2.0 * labels), 2)
    theirs = np.round(ours - 0.7 * labels + rng.normal(0, 0.3, 3000), 1)
    ids = (-506795428267682807 + numbers).astype(str)
    return pd.DataFrame({"id": ids, "label": labels, "logit": ours, "theirs": theirs})


@pytest.fixture
def file(objects, tmp_path):
    objects.to_csv(tmp_path / "ours.csv", index=False)
    return tmp_path / "ours.csv"


def test_compare_counts_only_the_objects_that_both_can_be_tested_on(objects, spark, tmp_path):
    ours, theirs = objects.drop(columns="theirs"), objects.rename(columns={"theirs": "prob"})
    ours.loc[:4, "logit"] = np.nan
    theirs = theirs.drop(columns="logit").assign(trained_on=(objects.index >= 2900))
    theirs.loc[20:, "label"], theirs.loc[10, "label"] = None, 0
    ours.to_csv(tmp_path / "ours.csv", index=False)
    theirs.drop(index=range(5, 10)).sample(frac=1, random_state=0).to_parquet(tmp_path / "t.pq")

    result = ls.compare(spark.createDataFrame(ours).repartition(3), tmp_path / "t.pq", ratio=2200)
    alone = command("compare", tmp_path / "ours.csv", tmp_path / "t.pq", "--ratio=2200", "--json")

    kept = objects[11:2900]
    assert result.left_out == {"unpaired": 10, "disputed": 1, "trained_on": 100}
    assert result.second["auc"] == pytest.approx(roc_auc_score(kept.label, kept.theirs))
    assert result.intervals == Comparison.of(kept.logit, kept.theirs, kept.label, 2200).intervals
    assert result.intervals["auc"][1] < 0
    assert json.loads(alone.stdout) == dict(result)


def test_compare_takes_two_columns_or_models_and_refuses_repeated_ids(objects, file, tmp_path):
    by_column = ls.compare(file, score_col=["logit", "theirs"])
    both = [objects.assign(model="aa"), objects.assign(model="bb", logit=objects.theirs)]
    pd.concat(both).to_csv(tmp_path / "both.csv", index=False)
    assert ls.compare(tmp_path / "both.csv", model=["a", "b"]) == by_column
    with pytest.raises(ls.InputError, match="only one ranking"):
        ls.compare(file)
    pd.concat([objects, objects[7:8]]).to_csv(tmp_path / "twice.csv", index=False)
    with pytest.raises(ls.InputError, match=f"twice.csv scores the id '{objects.id[7]}' more"):
        ls.compare(file, tmp_path / "twice.csv")
    for name, dec in (("north", 1), ("south", -1)):
        objects.assign(ra=10, dec=dec).to_csv(tmp_path / f"{name}.csv", index=False)
    with pytest.raises(ls.InputError, match="their ids name different objects"):
        ls.compare(tmp_path / "north.csv", tmp_path / "south.csv")


def test_forecast_prints_and_draws_the_yield(file, tmp_path):
    arguments = ["--survey", "dr1", "--inspect", 500_000, "--inspect", 1000, "--json"]
    done = command("forecast", file, *arguments, "--plot", tmp_path / "yield.pdf")
    result = ls.forecast(file, survey="dr1", inspect=[1000, 500_000])
    assert (json.loads(done.stdout), done.stderr) == (dict(result), "")
    assert result.yields[0]["found"] is None
    assert result.yields[1]["found"] / 15_072 == pytest.approx(0.33, abs=0.1)  # Φ(2 − 2.44)
    assert (tmp_path / "yield.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(ls.InputError, match="inspect is 2,000,000"):
        ls.forecast(file, inspect=2_000_000)


def test_grades_label_the_scores_but_a_models_own_rejects_never_count(
    objects, file, tmp_path, capsys
):
    for rows, grades, chosen in (
        (slice(0, 50), "AXXXX", "random"),
        (slice(50, 70), "BCXX", "model"),
    ):
        votes = objects[rows][["id"]]
        votes.assign(grade=np.resize(list(grades), len(votes))).to_csv(
            tmp_path / f"{chosen}.csv", index=False
        )
        ls.grades(tmp_path / f"{chosen}.csv", out=tmp_path / "labels", chosen=chosen, grader="me")
    objects.drop(columns="label").to_csv(file, index=False)
    options = {"labels": tmp_path / "labels"}
    for result in (
        ls.evaluate(file, **options),
        ls.forecast(file, **options),
        ls.compare(file, score_col=["logit", "theirs"], **options),
    ):
        assert (result.lenses, result.non_lenses) == (15, 40)
        assert result.left_out == {"withheld": 15, "unlabelled": 2930}
    assert " ".join(capsys.readouterr().err.split()).count("chose 5 of the 15 lenses") == 3
    assert "chose 5 of the 15 lenses" in ls.evaluate(file, **options)._repr_html_()


def test_inspecting_a_labelled_tables_top_does_not_flatter_it(objects, file, tmp_path):
    top = objects.nlargest(100, "logit")[["id", "label"]]
    top.to_csv(tmp_path / "top.csv", index=False)
    ls.grades(tmp_path / "top.csv", out=tmp_path / "labels", chosen="model")
    objects[["id", "theirs"]].to_csv(theirs := tmp_path / "theirs.csv", index=False)
    assert not top.label.all()
    assert ls.evaluate(file, labels=tmp_path / "labels") == ls.evaluate(file)
    columns = {"score_col": ["logit", "theirs"]}
    graded = ls.compare(file, theirs, labels=tmp_path / "labels", **columns)
    assert graded == ls.compare(file, theirs, **columns)


def test_selection_bins_painted_arcs_by_their_truth(tmp_path):
    hosts = draw_mocks(MockSurvey.load("kids", {"lens_share": 0}), 0, range(30))[0].pixels
    append(tmp_path / "hosts", rows_of(hosts, pixel_scale=0.214))
    ls.simulate(survey="kids", onto=tmp_path / "hosts", count=80, out=tmp_path / "mocks")
    ls.score(tmp_path / "mocks", model=toy_model(), out=tmp_path / "scores")
    lenses = read(tmp_path / "mocks").merge(read(tmp_path / "scores")[["id", "score"]])
    lenses = lenses[lenses.label == 1]
    threshold = lenses.score.quantile(0.41)

    files = {"out": tmp_path / "bins.csv", "plot": tmp_path / "bins.png"}
    result = ls.selection(tmp_path / "scores", threshold=threshold, bins=4, **files)

    table = pd.read_csv(files["out"])
    assert table.column.unique().tolist() == ["einstein_radius", "magnification", "arc_snr"]
    for name, rows in table.groupby("column"):
        parts = lenses.sort_values(name).score.to_numpy() >= threshold
        parts = np.split(parts, np.arange(1, 4) * len(lenses) // 4)
        assert rows.found.tolist() == [part.sum() for part in parts]
        exact = [binomtest(int(part.sum()), len(part)).proportion_ci() for part in parts]
        np.testing.assert_allclose(rows[["interval_low", "interval_high"]], exact, atol=1e-9)
    assert result.lenses == len(lenses) > 30
    assert files["plot"].stat().st_size > 10_000
    with pytest.raises(ls.InputError, match="did you mean 'einstein_radius'"):
        ls.selection(tmp_path / "scores", by="einstein")


def test_selection_takes_a_false_rate_edges_and_words_from_any_file(objects, tmp_path):
    rows = objects.assign(Kind=np.where(objects.index < 1000, "=arc", "$ring$"), size=objects.index)
    rows.to_csv(file := tmp_path / "x.csv", index=False)
    files = {"out": tmp_path / "bins.csv", "plot": tmp_path / "bins.svg"}
    result = ls.selection(file, by=["Kind", "size"], false_rate=0.01, bins="0,500,2000", **files)

    is_found = rows.logit[rows.label == 1] > np.sort(rows.logit[rows.label == 0])[-28]
    assert (result.found, result.false_rate <= 0.01) == (is_found.sum(), True)
    assert pd.read_csv(files["out"])[["bin", "lenses"]].values.tolist() == [
        ["$ring$", 200],
        ["'=arc", 100],
        ["0 to 500", 50],
        ["500 to 2000", 151],
        ["other or none", 99],
    ]
    for options, message in (
        ({"false_rate": 1e-5}, "too few"),
        ({"threshold": 3}, "between 0 and 1"),
        ({"bins": "2,1"}, "rising edges"),
        ({"by": "mass"}, "no column 'mass'"),
        ({"out": file}, "being read"),
    ):
        with pytest.raises(ls.InputError, match=message):
            ls.selection(file, **{"by": "size"} | options)


@pytest.mark.parametrize(("is_labelled", "passes"), [(True, 2), (False, 1)])
def test_run_reads_its_scores_as_seldom_as_it_can(
    model, tmp_path, monkeypatch, is_labelled, passes
):
    rows, schemas, reduce = rows_of(stamps(20)), [], Stream.reduce
    append(
        tmp_path / "cutouts",
        rows if is_labelled else rows.set_column(3, "label", pa.nulls(20, pa.int32())),
    )
    save_model(model, tmp_path / "model")
    paths = {name: str(tmp_path / name) for name in ("cutouts", "model", "scores", "summary")}
    (tmp_path / "search.yml").write_text(json.dumps(paths | {"top": 5}))
    monkeypatch.setattr(Stream, "reduce", lambda s, f: schemas.append(s.schema) or reduce(s, f))

    summary = ls.run(tmp_path / "search.yml")

    assert sum("group" in each.names and "score" in each.names for each in schemas) == passes
    assert summary["top"]["ids"] == read(tmp_path / "scores").nlargest(5, "logit").id.tolist()
    assert summary["table"] == {"ok": 20}
    assert summary["evaluation"] == (dict(ls.evaluate(paths["scores"])) if is_labelled else None)
