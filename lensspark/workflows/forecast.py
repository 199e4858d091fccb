"""`forecast`: how many lenses a survey yields for a given effort of inspection."""

from collections.abc import Sequence
from numbers import Real
from os import PathLike
from typing import cast

from lensspark.metrics.yields import Forecast, Sky
from lensspark.models.store import ModelLike, fingerprint_of
from lensspark.saving import PLOT_SUFFIXES, output_file
from lensspark.spark.failures import plain_errors
from lensspark.spark.measuring.rankings import Ranking, check_ratio
from lensspark.spark.tables import TableLike


@plain_errors()
def forecast(
    scores: TableLike,
    *,
    survey: str | int = "q1",
    inspect: int | Sequence[int] = (),
    ratio: float | None = None,
    plot: str | PathLike[str] | None = None,
    model: ModelLike | None = None,
    labels: TableLike | None = None,
    score_col: str | None = None,
    label_col: str | None = None,
) -> Forecast:
    """Scale a test set's rates to a survey: inspect N, find K, with 95% intervals.

    Args:
        survey: "q1", "dr1" or "wide" for Euclid's releases, or a number of objects.
        inspect: How many objects are inspected, best first. By default, powers of ten.
        ratio: The survey's non-lenses per lens. By default its own, or Q1's for a number.
        plot: A .png, .pdf or .svg file for the curve.
        scores, model, labels, score_col, label_col: As for `evaluate`.
    """
    check_ratio(ratio)
    sky = Sky.parse(survey, ratio)
    depths = sky.depths(cast(Sequence[int], [inspect] if isinstance(inspect, Real) else inspect))
    file = None if plot is None else output_file(plot, *PLOT_SUFFIXES)
    ranking = Ranking(scores, fingerprint_of(model), score_col, label_col, labels)
    evaluation = ranking.measure(ratio, *["brightness"] * bool(file))
    result = Forecast(evaluation.counts, sky, depths, evaluation.left_out)
    if file:
        from lensspark.report import panels

        panels.save(panels.yield_curve(result, evaluation.baseline), file)
    return result
