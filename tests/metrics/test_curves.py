import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from lensspark.metrics.counts import Counts, count_slots
from lensspark.metrics.curves import auc, auc_error
from lensspark.metrics.evaluation import Evaluation


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 300), st.integers(1, 200), st.floats(0.1, 5000))
def test_figures_equal_scikit_learns_with_any_ties(seed, count, levels, ratio):
    rng = np.random.default_rng(seed)
    labels = np.r_[0, 1, rng.random(count - 2) < 0.3].astype(int)
    scores = np.floor(levels * (rng.random(count) + 0.4 * labels))
    weights = np.where(labels, 1, ratio * labels.sum() / (1 - labels).sum())

    result = Evaluation(Counts.of(scores, labels), ratio)

    purity, completeness, _ = metrics.precision_recall_curve(labels, scores, sample_weight=weights)
    false, true, _ = metrics.roc_curve(labels, scores, drop_intermediate=False)
    false_positives = np.round(false * (1 - labels).sum())
    assert result.auc == pytest.approx(metrics.roc_auc_score(labels, scores))
    assert result.average_precision == pytest.approx(
        metrics.average_precision_score(labels, scores, sample_weight=weights)
    )
    f1 = 2 * purity * completeness / np.maximum(purity + completeness, 1e-300)
    assert result.max_f1 == pytest.approx(f1.max())
    for level, found in result.purity_at_completeness.items():
        assert found == pytest.approx(purity[completeness >= float(level)][-1])
    assert result.tpr0 == pytest.approx(true[false_positives == 0].max())
    assert result.tpr10 == pytest.approx(true[false_positives < 10].max())


def test_slots_add_across_batches():
    scores = np.random.default_rng(0).integers(0, 30, 1000).astype(float)
    thresholds = np.array([-np.inf, 3.0, 3.5, 29.0])
    parts = sum(count_slots(thresholds, part) for part in np.array_split(scores, 7))
    np.testing.assert_array_equal(parts, count_slots(thresholds, scores))
    assert parts[3] == np.sum(scores == 3)


def test_brightness_counts_whichever_way_it_separates():
    labels = [1, 1, 0, 0]
    result = Evaluation(Counts.of([4, 3, 2, 1], labels), None, Counts.of([1, 3, 2, 4], labels))
    assert (result.auc, result.brightness_auc, result.ratio) == (1, 0.75, 1)


def test_the_auc_error_is_the_scatter_of_repeated_experiments():
    rng, labels = np.random.default_rng(0), np.arange(300) < 60
    repeats = [Counts.of(np.round(rng.normal(1.5 * labels), 1), labels) for _ in range(2000)]
    errors = [auc_error(counts) for counts in repeats]
    assert np.mean(errors) == pytest.approx(np.std([auc(counts) for counts in repeats]), rel=0.05)
