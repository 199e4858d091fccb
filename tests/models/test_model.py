import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from skimage.feature import hog

from lensspark import InputError, load_model
from lensspark.imaging.stretch import Stretch
from lensspark.models.scoring import Scorer
from lensspark.models.store import Parcel, save_model
from lensspark.storage.schemas import assemble
from tests.toys import rows_of, stamps, toy_model


def score(model, rows):
    scorer = Scorer(Parcel.of(model), rotations=4)
    return pa.Table.from_batches(map(scorer, rows.combine_chunks().to_batches())).to_pandas()


def test_predict_is_the_mean_logit_of_scikit_images_hog_over_four_turns(model):
    pixels = stamps(5, size=30)
    features = [
        [hog(np.rot90(image, turn), 9, (8, 8), (2, 2)) for turn in range(4)]
        for image in Stretch().apply(pixels[..., 3:27, 3:27])[:, 0]
    ]
    logits = np.mean(features @ model.tensors["weights"], axis=1) + 0.5
    np.testing.assert_allclose(model.predict(pixels), 1 / (1 + np.exp(-logits)), atol=1e-5)
    assert model.predict(pixels[0, 0].astype(">f8")) == pytest.approx(model.predict(pixels)[0])


@pytest.mark.parametrize("unit", [1e-12, 1e6])
def test_scores_do_not_depend_on_the_flux_unit(model, unit):
    pixels = stamps(20)
    np.testing.assert_allclose(model.predict(pixels * unit), model.predict(pixels), atol=1e-3)


def test_bad_pixels_are_scored_and_a_blank_is_not(model):
    pixels = stamps(1000)
    pixels[3, 0, 5, 5], pixels[4, 0, 6, 6], pixels[5] = np.nan, np.inf, 7
    scores = score(model, rows_of(pixels)).set_index("id")
    assert scores.status.value_counts().to_dict() == {"ok": 999, "blank": 1}
    assert scores.index[scores.score.isna()].tolist() == ["obj5"]
    assert scores.bad_pixels[["obj3", "obj4"]].tolist() == pytest.approx([1 / 24**2] * 2)


def test_a_flux_stretch_converts_between_zero_points_and_needs_one():
    model = toy_model(stretch=Stretch(flux_softening=3), zero_point=(25.0,))
    pixels = stamps(4)
    same = score(model, rows_of(pixels * 100, zero_point=(30.0,)))
    np.testing.assert_allclose(same.score, model.predict(pixels), atol=1e-4)
    assert set(score(model, rows_of(pixels)).status) == {"wrong_scale"}


def test_bands_are_taken_by_name():
    model = toy_model(bands=("r",))
    pixels = np.concatenate([stamps(4, 1), stamps(4, 2)], axis=1)
    scores = score(model, rows_of(pixels, bands=("g", "R")))
    np.testing.assert_allclose(scores.score, model.predict(pixels[:, 1]))


@pytest.mark.parametrize(
    ("pixels", "layout", "status"),
    [
        (stamps(2, size=20), {}, "wrong_shape"),
        (stamps(2), {"bands": ("g",)}, "missing_band"),
        (stamps(2), {"pixel_scale": 0.2}, "wrong_scale"),
        (stamps(2).clip(0).astype(np.uint8), {}, "wrong_scale"),
    ],
)
def test_what_cannot_be_converted_gets_a_status_and_no_score(pixels, layout, status):
    rows = pa.concat_tables([rows_of(pixels, **layout), rows_of(stamps(1), 2)])
    scores = score(toy_model(bands=("r",), pixel_scale=0.1), rows)
    assert scores.status.tolist() == [status, status, "ok"]
    assert scores.score.isna().tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("changes", "is_seen"),
    [
        ({"id": "renamed", "digest": 1}, True),
        ({"id": "renamed", "ra": 50.0}, True),
        ({"digest": 1, "ra": None}, True),
        ({"digest": 1, "ra": 50.0}, False),
    ],
)
def test_training_objects_are_known_by_position_pixels_or_id(changes, is_seen):
    rows = rows_of(stamps(1))
    changed = pa.table(assemble(rows.schema, rows.to_batches()[0], changes))
    assert score(toy_model(trained_on=rows), changed).trained_on.tolist() == [is_seen]


def test_a_saved_model_predicts_without_pyspark(model, tmp_path):
    save_model(toy_model(seed=9), tmp_path / "model")
    save_model(model, tmp_path / "model")
    np.save(tmp_path / "pixels.npy", stamps(1))
    program = (
        "import sys; sys.modules['pyspark'] = None; import lensspark, numpy;"
        "print(lensspark.load_model('model').predict(numpy.load('pixels.npy'))[0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert float(printed) == pytest.approx(model.predict(stamps(1))[0])
    assert sorted(file.suffix for file in (tmp_path / "model").iterdir()) == [
        ".json",
        ".safetensors",
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "upgrade"),
        ({"architecture": {"descriptor": {"norm": "L1"}}}, "changed"),
    ],
)
def test_a_newer_or_edited_model_is_refused(model, tmp_path, change, message):
    save_model(model, tmp_path)
    card = tmp_path / "card.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path)


def test_a_model_is_never_saved_over_other_files(model, tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InputError, match="not a model"):
        save_model(model, tmp_path)


def test_a_worker_builds_each_model_once(model):
    assert Parcel.of(model).open() is Parcel.of(model).open()
