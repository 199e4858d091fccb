"""Reducing any number of scores to `Counts`, in two passes and with no shuffle."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensspark.catalog import values
from lensspark.errors import InputError
from lensspark.metrics.counts import Counts, Integers, Scores, count_slots
from lensspark.metrics.evaluation import Evaluation
from lensspark.spark.stream import Batches, Stream

_RANKINGS = ("score", "brightness")


class NothingToEvaluate(InputError):
    """The scores lack labelled lenses, or labelled non-lenses."""


@dataclass
class _Census:
    """What the first pass finds in one task."""

    lens_values: dict[str, list[Scores]] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)
    models: set[str] = field(default_factory=set)


def evaluate_stream(
    scores: Stream, origin: str, ratio: float | None = None, model: str | None = None
) -> Evaluation:
    """Evaluate rows with `score` and `label`, and perhaps `brightness`, `trained_on` and `model`.

    `model` is the start of the fingerprint whose rows to take.
    """
    rankings = [f.name for f in scores.schema if f.name in _RANKINGS and f.type != pa.string()]
    censuses = scores.reduce(partial(_take_census, rankings=rankings, model=model))
    choose_model({name for census in censuses for name in census.models}, model, origin)
    thresholds, lenses_at = {}, {}
    for name in rankings:
        found = [each for census in censuses for each in census.lens_values.get(name, [])]
        thresholds[name], lenses_at[name] = np.unique(
            np.concatenate([[], *found]), return_counts=True
        )

    slots = {name: np.zeros(2 * len(thresholds[name]) + 1, np.int64) for name in rankings}
    for task in scores.reduce(partial(_count_non_lenses, thresholds=thresholds, model=model)):
        for name, (places, counted) in task.items():
            slots[name][places] += counted
    counts = {name: Counts(thresholds[name], lenses_at[name], slots[name]) for name in rankings}
    left_out = sum((census.left_out for census in censuses), Counter[str]())
    ranking = counts["score"]
    if not (ranking.lenses and ranking.non_lenses):
        reasons = "".join(f", {count:,} {why}" for why, count in left_out.items())
        raise NothingToEvaluate(
            f"{origin} has {ranking.lenses:,} lenses and {ranking.non_lenses:,} non-lenses to "
            f"evaluate{reasons}; metrics need labelled objects of both kinds that the model did "
            "not train on"
        )
    return Evaluation(ranking, ratio, counts.get("brightness"), left_out)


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


def _usable(
    batches: Batches, model: str | None, census: _Census
) -> Iterator[tuple[pa.RecordBatch, np.ndarray, np.ndarray]]:
    """Each batch, with masks of the lenses and of the non-lenses that count."""
    for batch in batches:
        batch = rows_of_model(batch, model, census.models)
        labels = batch["label"].fill_null(-1).to_numpy()
        reasons = {"unscored": np.isnan(_values(batch, "score")), "unlabelled": labels < 0}
        if "trained_on" in batch.schema.names:
            trained_on = pc.equal(values.labels(batch["trained_on"]), 1).fill_null(False)
            reasons["trained_on"] = trained_on.to_numpy(zero_copy_only=False)
        counted = np.ones(len(batch), bool)
        for reason, applies in reasons.items():
            census.left_out[reason] += int(np.count_nonzero(counted & applies))
            counted &= ~applies
        yield batch, counted & (labels == 1), counted & (labels == 0)


def _take_census(batches: Batches, rankings: list[str], model: str | None) -> _Census:
    census = _Census()
    for batch, is_lens, _ in _usable(batches, model, census):
        for name in rankings:
            census.lens_values.setdefault(name, []).append(_chosen(batch, name, is_lens))
    return census


def _count_non_lenses(
    batches: Batches, thresholds: dict[str, Scores], model: str | None
) -> dict[str, tuple[Integers, Integers]]:
    """For each ranking, the slots that are not empty and their counts."""
    slots = {name: np.zeros(2 * len(each) + 1, np.int64) for name, each in thresholds.items()}
    for batch, _, is_non_lens in _usable(batches, model, _Census()):
        for name in slots:
            slots[name] += count_slots(thresholds[name], _chosen(batch, name, is_non_lens))
    return {name: (np.flatnonzero(each), each[each > 0]) for name, each in slots.items()}


def _values(batch: pa.RecordBatch, name: str) -> Scores:
    numbers: Scores = batch[name].cast(pa.float64()).to_numpy(zero_copy_only=False)
    return numbers


def _chosen(batch: pa.RecordBatch, name: str, mask: np.ndarray) -> Scores:
    numbers = _values(batch, name)
    return numbers.compress(mask & ~np.isnan(numbers))
