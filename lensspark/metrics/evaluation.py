"""The headline figures of a ranking, at a stated ratio of non-lenses to lenses."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from numpy.typing import ArrayLike

from lensspark.metrics import curves
from lensspark.metrics.counts import Counts, Scores

COMPLETENESS_LEVELS = (0.5, 0.9, 1.0)

_REASONS = {
    "trained_on": "that the model trained on",
    "unscored": "with no score",
    "unlabelled": "with no label",
}


class Evaluation(Mapping[str, Any]):
    """Figures by key or attribute (`result["auc"]`, `result.auc`), with the curves behind them.

    Args:
        counts: The ranking. It has at least one lens and one non-lens.
        ratio: Non-lenses per lens for purity, F1 and average precision; None takes the sample's.
        brightness: The same objects ranked by brightness alone.
        left_out: How many rows were not counted, by reason.
    """

    def __init__(
        self,
        counts: Counts,
        ratio: float | None = None,
        brightness: Counts | None = None,
        left_out: Mapping[str, int] | None = None,
    ) -> None:
        self.counts = counts
        ratio = counts.non_lenses / counts.lenses if ratio is None else float(ratio)
        self._figures: dict[str, Any] = {
            "lenses": counts.lenses,
            "non_lenses": counts.non_lenses,
            "ratio": ratio,
            "auc": curves.auc(counts),
            "average_precision": curves.average_precision(counts, ratio),
            "max_f1": curves.max_f1(counts, ratio),
            "purity_at_completeness": {
                str(level): curves.purity_at(counts, level, ratio) for level in COMPLETENESS_LEVELS
            },
            "tpr0": curves.completeness_within(counts, 0),
            "tpr10": curves.completeness_within(counts, 9),
            "left_out": dict(left_out or {}),
        }
        if brightness is not None and brightness.lenses and brightness.non_lenses:
            shortcut = curves.auc(brightness)
            self._figures["brightness_auc"] = max(shortcut, 1 - shortcut)

    @classmethod
    def of(
        cls, scores: ArrayLike, labels: ArrayLike, brightness: ArrayLike, ratio: float | None = None
    ) -> Self:
        """Evaluate objects that fit in memory."""
        return cls(Counts.of(scores, labels), ratio, Counts.of(brightness, labels))

    def roc(self) -> tuple[Scores, Scores]:
        """(False-positive rate, true-positive rate) at every vertex."""
        return curves.roc(self.counts)

    def purity_curve(self) -> tuple[Scores, Scores]:
        """(Completeness, purity) at each lens's score, at this evaluation's ratio."""
        return curves.purity_curve(self.counts, self["ratio"])

    def __getitem__(self, key: str) -> Any:
        return self._figures[key]

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_figures", ()):
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._figures)

    def __len__(self) -> int:
        return len(self._figures)

    def __repr__(self) -> str:
        at_ratio = f"at {self.ratio:,.6g}:1" if self.ratio >= 100 else f"at {self.ratio:.3g}:1"
        rows = {
            "AUC": self.auc,
            "AUC of brightness alone": self.get("brightness_auc"),
            f"Average precision {at_ratio}": self.average_precision,
            f"Max F1 {at_ratio}": self.max_f1,
            **{
                f"Purity at {float(level):.0%} completeness, {at_ratio}": purity
                for level, purity in self.purity_at_completeness.items()
            },
            "TPR0 (no false positive)": self.tpr0,
            "TPR10 (fewer than ten)": self.tpr10,
        }
        width = max(map(len, rows))
        lines = [f"{self.lenses:,} lenses and {self.non_lenses:,} non-lenses"]
        lines += [f"Left out: {n:,} {_REASONS[why]}" for why, n in self.left_out.items() if n]
        lines += [
            f"{name:{width}}  {value:.4f}" for name, value in rows.items() if value is not None
        ]
        return "\n".join(lines)
