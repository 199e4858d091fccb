"""Flawed stamps, from their rows to their scores."""

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import lensspark as ls
from benchmarks.robustness import FLAWS, MARGIN_ARCSEC, passing_shares, wide_mocks
from lensspark.imaging.cutouts import Cutouts
from lensspark.imaging.quality import brightness
from lensspark.models.cascade import CascadeModel
from lensspark.models.linear import LinearConfig, LinearModel
from lensspark.models.measuring import measure
from lensspark.sim.painting import paint_arcs
from lensspark.sim.survey import MockSurvey
from tests.toys import pixels_of, read, rows_of, stamps, toy_model


@pytest.fixture(scope="module")
def shares():
    """By flaw, the shares of non-lenses and lenses that pass polar HOG, trained on clean mocks."""
    training, test = wide_mocks("kids", 800, seed=1), wide_mocks("kids", 800, seed=2)
    config, cutouts = LinearConfig(descriptor={"kind": "polar-hog"}), training.cut()
    expected = config.preprocessing([cutouts.layout])
    features = config.descriptor.describe(expected.apply(cutouts))[:, 0]
    fit = LogisticRegression(C=0.03, max_iter=300).fit(features, training.labels)
    model = LinearModel.assemble(config, expected, fit.coef_[0], fit.intercept_[0], {})
    logits = {name: model.logits(flaw(test), 1) for name, flaw in FLAWS.items()}
    return passing_shares(logits, test.labels)


@pytest.mark.parametrize("flaw", list(FLAWS)[1:])
def test_flaws_neither_make_lenses_nor_hide_them(shares, flaw):
    (false, found), (clean_false, clean_found) = shares[flaw], shares["clean"]
    assert clean_found > 0.5
    assert false <= 2 * clean_false
    # With 400 lenses, chance alone moves the recall by a few points.
    assert found >= clean_found - (0.12 if flaw == f"{MARGIN_ARCSEC:g}″ off" else 0.08)


def test_clean_centred_stamps_reach_the_model_untouched():
    cutouts = wide_mocks("euclid-vis", 100, seed=3).cut()
    selected = LinearConfig(size=96).preprocessing([cutouts.layout]).select(cutouts)
    assert_array_equal(selected, cutouts.pixels[..., 2:-2, 2:-2])


def test_a_max_offset_of_zero_shifts_nothing():
    cutouts = wide_mocks("euclid-vis", 4, seed=3).cut(0.5)
    usual, fixed = (LinearConfig(max_offset=x).preprocessing([cutouts.layout]) for x in (1, 0))
    assert_array_equal(fixed.select(cutouts), cutouts.pixels[..., 2:-2, 2:-2])
    assert (usual.select(cutouts) != fixed.select(cutouts)).any()


@pytest.mark.parametrize(("kind", "is_centred"), [("hog", False), ("polar-hog", True)])
def test_of_models_trained_without_centring_only_polar_hog_gains_it(kind, is_centred):
    cutouts = wide_mocks("euclid-vis", 4, seed=3).cut(0.5)
    config = LinearConfig(descriptor={"kind": kind})
    expected = config.preprocessing([cutouts.layout])
    weights = np.random.default_rng(0).normal(size=config.descriptor.length(expected.shape))
    inputs = (expected.model_copy(update={"max_offset": each}) for each in (None, 0))
    stored, fixed = (LinearModel.assemble(config, each, weights, 0, {}) for each in inputs)
    assert (stored.logits(cutouts, 1) != fixed.logits(cutouts, 1)).any() == is_centred


def flawed_stamps():
    pixels = stamps(15, size=48).reshape(5, 3, 48, 48)
    pixels[1, :, 22:26, 22:25] = -9999
    pixels[2, 2] = 0
    pixels[3, :, 20:28, 20:28] = np.nan
    pixels[4, :, :9], pixels[4, :, -9:], pixels[4, ..., :9], pixels[4, ..., -9:] = [0] * 4
    pixels.flags.writeable = False
    return pixels


def test_rows_of_low_coverage_say_why_and_keep_their_pixels():
    pixels = flawed_stamps()
    rows = rows_of(pixels, bands=("g", "r", "z")).to_pydict()
    assert rows["status"] == ["ok", "ok", *["low_coverage"] * 3]
    assert rows["detail"][1:] == [
        None,
        "band z lacks 100% of its pixels",
        "band g lacks 100% of its central pixels",
        "band g lacks 61% of its pixels",
    ]
    assert_allclose(rows["bad_pixels"], np.divide([0, 12, 768, 64, 48**2 - 30**2], 48**2), 1e-6)
    assert_array_equal([pixels_of(image) for image in rows["image"]], pixels)


def test_a_model_judges_coverage_by_its_own_bands_and_crop():
    images = rows_of(flawed_stamps(), bands=("g", "r", "z"))["image"].combine_chunks()
    narrow, whole = toy_model(bands=("r",)), toy_model(size=48, band_count=3)
    cascade = CascadeModel.assemble(whole, narrow, -1e9, narrow.tensors)
    for model, unscored in ((narrow, [3]), (whole, [2, 3, 4]), (cascade, [2, 3, 4])):
        measured = measure(model, images, 4)
        statuses = {row: fault.status for row, fault in measured.faults.items()}
        assert statuses == dict.fromkeys(unscored, "low_coverage")
        assert np.flatnonzero(np.isnan(measured.logit)).tolist() == unscored
    assert np.flatnonzero(np.isnan(whole.predict(flawed_stamps()))).tolist() == [2, 3, 4]


def test_every_mark_of_a_hole_gives_one_score_and_brightness():
    pixels = stamps(1).repeat(5, axis=0)
    pixels[:, 0, 10:13, 8:12] = np.reshape([np.nan, 0, -9999, 1e30, -np.inf], (5, 1, 1))
    assert np.ptp(toy_model().predict(pixels)) == np.ptp(brightness(pixels)) == 0


def test_painting_passes_over_sentinels_as_over_nan():
    hosts, survey = wide_mocks("kids", 6, seed=4).cut(), MockSurvey.load("kids")
    painted = []
    for value in (np.nan, -9999, 1e30):
        pixels = hosts.pixels.copy()
        pixels[..., 22, 18:21] = value
        cutouts, truth = paint_arcs(Cutouts(pixels, hosts.layout), survey, "s2", range(6))
        assert_array_equal(cutouts.pixels[..., 22, 18:21], np.float32(value))
        assert truth["label"].any()
        painted.append(np.delete(cutouts.pixels, 22, axis=2))
    assert_array_equal(painted[1:], [painted[0]] * 2)


def test_flaws_reach_the_candidate_list_and_the_export(tmp_path):
    (tmp_path / "stamps").mkdir()
    for number, stamp in enumerate(flawed_stamps()):
        fits.writeto(tmp_path / f"stamps/obj{number}.fits", stamp)
    cutouts = ls.ingest(tmp_path / "stamps", out=tmp_path / "cutouts")
    scores = ls.score(cutouts, model=toy_model(band_count=3), out=tmp_path / "scores")
    ls.candidates(scores, out=[tmp_path / "list.csv", tmp_path / "page.html"])
    ls.export(scores, out=tmp_path / "all.csv")

    assert list(read(tmp_path / "scores").status) == ["ok", "ok", *["low_coverage"] * 2, "ok"]
    for name in ("list.csv", "all.csv"):
        listed = pd.read_csv(tmp_path / name, index_col="id").loc[["obj0", "obj1", "obj4"]]
        assert_allclose(listed["bad_pixels"], [0, 12 / 48**2, 1 - (30 / 48) ** 2], rtol=1e-5)
        assert list(listed["padded"]) == [False] * 3
