"""One ranking's curves with their 95% bands, each sized for a journal's column."""

import base64
import io
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from lensspark.metrics import bootstrap, curves, wording
from lensspark.metrics.counts import Counts, Scores
from lensspark.metrics.evaluation import Evaluation
from lensspark.metrics.selection import Selection
from lensspark.metrics.yields import Forecast, completeness_at
from lensspark.saving import replacing
from lensspark.stores import AnyPath

_Style: TypeAlias = dict[str, Any]

_MODEL: _Style = {"color": "#0b62a4", "linewidth": 1.6}
_BAND: _Style = {"color": "#0b62a4", "alpha": 0.17, "linewidth": 0, "label": "95% interval"}
_BRIGHTNESS: _Style = {
    "color": "#d5711c",
    "linewidth": 1.2,
    "linestyle": "--",
    "label": "Brightness alone",
}
_CHANCE: _Style = {"color": "0.45", "linewidth": 1, "linestyle": ":", "label": "Chance"}
_LEGEND: _Style = {"frameon": False, "fontsize": 8.5}
_INCHES = (3.6, 3.1)
_POINTS = 160
_AXES = {
    "einstein_radius": "Einstein radius (arcsec)",
    "magnification": "Magnification",
    "arc_snr": "Arc signal-to-noise ratio",
}


def yield_curve(forecast: Forecast, baseline: Counts | None) -> Figure:
    """Lenses found against objects inspected."""
    figure, (axes,) = _panels(1, (5.2, 3.3))
    sky = forecast.sky
    depths = np.geomspace(
        min(forecast.yields[0]["inspect"], sky.objects / 100), sky.objects, _POINTS
    )
    found, low, high = forecast.curve(depths)
    is_resolved = depths >= forecast.resolution
    axes.plot(depths[is_resolved], found[is_resolved], label="Model", **_MODEL)
    axes.fill_between(depths, low, high, **_BAND)
    if baseline:
        shortcut = sky.lenses * completeness_at(baseline, sky, depths)
        axes.plot(depths[is_resolved], shortcut[is_resolved], **_BRIGHTNESS)
    axes.plot(depths, depths * sky.lenses / sky.objects, **_CHANCE)
    if not is_resolved.all():
        label = "Too few non-lenses to resolve"
        axes.axvspan(depths[0], forecast.resolution, color="0.94", zorder=0, label=label)
    axes.set(xscale="log", xlim=depths[[0, -1]], ylim=(0, 1.02 * sky.lenses))
    axes.set(xlabel=f"Objects inspected in {sky.name}", ylabel="Lenses found")
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    shares = axes.twinx()
    shares.set(ylabel="Completeness", ylim=(0, 1.02))
    shares.tick_params(direction="in", labelsize=9)
    axes.tick_params(which="both", right=False)
    figure.legend(loc="outside upper center", ncols=3, **_LEGEND)
    return figure


def roc(evaluation: Evaluation, is_logarithmic: bool) -> Figure:
    """Completeness against the false-positive rate."""
    figure, (axes,) = _panels(1)
    least = min(1 / evaluation.non_lenses, 0.1)
    rates = np.union1d(np.geomspace(least, 1, _POINTS), np.linspace(0, 1, _POINTS))
    axes.plot(*evaluation.roc(), label="Model", **_MODEL)
    _band(axes, evaluation.counts, rates, lambda counts: curves.along(*curves.roc(counts), rates))
    if evaluation.baseline:
        axes.plot(*curves.roc(evaluation.baseline), **_BRIGHTNESS)
    axes.plot(rates, rates, **_CHANCE)
    axes.set(xlabel="False-positive rate", ylabel="Completeness", ylim=(0, 1.02))
    if is_logarithmic:
        axes.set(xscale="log", xlim=(least, 1))
    else:
        axes.set(xlim=(-0.02, 1))
        axes.legend(loc="lower right", **_LEGEND)
    return figure


def purity(evaluation: Evaluation) -> Figure:
    """Purity against completeness, at the evaluation's ratio."""
    figure, (axes,) = _panels(1)
    levels, ratio = np.linspace(0, 1, _POINTS + 1)[1:], evaluation.ratio

    def steps(counts: Counts) -> tuple[Scores, Scores]:
        completeness, pure = curves.purity_curve(counts, ratio)
        return np.r_[0, completeness], np.r_[pure[0], pure]

    axes.step(*steps(evaluation.counts), **_MODEL)
    _band(axes, evaluation.counts, levels, partial(curves.purity_at, levels=levels, ratio=ratio))
    if evaluation.baseline:
        axes.step(*steps(evaluation.baseline), **_BRIGHTNESS)
    axes.axhline(1 / (1 + ratio), **_CHANCE)
    axes.set(xlabel="Completeness", xlim=(0, 1), ylim=(0, 1.02))
    axes.set(ylabel=f"Purity at {wording.spell_ratio(ratio)}")
    return figure


def selection_function(selection: Selection) -> Figure:
    """A panel for each column: completeness at each bin's median, with the bin's range."""
    table = selection.table.to_pandas()
    figure, panels = _panels(table.column.nunique())
    for axes, (name, rows) in zip(panels, table.groupby("column", sort=False), strict=True):
        spans = None
        if rows["median"].notna().any():
            rows = rows.dropna(subset="median")
            x = rows["median"].to_numpy()
            spans = np.array([x - rows.low, rows.high - x])
            if 0 < 10 * rows.low.min() < rows.high.max():
                axes.set_xscale("log")
                axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
                axes.xaxis.set_minor_formatter(NullFormatter())
                if rows.high.max() < 100 * rows.low.min():
                    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        else:
            x = np.arange(len(rows))
            axes.set_xticks(x, rows.bin, rotation=30, ha="right", parse_math=False)
        y, low, high = rows[["completeness", "interval_low", "interval_high"]].to_numpy().T
        axes.errorbar(x, y, [y - low, high - y], spans, "o", ms=3.5, elinewidth=0.9, **_MODEL)
        axes.axhline(selection.found / selection.lenses, **_CHANCE).set_label("All lenses")
        axes.set_xlabel(_AXES.get(name, name), parse_math=False)
        axes.set_ylim(0, 1.02)
    panels[0].set_ylabel(f"Completeness at score ≥ {selection.threshold:.6g}")
    panels[0].legend(loc="lower right", **_LEGEND)
    return figure


def save(figure: Figure, path: AnyPath) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, dpi=200)


def data_uri(figure: Figure) -> str:
    """A figure as the `src` of an HTML image: an SVG file that is the same on every run."""
    with mpl.rc_context({"svg.hashsalt": "lensspark"}):
        figure.savefig(stream := io.BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(stream.getvalue()).decode()}"


def _band(axes: Axes, counts: Counts, x: Scores, curve: Callable[[Counts], Scores]) -> None:
    axes.fill_between(x, *bootstrap.intervals(counts, lambda c: {"y": curve(c)})["y"], **_BAND)


def _panels(count: int, inches: tuple[float, float] = _INCHES) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(inches[0] * count, inches[1]), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in panels:
        axes.tick_params(which="both", direction="in", top=True, right=True, labelsize=9)
    return figure, panels
