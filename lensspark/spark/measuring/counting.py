"""Reducing any number of scores to `Counts`, in two passes and with no shuffle."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lensspark.batches import Batches, Top, count_values
from lensspark.catalog import values
from lensspark.console import note
from lensspark.errors import InputError
from lensspark.metrics.counts import Counts, Integers, Scores, count_slots
from lensspark.metrics.evaluation import Evaluation
from lensspark.spark.stream import Stream

UNCOUNTED = -1


class NothingToEvaluate(InputError):
    """The scores lack labelled lenses, or labelled non-lenses."""


@dataclass(frozen=True)
class Shortlist:
    """Which few rows of a ranking to keep.

    Attributes:
        label: 1 or 0 for the lenses or non-lenses that metrics count; None for any scored row.
        at_least, below: The range of scores.
    """

    count: int
    label: int | None = None
    is_lowest: bool = False
    at_least: float = -math.inf
    below: float | None = None

    def merits(self, scores: Scores, labels: NDArray[np.int32]) -> Scores:
        """As `Top` takes them."""
        is_eligible = (scores >= self.at_least) & (self.label is None or labels == self.label)
        is_eligible &= self.below is None or scores < self.below
        return np.where(is_eligible, -scores if self.is_lowest else scores, np.nan)


@dataclass
class Census:
    """What the first pass finds, in one task or in all.

    Attributes:
        lens_values: For each ranking, the lenses' values, in parts.
        selected: The lenses that count only because a model chose them for inspection.
        statuses: All the model's rows by `status`, if the rows have one.
    """

    lens_values: dict[str, list[Scores]] = field(default_factory=dict)
    lenses: int = 0
    non_lenses: int = 0
    selected: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    models: set[str] = field(default_factory=set)
    statuses: Counter[str] = field(default_factory=Counter)
    tops: dict[str, Top] = field(default_factory=dict)
    shortlists: dict[str, pa.Table] = field(default_factory=dict)

    @classmethod
    def total(cls, tasks: Sequence["Census"]) -> "Census":
        """The sum of the tasks' counts, without their `lens_values` and `tops`."""
        whole = cls()
        for task in tasks:
            whole.lenses += task.lenses
            whole.non_lenses += task.non_lenses
            whole.selected += task.selected
            whole.left_out += task.left_out
            whole.statuses += task.statuses
            whole.models |= task.models
        return whole

    @property
    def caveat(self) -> str | None:
        if not self.selected:
            return None
        return (
            f"A model chose {self.selected:,} of the {self.lenses:,} lenses for inspection. They "
            "lack the lenses that it misses, so the figures flatter that model and any like it."
        )

    def note_caveat(self) -> None:
        if self.caveat:
            note(self.caveat)

    def require_both_classes(self, origin: str) -> None:
        if not (self.lenses and self.non_lenses):
            reasons = "".join(f", {count:,} {why}" for why, count in self.left_out.items())
            raise NothingToEvaluate(
                f"{origin} has {self.lenses:,} lenses and {self.non_lenses:,} non-lenses to "
                f"evaluate{reasons}; metrics need labelled objects of both kinds that the model "
                "did not train on"
            )


def evaluate_stream(
    scores: Stream,
    origin: str,
    ratio: float | None = None,
    model: str | None = None,
    census: Census | None = None,
) -> Evaluation:
    """Evaluate rows with `score` and `label`, and perhaps `brightness`, `trained_on` and `model`.

    `model` is the start of the fingerprint whose rows to take. A `census` saves the first pass.
    """
    census = census or take_census(scores, origin, model)
    census.require_both_classes(origin)
    census.note_caveat()
    thresholds, lenses_at = {}, {}
    for name, parts in census.lens_values.items():
        thresholds[name], lenses_at[name] = np.unique(np.concatenate(parts), return_counts=True)
    slots = {name: np.zeros(2 * len(each) + 1, np.int64) for name, each in thresholds.items()}
    for task in scores.reduce(partial(_count_non_lenses, thresholds=thresholds, model=model)):
        for name, (places, counted) in task.items():
            slots[name][places] += counted
    counts = {name: Counts(thresholds[name], lenses_at[name], slots[name]) for name in slots}
    return Evaluation(counts["score"], ratio, counts.get("brightness"), census.left_out)


def take_census(
    scores: Stream,
    origin: str,
    model: str | None,
    shortlists: Mapping[str, Shortlist] | None = None,
    rankings: Sequence[str] = ("score", "brightness"),
) -> Census:
    """The first pass over rows as for `evaluate_stream`, which also fills `shortlists`."""
    rankings = [f.name for f in scores.schema if f.name in rankings and f.type != pa.string()]
    tasks = scores.reduce(
        partial(_take_census, rankings=rankings, model=model, shortlists=shortlists or {})
    )
    whole = Census.total(tasks)
    for name in rankings:
        parts = (part for task in tasks for part in task.lens_values[name])
        whole.lens_values[name] = [np.empty(0), *parts]
    choose_model(whole.models, model, origin)
    for name in shortlists or ():
        whole.shortlists[name] = Top.merge([task.tops[name] for task in tasks], scores.schema)
    return whole


def choose_model(present: set[str], wanted: str | None, origin: str) -> None:
    """Refuse unless `wanted`, or the lack of it, singles out one of a table's models."""
    chosen = [name for name in present if name.startswith(wanted or "")]
    listed = ", ".join(sorted(present)) or "none"
    if len(chosen) > 1:
        raise InputError(f"{origin} holds the scores of several models ({listed}); give --model")
    if wanted and not chosen:
        raise InputError(f"{origin} has no scores of model {wanted}; its models are: {listed}")


def rows_of_model(batch: pa.RecordBatch, model: str | None, present: set[str]) -> pa.RecordBatch:
    """The rows whose fingerprint starts with `model`. Adds every fingerprint to `present`."""
    if "model" not in batch.schema.names:
        return batch
    names = batch["model"].cast(pa.string())
    found = set(names.unique().drop_null().to_pylist())
    present |= found
    if model is None or all(name.startswith(model) for name in found):
        return batch
    return batch.filter(pc.starts_with(names, model))


def counted(
    batches: Batches, model: str | None, census: Census
) -> Iterator[tuple[pa.RecordBatch, NDArray[np.int32]]]:
    """The model's rows, with their labels: `UNCOUNTED` for those that `census` gets as left out."""
    for batch in batches:
        batch = rows_of_model(batch, model, census.models)
        labels = batch["label"].fill_null(UNCOUNTED).to_numpy()
        reasons = {
            "unpaired": flags(batch, "unpaired"),
            "disputed": flags(batch, "disputed"),
            "unscored": np.isnan(numbers(batch, "score")),
            "withheld": flags(batch, "withheld"),
            "unlabelled": labels == UNCOUNTED,
            "trained_on": flags(batch, "trained_on"),
        }
        is_counted = np.ones(len(batch), bool)
        for reason, applies in reasons.items():
            census.left_out[reason] += int(np.count_nonzero(is_counted & applies))
            is_counted &= ~applies
        census.selected += int(np.count_nonzero(is_counted & flags(batch, "selected")))
        yield batch, np.where(is_counted, labels, UNCOUNTED)


def numbers(batch: pa.RecordBatch, name: str) -> Scores:
    """A column, with NaN for null."""
    column: Scores = batch[name].cast(pa.float64()).to_numpy(zero_copy_only=False)
    return column


def flags(batch: pa.RecordBatch | pa.Table, name: str) -> NDArray[np.bool_]:
    """A column of yes and no in any spelling. Null, or no such column, is no."""
    if name not in batch.schema.names:
        return np.zeros(len(batch), bool)
    column = batch[name].combine_chunks() if isinstance(batch, pa.Table) else batch[name]
    return np.asarray(pc.equal(values.labels(column), 1).fill_null(False))


def _take_census(
    batches: Batches,
    rankings: Sequence[str],
    model: str | None,
    shortlists: Mapping[str, Shortlist],
) -> Census:
    census = Census({name: [] for name in rankings})
    census.tops = {name: Top(shortlist.count) for name, shortlist in shortlists.items()}
    for batch, labels in counted(batches, model, census):
        is_lens = labels == 1
        census.lenses += int(np.count_nonzero(is_lens))
        census.non_lenses += int(np.count_nonzero(labels == 0))
        for name in rankings:
            census.lens_values[name].append(_chosen(batch, name, is_lens))
        if "status" in batch.schema.names:
            counts = count_values(batch, "status").items()
            census.statuses.update({str(status): n for status, n in counts if status is not None})
        for name, shortlist in shortlists.items():
            census.tops[name].add(batch, shortlist.merits(numbers(batch, "score"), labels))
    return census


def _count_non_lenses(
    batches: Batches, thresholds: dict[str, Scores], model: str | None
) -> dict[str, tuple[Integers, Integers]]:
    """For each ranking, the slots that are not empty and their counts."""
    slots = {name: np.zeros(2 * len(each) + 1, np.int64) for name, each in thresholds.items()}
    for batch, labels in counted(batches, model, Census()):
        for name in slots:
            slots[name] += count_slots(thresholds[name], _chosen(batch, name, labels == 0))
    return {name: (np.flatnonzero(each), each[each > 0]) for name, each in slots.items()}


def _chosen(batch: pa.RecordBatch, name: str, mask: NDArray[np.bool_]) -> Scores:
    column = numbers(batch, name)
    return column.compress(mask & ~np.isnan(column))
