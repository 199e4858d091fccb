import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.table import Table
from sklearn.metrics import average_precision_score, roc_auc_score

import lensspark as ls
from lensspark.storage.schemas import assemble
from tests.toys import append, command, read, rows_of, stamps, toy_model

IDS = ["-506795428267682807", "2737068769676084123", "007", "=1+1", "blank", "x"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, spark, model):
    """Cutouts, and their scores by two models."""
    folder, pixels = tmp_path_factory.mktemp("scored"), stamps(6)
    pixels[4] = 0
    (batch,) = rows_of(pixels).sort_by("id").combine_chunks().to_batches()
    append(folder / "cutouts", pa.table(assemble(batch.schema, batch, {"id": IDS})))
    for each in (model, toy_model(seed=1, trained_on=rows_of(pixels[:2]))):
        ls.score(folder / "cutouts", model=each, out=folder / "scores")
    return folder


def test_the_command_gives_scikit_learns_figures_for_another_teams_file(real_data):
    file = real_data / "tables/bologna_scores.csv"
    result = command("evaluate", file, "--json")
    own, sky = json.loads(result.stdout), ls.evaluate(file, ratio=2200)
    assert result.stderr == ""
    assert [own[key] for key in ("auc", "average_precision", "max_f1", "tpr0", "tpr10")] == (
        pytest.approx([0.9166175, 0.9123124, 0.8263208, 0, 0.4578980], abs=1e-7)
    )
    purities = [each["purity_at_completeness"]["0.5"] for each in (own, sky)]
    assert [sky.max_f1, *purities] == pytest.approx([0.2257978, 0.9807229, 0.0326276], abs=1e-7)
    assert "brightness_auc" not in own


@pytest.mark.parametrize("partitions", [1, 7])
def test_a_dataframe_with_ties_and_gaps_is_exact(spark, partitions):
    rng = np.random.default_rng(0)
    truth = rng.random(20_000) < 0.01
    frame = pd.DataFrame({"p": np.round(rng.normal(2.0 * truth), 1), "seen": truth})
    frame.loc[:9, "p"] = np.nan
    scores = spark.createDataFrame(frame).repartition(partitions)

    result = ls.evaluate(scores, score_col="p", label_col="seen")

    assert result.auc == pytest.approx(roc_auc_score(truth[10:], frame.p[10:]))
    assert result.average_precision == pytest.approx(
        average_precision_score(truth[10:], frame.p[10:])
    )
    assert result.left_out == {"unscored": 10}


def test_a_table_of_several_models_needs_one_named(folder, model, tmp_path):
    for verb in (
        ls.evaluate,
        lambda table, **named: ls.export(table, out=tmp_path / "x.csv", **named),
    ):
        with pytest.raises(ls.InputError, match="several models"):
            verb(folder / "scores")
        with pytest.raises(ls.InputError, match="no scores of model"):
            verb(folder / "scores", model=toy_model(seed=5))
    assert ls.evaluate(folder / "scores", model=model.fingerprint[:8]).lenses == 3
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("suffix", ["csv", "fits", "parquet"])
def test_an_export_is_ranked_exact_and_evaluates_as_its_table(folder, model, tmp_path, suffix):
    table = read(folder / "scores")
    (other,) = set(table.model) - {model.fingerprint}
    expected = table[table.model == other].sort_values("logit", ascending=False).id.tolist()

    file = ls.export(folder / "scores", model=other, out=tmp_path / f"ranked.{suffix}")

    if suffix == "fits":
        ids = [str(each) for each in Table.read(file)["id"]]
    else:
        ids = (
            pd.read_csv(file, dtype=str) if suffix == "csv" else pd.read_parquet(file)
        ).id.tolist()
    assert ids == [f"'{i}" if suffix == "csv" and i[0] == "=" else i for i in expected]
    assert ids[-1] == "blank"
    assert dict(ls.evaluate(file)) == dict(ls.evaluate(folder / "scores", model=other))


def test_cutouts_export_as_flat_parquet(folder, tmp_path):
    flat = pq.read_table(ls.export(folder / "cutouts", out=tmp_path / "flat.parquet"))
    assert not any(pa.types.is_struct(field.type) for field in flat.schema)
    assert stamps(6)[0].tobytes() in flat["image_data"].to_pylist()


@pytest.mark.parametrize(
    "arguments",
    [
        ["ingest", "absent", "--out", "t"],
        ["train", "absent", "--out", "m"],
        ["score", ".", "--model", "absent", "--out", "s"],
        ["evaluate", "absent.csv"],
        ["export", ".", "--out", "absent.xlsx"],
        ["run", "absent.yml"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_bad_input_exits_with_one_line_that_names_it(arguments, tmp_path):
    result = command(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "absent" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_optional_columns_count_in_any_case_and_spelling(tmp_path):
    rows = ["9,0,yes,cnn,faint", "2,1,no,cnn,bright", "1,0,no,cnn,faint", "0,1,no,svm,faint"]
    (tmp_path / "x.csv").write_text("\n".join(["SCORE,LABEL,TRAINED_ON,MODEL,brightness", *rows]))
    result = ls.evaluate(tmp_path / "x.csv", model="cnn")
    assert (result.auc, result.lenses, result.left_out) == (1, 1, {"trained_on": 1})


def test_a_folder_above_a_table_and_a_url_to_write_to_are_refused(folder, tmp_path):
    with pytest.raises(ls.InputError, match="holds the table"):
        ls.evaluate(folder)
    with pytest.raises(ls.InputError, match="holds the table"):
        ls.export(folder, out=tmp_path / "x.csv")
    with pytest.raises(ls.InputError, match="is a URL"):
        ls.export(folder / "cutouts", out="memory://bucket/x.csv")
