import numpy as np
import pyarrow as pa
import pytest
from skimage.feature import hog
from sklearn.linear_model import LogisticRegression

import lensspark as ls
from lensspark.imaging.missing.filling import fill_holes
from lensspark.imaging.stretch import Stretch
from lensspark.spark.tables import open_table
from tests.toys import append, read, rows_of, stamps


@pytest.mark.parametrize(
    ("class_weight", "rotations", "C"), [("balanced", 4, 0.3), ("equal", 1, 10.0)]
)
def test_mllib_finds_scikit_learns_coefficients(tmp_path, class_weight, rotations, C):
    pixels = stamps(150)
    pixels[1, 0, 3, 3] = np.nan
    kept = np.flatnonzero((np.arange(150) % 2 == 0) | (np.arange(150) < 50))
    rows = rows_of(pixels).take(kept)
    tables = (
        append(tmp_path / "a", rows[:60]),
        open_table(append(tmp_path / "b", rows[60:])).frame(),
    )
    settings = {"holdout": 0, "C": C, "class_weight": class_weight, "rotations": rotations}

    model = ls.train(*tables, out=tmp_path / "model", set=settings)

    pixels[1:2] = fill_holes(pixels[1:2], np.isnan(pixels[1:2]))
    images = Stretch().apply(pixels[kept])[:, 0]
    features = [hog(np.rot90(x, k), 9, (8, 8), (2, 2)) for x in images for k in range(rotations)]
    weights = "balanced" if class_weight == "balanced" else None
    reference = LogisticRegression(C=C, class_weight=weights, tol=1e-10, max_iter=10_000)
    reference.fit(np.float64(features), np.repeat(kept % 2, rotations))
    scale = np.abs(reference.coef_).max()
    np.testing.assert_allclose(model.tensors["weights"], reference.coef_[0], atol=2e-3 * scale)
    np.testing.assert_allclose(model.tensors["intercept"], reference.intercept_, atol=2e-2)


def test_row_order_changes_nothing_and_evaluate_repeats_the_holdout(tmp_path, capsys):
    pixels = stamps(200)
    rows = rows_of(pixels)
    cutouts = append(tmp_path / "a", rows)
    shuffled = append(tmp_path / "b", rows.take(np.random.default_rng(0).permutation(200)), files=7)

    model = ls.train(cutouts, out=tmp_path / "model")
    other = ls.train(shuffled, out=tmp_path / "other")

    np.testing.assert_array_equal(model.tensors["seen.ids"], other.tensors["seen.ids"])
    np.testing.assert_allclose(model.predict(pixels), other.predict(pixels), atol=1e-4)
    result = ls.evaluate(ls.score(cutouts, model=tmp_path / "model", out=tmp_path / "scores"))
    assert (result.lenses, result.non_lenses, result.left_out) == (20, 20, {"trained_on": 160})
    assert result.auc == ls.load_model(tmp_path / "model").card.training["holdout"]["auc"] > 0.9
    assert f"{result.auc:.4f}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (rows_of(stamps(20)).take([0, 2, 4]), {}, "0 usable lenses"),
        (rows_of(stamps(20)), {"descriptor.cell": 32}, "cell=32"),
        (rows_of(stamps(20)), {"descriptor.cel": 4}, "did you mean 'cell'"),
        (rows_of(stamps(20)), {"size": 48}, "48 × 48"),
        (rows_of(stamps(2)), {}, "holdout=0"),
        (pa.concat_tables([rows_of(stamps(9))] * 2), {}, "repeated id"),
    ],
)
def test_what_cannot_train_is_refused_before_any_task(spark, tmp_path, rows, settings, message):
    jobs = spark.sparkContext.statusTracker().getJobIdsForGroup
    before = max(jobs(), default=-1)
    with pytest.raises(ls.InputError, match=message):
        ls.train(append(tmp_path / "t", rows), out=tmp_path / "model", set=settings)
    assert max(jobs(), default=-1) == before
    assert not (tmp_path / "model").exists()


def test_legacy_goes_from_jpegs_to_a_ranked_list(real_data, tmp_path):
    legacy = real_data / "legacy"
    cutouts = ls.ingest(legacy / "images", catalog=legacy / "catalog.csv", out=tmp_path / "cutouts")
    model = ls.train(cutouts, out=tmp_path / "model")
    scores = ls.score(cutouts, model=model, out=tmp_path / "scores")
    ranked = ls.export(scores, out=tmp_path / "ranked.csv").read_text().splitlines()

    assert model.card.input.stretch.kind == "none"
    assert ls.evaluate(scores).auc >= 0.96
    table = read(tmp_path / "scores")
    assert table.status[table.score.isna()].tolist() == ["blank"] * 15
    assert len(ranked) == 1393
    assert ranked[1].startswith(f"{table.id[table.logit.idxmax()]},")
