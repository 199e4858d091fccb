"""From the test scores of a study's runs to its tables and plots."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from lensspark.metrics import curves
from lensspark.metrics.counts import Counts
from lensspark.metrics.evaluation import Evaluation
from lensspark.report import figures
from lensspark.spark.cutouts import numeric_column
from lensspark.spark.tables import open_table
from lensspark.workflows.studies.plan import Plot, Run

_FIGURES = ("lenses", "non_lenses", "ratio", "auc", "average_precision", "max_f1", "tpr0", "tpr10")


@dataclass(frozen=True)
class Result:
    run: Run
    scores: pd.DataFrame

    @property
    def setting(self) -> str:
        return _describe(self.run.point)

    @property
    def title(self) -> str:
        return f"{self.run.name} {self.setting}".strip()

    def row(self, ratio: float | None) -> dict[str, object]:
        scores = self.scores
        evaluation = Evaluation.of(scores.logit, scores.label, scores.brightness, ratio)
        return {
            "variant": self.run.name,
            "setting": self.setting,
            "seed": self.run.config.seed,
            "fold": self.run.fold,
            "train_size": scores.train_size[0],
            **{name: evaluation[name] for name in (*_FIGURES, "brightness_auc")},
            "auc_error": curves.auc_error(evaluation.counts),
            "auc_one_rotation": curves.auc(Counts.of(scores.logit_one_rotation, scores.label)),
            "fit_seconds": scores.fit_seconds[0],
        }


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each variant and setting: means over its folds and seeds."""
    groups = runs.drop(columns=["seed", "fold"]).groupby(["variant", "setting"], sort=False)
    folds = runs.groupby(["variant", "setting"], sort=False).fold.nunique()
    summary = groups.mean()
    # Folds test different objects, so their errors average down. Seeds reuse the same ones.
    summary["auc_error"] = np.sqrt(groups.auc_error.agg(lambda each: np.mean(each**2)) / folds)
    for name in ("lenses", "non_lenses"):
        summary[name] = (summary[name] * folds).round().astype(int)
    summary["train_size"] = summary.train_size.round().astype(int)
    return summary.reset_index()


def draw(
    plot: Plot,
    results: Sequence[Result],
    summary: pd.DataFrame,
    ratio: float | None,
    table_path: Callable[[str], str],
    file: Path,
) -> None:
    chosen = [each for each in results if not plot.variants or each.run.name in plot.variants]
    if plot.kind == "sweep":
        figure = figures.sweep(_along(plot.x or "", chosen, summary), plot.x or "")
    elif plot.kind == "scores":
        pooled = _pooled(chosen)
        tables = {each.title: table_path(each.run.variant.test) for each in chosen}
        joined = {name: _with_column(pooled[name], tables[name], plot.x or "") for name in pooled}
        figure = figures.scores_against(joined, plot.x or "")
    else:
        evaluations = {
            name: Evaluation.of(scores.logit, scores.label, scores.brightness, ratio)
            for name, scores in _pooled(chosen).items()
        }
        figure = (figures.roc if plot.kind == "roc" else figures.purity)(evaluations)
    figure.savefig(file, dpi=130)


def _along(key: str, results: Sequence[Result], summary: pd.DataFrame) -> pd.DataFrame:
    """The summary's rows that sweep `key`, with its value in `x` and all else in `line`."""
    points = {}
    for each in results:
        others = dict(each.run.point)
        if (x := others.pop(key, None)) is not None:
            points[each.run.name, each.setting] = x, f"{each.run.name} {_describe(others)}".strip()
    rows = [(*where, *point) for where, point in points.items()]
    along = pd.DataFrame(rows, columns=["variant", "setting", "x", "line"])
    numbers = pd.to_numeric(along.x, errors="coerce")
    return along.assign(x=numbers if numbers.notna().all() else along.x.astype(str)).merge(summary)


def _describe(point: dict[str, object]) -> str:
    return ", ".join(f"{key}={value}" for key, value in point.items())


def _pooled(results: Sequence[Result]) -> dict[str, pd.DataFrame]:
    """The first seed's test scores from all folds, for each variant and setting."""
    pooled: dict[str, list[pd.DataFrame]] = {}
    for each in results:
        if each.run.config.seed == each.run.variant.seeds[0]:
            pooled.setdefault(each.title, []).append(each.scores)
    return {name: pd.concat(folds) for name, folds in pooled.items()}


def _with_column(scores: pd.DataFrame, path: str, column: str) -> pd.DataFrame:
    table = open_table(path)
    column = numeric_column(table, column)
    schema = pa.schema({"id": pa.string(), column: pa.float64()})
    values = pa.Table.from_batches(table.batches(schema), schema).to_pandas()
    return scores[["id", "logit", "label"]].merge(values.set_axis(["id", "x"], axis=1), on="id")
