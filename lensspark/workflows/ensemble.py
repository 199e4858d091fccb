"""`ensemble`: several rankings, or one, as a calibrated probability at the survey's ratio."""

import time
from collections.abc import Sequence
from os import PathLike

import numpy as np
from pyspark.sql import DataFrame

from lensspark.errors import InputError
from lensspark.metrics.counts import Counts
from lensspark.metrics.evaluation import Evaluation
from lensspark.models.base import Model
from lensspark.models.store import ModelLike, fingerprint_of
from lensspark.saving import output_path
from lensspark.spark.catalogs import Sources, as_list
from lensspark.spark.failures import plain_errors
from lensspark.spark.inspection.labels import open_verdicts
from lensspark.spark.locations import locate
from lensspark.spark.measuring.members import (
    MOST_MEMBERS,
    WIDEST_ARCSEC,
    Member,
    is_score_table,
    joined,
    open_members,
)
from lensspark.spark.measuring.rankings import Ranking, check_ratio
from lensspark.spark.outputs.opening import open_output
from lensspark.spark.outputs.pending import update_rows
from lensspark.spark.tables import TableLike
from lensspark.storage.pending import Rule
from lensspark.storage.schemas import SCORES
from lensspark.workflows.ensembles.fit import Fit
from lensspark.workflows.ensembles.sample import Sample
from lensspark.workflows.summary import Summary, returning_table


@plain_errors()
def run_ensemble(
    scores: Sources,
    *more_scores: TableLike,
    out: str | PathLike[str],
    ratio: float | None = None,
    labels: TableLike | None = None,
    holdout: float = 0.5,
    save: str | PathLike[str] | None = None,
    using: str | PathLike[str] | None = None,
    model: ModelLike | Sequence[ModelLike] | None = None,
    match: str | None = None,
    radius: float = 1.0,
    score_col: str | None = None,
    label_col: str | None = None,
    format: str | None = None,
) -> Summary:
    """Fit an ensemble on labels that no member trained on, and score every member's objects.

    Args:
        scores: Score tables, DataFrames or anyone's score files. Each model in them is a member.
            `FILE#COLUMN` names a column of scores.
        out: The score table. The objects that were fitted on are `trained_on` in it.
        ratio: The survey's non-lenses per lens: 2200 on Euclid's sky.
        labels: A label table from `grades`, whose consensus overrides the members' labels.
        holdout: The share of the labels that is kept out of the fit, for `evaluate`.
        save: The JSON file for the fit. By default, `out` + ".ensemble.json".
        using: Apply this saved fit to the same members, in the same order, and fit nothing.
        model: The models to take from a table that holds several. By default, all.
        match: "id" or "position". By default, ids if every member has them.
        radius: Arcseconds within which positions match.
        score_col: The score files' column of scores, where its name is not a usual one.
        label_col: The same for the labels, in the first score file.
        format: "delta" (the default) or "parquet".
    """
    started = time.monotonic()
    sources = [*as_list(scores), *more_scores]
    fit = None if using is None else Fit.load(using)
    if fit and (save or labels is not None):
        raise InputError("--using applies a saved fit, so --save and --labels do not apply")
    ratio = fit.ratio if fit and ratio is None else ratio
    if ratio is None:
        raise InputError("a probability needs the survey's non-lenses per lens; give --ratio 2200")
    check_ratio(ratio)
    if not 0 <= holdout < 1:
        raise InputError(f"holdout is {holdout}; it must be at least 0 and less than 1")
    if any(
        locate(each).text == locate(out).text for each in sources if not isinstance(each, DataFrame)
    ):
        raise InputError(f"{out} is one of the members; choose another --out")
    file = None if fit else output_path(save or f"{str(out).rstrip('/')}.ensemble.json")
    if file and file.exists():
        Fit.load(file)  # nothing but an earlier fit is replaced
    verdicts = None if labels is None else open_verdicts(labels)
    members = _open(sources, model, score_col, label_col)
    if fit and fit.members != (keys := tuple(member.key for member in members)):
        raise InputError(
            f"{using} was fitted to the models or columns {', '.join(fit.members)}, and these are "
            f"{', '.join(keys)}; give the same, in the same order"
        )

    with (
        open_output(out, SCORES, format, sources) as output,
        joined(members, _match_radius(members, match, radius)) as objects,
    ):
        if fit is None:
            sample = Sample.draw(objects, len(members), verdicts, holdout)
            fit = Fit.of(sample, members, ratio)
            print(_describe(fit, sample, members))
        fit = fit.model_copy(update={"ratio": float(ratio)})
        output.model = fit.fingerprint
        has_labels = output.stored and objects.count("label").keys() - {None}
        rule = Rule(["label"], ["label"] if has_labels else [], ("status", "logit", "trained_on"))
        update_rows(output, objects.map(fit.scorer(), SCORES), rule)
    if file:
        fit.save(file)
        print(f"Saved ensemble {fit.fingerprint} to {file}")
    return Summary.of("Scored", output, [], started)


ensemble = returning_table(run_ensemble)


def _open(
    sources: Sequence[TableLike],
    models: ModelLike | Sequence[ModelLike] | None,
    score_col: str | None,
    label_col: str | None,
) -> list[Member]:
    listed = [models] if isinstance(models, Model | str | PathLike) else models or []
    wanted = tuple(str(fingerprint_of(model)) for model in listed)
    members: list[Member] = []
    for source in sources:
        found = open_members(Ranking(source, score_col=score_col, label_col=label_col))
        label_col = label_col if is_score_table(source) else None
        members += [member for member in found if member.key.startswith(wanted)] or found
    for start in wanted:
        if not any(member.key.startswith(start) for member in members):
            keys = ", ".join(member.key for member in members)
            raise InputError(f"no member is model {start}; they are: {keys}")
    if not 0 < len(members) <= MOST_MEMBERS:
        raise InputError(
            f"there are {len(members)} members, and an ensemble takes 1 to {MOST_MEMBERS}; "
            "choose some with --model"
        )
    return members


def _match_radius(members: Sequence[Member], match: str | None, radius: float) -> float | None:
    if match not in (None, "id", "position"):
        raise InputError(f"match is {match!r}; it must be id or position")
    if not 0 < radius <= WIDEST_ARCSEC:
        raise InputError(f"radius is {radius}; it must be above 0, and at most {WIDEST_ARCSEC:g}")
    match = match or ("id" if all("id" in member.roles for member in members) else "position")
    for member in members:
        if not member.roles >= ({"id"} if match == "id" else {"ra", "dec"}):
            raise InputError(f"{member.name} has no {match}s to match by; add them")
    return None if match == "id" else radius


def _describe(fit: Fit, sample: Sample, members: Sequence[Member]) -> str:
    """What was fitted on, and how the members and the ensemble rank the same held-out objects."""
    fitted = sample.is_lens[~sample.is_held_out]
    lines = [f"Fitted on {fitted.sum():,} lenses and {(~fitted).sum():,} non-lenses"]
    for number, member in enumerate(members):
        count = sum(n for pattern, n in sample.patterns.items() if pattern >> number & 1)
        lines.append(f"  {member.name} scores {count:,} of {sample.patterns.total():,} objects")
    tested = sample.is_held_out & ~np.isnan(sample.scores).any(axis=1)
    scores, is_lens = sample.scores[tested], sample.is_lens[tested]
    if is_lens.any() and not is_lens.all():
        lines.append(
            f"Held out, and scored by every member: {is_lens.sum():,} lenses and "
            f"{(~is_lens).sum():,} non-lenses\n  AUC     Max F1 at {fit.ratio:,.6g}:1"
        )
        names = [*(member.name for member in members), "the ensemble"]
        for name, column in zip(names, [*scores.T, fit.calibration.evidence(scores)], strict=True):
            figures = Evaluation(Counts.of(column, is_lens), fit.ratio)
            lines.append(f"  {figures.auc:.4f}  {figures.max_f1:.4f}  {name}")
    return "\n".join(lines)
