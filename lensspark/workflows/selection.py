"""`selection`: which lenses a threshold finds, as a function of their properties."""

import math
from collections.abc import Sequence
from os import PathLike

import numpy as np
import pyarrow as pa

from lensspark.catalog.writing import check_suffix, write_rows
from lensspark.errors import InputError
from lensspark.metrics.counts import Counts
from lensspark.metrics.selection import Selection, bin_lenses, parse_bins
from lensspark.models.base import sigmoid
from lensspark.models.store import ModelLike, fingerprint_of
from lensspark.saving import PLOT_SUFFIXES, output_file, output_path, refuse_overwriting
from lensspark.spark.failures import plain_errors
from lensspark.spark.measuring.lenses import gather_lenses, look_up
from lensspark.spark.measuring.rankings import Ranking
from lensspark.spark.tables import Table, TableLike, open_table

_USUAL_COLUMNS = ("einstein_radius", "magnification", "arc_snr")
_USUAL_THRESHOLD = 0.5


@plain_errors()
def selection(
    scores: TableLike,
    *,
    by: str | Sequence[str] = (),
    threshold: float | None = None,
    false_rate: float | None = None,
    bins: int | str | Sequence[float] = 8,
    out: str | PathLike[str] | None = None,
    plot: str | PathLike[str] | None = None,
    cutouts: TableLike | None = None,
    model: ModelLike | None = None,
    labels: TableLike | None = None,
    score_col: str | None = None,
    label_col: str | None = None,
) -> Selection:
    """Completeness at a threshold against any column, with 95% binomial intervals.

    Args:
        scores: As for `evaluate`: usually the scores of a table from `simulate --onto`.
        by: Columns of `scores`, or of the table that was scored. By default, `einstein_radius`,
            `magnification` and `arc_snr`.
        threshold: The least score that finds a lens: 0.5 by default.
        false_rate: In place of `threshold`, the share of the non-lenses that may pass.
        bins: How many bins of equal count, or their edges: `[0.5, 1, 2]` or "0.5,1,2".
        out: A .csv, .fits or .parquet file for the bins.
        plot: A .png, .pdf or .svg file.
        cutouts: The table with the columns `by`, if it is not the one that was scored.
        model, labels, score_col, label_col: As for `evaluate`.
    """
    names = [name.lower() for name in ([by] if isinstance(by, str) else by or _USUAL_COLUMNS)]
    names, edges = list(dict.fromkeys(names)), parse_bins(bins)
    listing = None if out is None else output_path(out)
    if listing:
        check_suffix(listing)
        refuse_overwriting(listing, [scores, cutouts, labels])
    picture = None if plot is None else output_file(plot, *PLOT_SUFFIXES)
    ranking = Ranking(scores, fingerprint_of(model), score_col, label_col, labels)
    rows, roles = ranking.open("id", "source", *names)
    if lack := ranking.lacks_labels(roles):
        raise InputError(lack)
    is_logit = score_col is None and roles["score"].lower().startswith("logit")
    _check_threshold(threshold, false_rate, is_logit)

    if false_rate is None:
        threshold = _USUAL_THRESHOLD if threshold is None else threshold
        cut = math.log(threshold / (1 - threshold)) if is_logit else threshold
    else:
        cut = _threshold_at(ranking.measure(None).counts, false_rate, str(ranking))
        threshold = float(sigmoid(np.array(cut))) if is_logit else cut
    lenses, passing, left_out = gather_lenses(rows, ranking, cut)
    is_found = lenses["score"].to_numpy() >= cut
    if elsewhere := [name for name in names if name not in lenses.schema.names]:
        lenses = look_up(lenses, elsewhere, _tables_behind(lenses, cutouts, ranking, elsewhere[0]))
    binned = pa.concat_tables(bin_lenses(name, lenses[name], is_found, edges) for name in names)
    result = Selection(binned, is_found, threshold, passing, left_out)
    if listing:
        write_rows(binned.to_batches(), binned.schema, listing)
    if picture:
        from lensspark.report import panels

        panels.save(panels.selection_function(result), picture)
    return result


def _check_threshold(threshold: float | None, false_rate: float | None, is_logit: bool) -> None:
    if threshold is not None and false_rate is not None:
        raise InputError("--threshold and --false-rate each set the threshold; give one of them")
    if false_rate is not None and not 0 < false_rate < 1:
        raise InputError(f"false-rate is {false_rate}; give a share between 0 and 1, such as 0.001")
    if threshold is not None and not (0 < threshold < 1 if is_logit else math.isfinite(threshold)):
        raise InputError(
            f"threshold is {threshold}; give a score between 0 and 1, or with --score-col a "
            "number in that column's unit"
        )


def _threshold_at(counts: Counts, false_rate: float, origin: str) -> float:
    """The lowest lens's score that passes at most `false_rate` of the non-lenses."""
    if false_rate * counts.non_lenses < 1:
        raise InputError(
            f"{origin} has {counts.non_lenses:,} non-lenses, too few to set a false-positive rate "
            f"of {false_rate:g}; give a higher --false-rate, or a --threshold"
        )
    allowed = counts.thresholds[::-1][counts.false_positives / counts.non_lenses <= false_rate]
    if not len(allowed):
        raise InputError(
            f"no lens of {origin} passes at a false-positive rate of {false_rate:g}; give a higher "
            "--false-rate"
        )
    return float(allowed.min())


def _tables_behind(
    lenses: pa.Table, cutouts: TableLike | None, ranking: Ranking, column: str
) -> list[Table]:
    if cutouts is not None:
        return [open_table(cutouts)]
    if pa.field("source", pa.string()) not in lenses.schema:
        raise InputError(
            f"{ranking} has no column {column!r}; name one of its columns with --by, or a table "
            "that has it with --cutouts"
        )
    return ranking.sources(lenses)
