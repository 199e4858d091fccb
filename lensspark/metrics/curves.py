"""ROC and purity curves and their summary figures (Euclid paper, equations 1 to 4)."""

import numpy as np

from lensspark.metrics.counts import Counts, Integers, Scores


def roc(counts: Counts) -> tuple[Scores, Scores]:
    """The ROC curve's vertices as (false-positive rate, true-positive rate), (0, 0) to (1, 1)."""
    found = _lenses_by_slot(counts)
    false, true = (np.r_[0, np.cumsum(steps[::-1])] for steps in (counts.slots, found))
    return false / counts.non_lenses, true / counts.lenses


def auc(counts: Counts) -> float:
    """The chance that a lens outranks a non-lens, a tie counting half."""
    false, true = roc(counts)
    return float(np.trapezoid(true, false))


def auc_error(counts: Counts) -> float:
    """The AUC's standard error, by the method of DeLong, DeLong and Clarke-Pearson (1988)."""
    found = _lenses_by_slot(counts)
    variance = 0.0
    for ours, others in ((found, counts.slots), (counts.slots, found)):
        outranked = (np.cumsum(others) - others / 2) / others.sum()
        deviations = outranked - np.average(outranked, weights=ours)
        variance += np.average(deviations**2, weights=ours) / max(ours.sum() - 1, 1)
    return float(np.sqrt(variance))


def purity_curve(counts: Counts, ratio: float) -> tuple[Scores, Scores]:
    """(Completeness, purity) at each threshold, highest first, at `ratio` non-lenses per lens."""
    completeness = counts.true_positives / counts.lenses
    false_rate = counts.false_positives / counts.non_lenses
    return completeness, completeness / (completeness + ratio * false_rate)


def average_precision(counts: Counts, ratio: float) -> float:
    """The mean over lenses of the purity at each one's score."""
    completeness, purity = purity_curve(counts, ratio)
    return float(np.diff(completeness, prepend=0) @ purity)


def max_f1(counts: Counts, ratio: float) -> float:
    """The best harmonic mean of purity and completeness over all thresholds."""
    completeness, purity = purity_curve(counts, ratio)
    return float(np.max(2 * completeness * purity / (completeness + purity)))


def purity_at(counts: Counts, completeness: float, ratio: float) -> float:
    """The purity at the first threshold that reaches `completeness`."""
    reached, purity = purity_curve(counts, ratio)
    return float(purity[np.searchsorted(reached, completeness)])


def completeness_within(counts: Counts, false_positives: int) -> float:
    """The best completeness with at most this many false positives: 0 for TPR0, 9 for TPR10."""
    allowed = counts.true_positives[counts.false_positives <= false_positives]
    return float(allowed.max(initial=0) / counts.lenses)


def _lenses_by_slot(counts: Counts) -> Integers:
    found = np.zeros_like(counts.slots)
    found[1::2] = counts.lenses_at
    return found
