"""The report: one HTML file that needs nothing else, and the same inside a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from jinja2 import Environment, PackageLoader, StrictUndefined

from lensspark.metrics import wording
from lensspark.metrics.evaluation import Evaluation
from lensspark.metrics.yields import Forecast, Sky
from lensspark.report import panels
from lensspark.saving import output_path, replacing
from lensspark.stores import PathName

_TEMPLATES = Environment(
    loader=PackageLoader("lensspark.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_MOST_STATUSES = 15


@dataclass(frozen=True)
class Example:
    """One object. `picture` is the `src` of its stamp."""

    id: str | None
    ra: float | None
    dec: float | None
    score: float
    label: int | None
    is_trained_on: bool
    picture: str | None


@dataclass(frozen=True, repr=False)
class Report:
    """What a report shows.

    Attributes:
        evaluation: The figures, or why there are none.
        caveat: Why the figures may be too good.
        score_name: The column that ranks the objects.
        gallery: Examples by title, on either side of `threshold`.
        stamp_note: Why stamps are missing or differ from those that were scored.
        sight: The `src` of the picture of what the model sees, if there is one.
        sight_note: Its caption, or why there is none.
    """

    origin: str
    version: str
    model: str | None
    evaluation: Evaluation | str
    sky: Sky
    score_name: str
    statuses: Mapping[str, int]
    top: Sequence[Example]
    gallery: Mapping[str, Sequence[Example]] = field(default_factory=dict)
    threshold: float | None = None
    caveat: str | None = None
    stamp_note: str | None = None
    sight: str | None = None
    sight_note: str | None = None

    def save(self, path: PathName) -> None:
        page = _TEMPLATES.get_template("report.html").render(report=self, body=self._body)
        with replacing(output_path(path)) as draft:
            draft.write_text(page, "utf-8", "replace")

    def _repr_html_(self) -> str:
        return self._body

    def __repr__(self) -> str:
        is_measured = isinstance(self.evaluation, Evaluation)
        return repr(self.evaluation) if is_measured else f"No metrics: {self.evaluation}"

    @cached_property
    def _body(self) -> str:
        statuses = sorted(self.statuses.items(), key=lambda pair: (-pair[1], pair[0]))
        if others := statuses[_MOST_STATUSES:]:
            statuses[_MOST_STATUSES:] = [(f"{len(others):,} others", sum(n for _, n in others))]
        measured = isinstance(self.evaluation, Evaluation) and self._measured(self.evaluation)
        return _TEMPLATES.get_template("report_body.html").render(
            report=self, measured=measured, statuses=statuses
        )

    def _measured(self, evaluation: Evaluation) -> dict[str, object]:
        forecast = Forecast(evaluation.counts, self.sky)
        figures = {
            "yield": panels.yield_curve(forecast, evaluation.baseline),
            "roc": panels.roc(evaluation, is_logarithmic=False),
            "log_roc": panels.roc(evaluation, is_logarithmic=True),
            "purity": panels.purity(evaluation),
        }
        counted = evaluation.lenses, evaluation.non_lenses, evaluation.left_out
        return {
            "counted": wording.spell_counted(*counted),
            "ratio": wording.spell_ratio(evaluation.ratio),
            "sample_ratio": wording.spell_ratio(evaluation.non_lenses / evaluation.lenses),
            "forecast": forecast,
            "figures": {name: panels.data_uri(figure) for name, figure in figures.items()},
        }
