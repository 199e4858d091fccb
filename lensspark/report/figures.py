"""Figures that compare rankings. They need no display, and leave pyplot's state alone."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lensspark.metrics.evaluation import Evaluation
from lensspark.models.base import sigmoid

_PANEL_INCHES = (4.6, 3.8)
_BINS = 10


def roc(evaluations: Mapping[str, Evaluation]) -> Figure:
    """ROC curves, on a linear and on a logarithmic false-positive axis."""
    figure, (linear, logarithmic) = _panels(2)
    for axes in (linear, logarithmic):
        for name, evaluation in evaluations.items():
            axes.plot(*evaluation.roc(), label=f"{name} ({evaluation.auc:.3f})")
        axes.set(xlabel="False-positive rate", ylabel="Completeness", ylim=(0, 1.02))
    resolution = 1 / max(each.non_lenses for each in evaluations.values())
    logarithmic.set(xscale="log", xlim=(resolution, 1))
    linear.plot([0, 1], [0, 1], ":", color="grey")
    linear.legend(title="AUC", fontsize="x-small", loc="lower right")
    return figure


def purity(evaluations: Mapping[str, Evaluation]) -> Figure:
    """Purity against completeness."""
    figure, (axes,) = _panels(1)
    for name, evaluation in evaluations.items():
        axes.step(*evaluation.purity_curve(), label=f"{name} ({evaluation.ratio:,.4g}:1)")
    axes.set(xlabel="Completeness", ylabel="Purity", ylim=(0, 1.02))
    axes.legend(title="Non-lenses per lens", fontsize="x-small", loc="lower left")
    return figure


def sweep(summary: pd.DataFrame, name: str) -> Figure:
    """`auc` with its `auc_error`, and `fit_seconds`, against `x`, for each `line`."""
    figure, (quality, cost) = _panels(2)
    for line, rows in summary.groupby("line", sort=False):
        quality.errorbar(rows.x, rows.auc, rows.auc_error, marker="o", capsize=2, label=line)
        cost.plot(rows.x, rows.fit_seconds, marker="o")
    is_wide = (
        pd.api.types.is_numeric_dtype(summary.x) and 0 < 8 * summary.x.min() <= summary.x.max()
    )
    for axes in (quality, cost):
        axes.set(xlabel=name, **({"xscale": "log"} if is_wide else {}))
    quality.set(ylabel="AUC")
    cost.set(ylabel="Time to fit (s)", yscale="log")
    quality.legend(fontsize="x-small")
    return figure


def scores_against(rankings: Mapping[str, pd.DataFrame], column: str) -> Figure:
    """The lenses' scores against their property `x`, with the median in equal-count bins."""
    figure, panels = _panels(len(rankings))
    for axes, (name, rows) in zip(panels, rankings.items(), strict=True):
        lenses = rows[rows.label == 1].dropna(subset="x").sort_values("x")
        points = np.column_stack([lenses.x, sigmoid(lenses.logit.to_numpy())])
        axes.scatter(points[:, 0], points[:, 1], s=4, alpha=0.35, linewidths=0)
        if len(points) >= _BINS:
            medians = [np.median(part, axis=0) for part in np.array_split(points, _BINS)]
            axes.plot(*np.transpose(medians), color="black", marker="o", label="median")
            axes.legend(loc="lower right")
            if 0 < 20 * points[0, 0] < points[-1, 0]:
                axes.set_xscale("log")
        axes.set(title=name, xlabel=column, ylabel="Score of lenses", ylim=(-0.02, 1.02))
    return figure


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    width, height = _PANEL_INCHES
    figure = Figure(figsize=(width * count, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])
