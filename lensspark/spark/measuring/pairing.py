"""Two rankings of the same objects, matched by id and reduced to the counts of a `Comparison`."""

from collections.abc import Sequence
from functools import partial, reduce
from operator import add

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensspark.batches import Batches, Lookup
from lensspark.catalog.matching import ANOTHER_OBJECT_ARCSEC, lie_apart
from lensspark.catalog.merging import refuse_repeats
from lensspark.errors import InputError
from lensspark.metrics.comparison import Comparison, Pairs
from lensspark.metrics.counts import Counts, Integers, Scores, count_slots
from lensspark.spark.measuring.counting import Census, counted, flags, numbers, take_census
from lensspark.spark.measuring.rankings import Ranking
from lensspark.spark.stream import cogroup
from lensspark.storage.schemas import assemble

_SIDES = ("score", "other")
_PAIRED = pa.schema(
    {"label": pa.int32()}
    | dict.fromkeys(_SIDES, pa.float64())
    | dict.fromkeys(("trained_on", "withheld", "selected", "unpaired", "disputed"), pa.bool_())
)


def compare_rankings(rankings: Sequence[Ranking], ratio: float | None) -> Comparison:
    """Compare two rankings on the objects that both score and that neither model trained on."""
    origins, sides = [str(each) for each in rankings], []
    for ranking in rankings:
        rows, roles = ranking.open("id")
        ranking.require_ids(roles, "compare")
        sides.append(ranking.of_model(rows).keyed(["id"]))
    with cogroup(sides, partial(_pair, origins=origins), _PAIRED).kept() as rows:
        census = take_census(rows, origins[0], None, rankings=_SIDES)
        census.require_both_classes(f"{origins[0]}, matched by id with {origins[1]},")
        census.note_caveat()
        lenses = [np.concatenate(census.lens_values[side]) for side in _SIDES]
        thresholds, lenses_at = zip(
            *(np.unique(v, return_counts=True) for v in lenses), strict=True
        )
        tasks = rows.reduce(partial(_count_non_lenses, thresholds=thresholds))
    slots, pairs = zip(*tasks, strict=True)
    counts = list(map(Counts, thresholds, lenses_at, map(sum, zip(*slots, strict=True))))
    lens_pairs = Pairs.of(thresholds, lenses)
    return Comparison(counts, lens_pairs, reduce(add, pairs), ratio, census.left_out)


def _pair(*sides: pa.Table, origins: list[str]) -> Batches:
    """A row for each object of either side."""
    ids = pa.concat_tables(side.select(["id"]) for side in sides)["id"]
    # An object that `ingest` found twice has a row with no score beside its own.
    first, second = (s.filter(pc.and_(s["id"].is_valid(), s["score"].is_valid())) for s in sides)
    for origin, side in zip(origins, (first, second), strict=True):
        refuse_repeats(side["id"], origin)
    second = Lookup(second).partners(first)
    first, second = (side.filter(second["id"].is_valid()) for side in (first, second))
    if len(far := first.filter(lie_apart(first, second, ANOTHER_OBJECT_ARCSEC))):
        raise InputError(
            f"{' and '.join(origins)} put the id {far['id'][0].as_py()!r} over "
            f"{ANOTHER_OBJECT_ARCSEC:g}″ apart, so their ids name different objects; give both the "
            "same ids"
        )
    label = pc.coalesce(first["label"], second["label"])
    columns = {
        "label": label,
        "other": second["score"],
        "disputed": pc.not_equal(first["label"], second["label"]),
        "trained_on": flags(first, "trained_on") | flags(second, "trained_on"),
        # An object that one side's own labels make part of the test set stays in it.
        "withheld": (flags(first, "withheld") | flags(second, "withheld")) & label.is_null(),
        "selected": flags(first, "selected") & flags(second, "selected"),
    }
    unpaired = pc.count_distinct(ids).as_py() + ids.null_count - len(first)
    yield from assemble(_PAIRED, first, columns).to_batches()
    yield assemble(_PAIRED, pa.record_batch({"unpaired": np.ones(unpaired, bool)}))


def _count_non_lenses(
    batches: Batches, thresholds: Sequence[Scores]
) -> tuple[list[Integers], Pairs]:
    parts = [np.empty((2, 0))]
    for batch, labels in counted(batches, None, Census()):
        parts.append(np.array([numbers(batch, side) for side in _SIDES])[:, labels == 0])
    non_lenses = list(np.hstack(parts))
    return list(map(count_slots, thresholds, non_lenses)), Pairs.of(thresholds, non_lenses)
