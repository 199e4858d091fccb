"""The labelled objects that an ensemble may be fitted on and tested on."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from lensspark.catalog.merging import score_columns
from lensspark.catalog.splits import draw_lots
from lensspark.catalog.verdicts import Verdicts
from lensspark.metrics.calibration import Mask, pattern_of
from lensspark.metrics.counts import Scores
from lensspark.spark.stream import Stream
from lensspark.storage.schemas import assemble, cutout_columns

_MOST_OF_A_CLASS = 100_000
_NEIGHBOUR_ARCSEC = 10.0
_KINDS = pa.schema({"pattern": pa.int64(), "label": pa.int32()})
_LISTED = cutout_columns("id", "ra", "dec", "label", "digest", "group", "host_id", "source_id")


@dataclass(frozen=True)
class Sample:
    """Scored and labelled objects that no member trained on: all, or a random share of a class.

    Attributes:
        is_held_out: Which are for testing alone. Families stay on one side.
        patterns: How many of the whole table's objects each set of members scored.
    """

    objects: pa.Table
    scores: Scores
    is_lens: Mask
    is_held_out: Mask
    patterns: Counter[int]

    @classmethod
    def draw(cls, rows: Stream, members: int, verdicts: Verdicts | None, holdout: float) -> Self:
        rows = rows.map(partial(_relabel, members=members, verdicts=verdicts), rows.schema)
        counts = rows.map(partial(_kinds, members=members), _KINDS).count(*_KINDS.names)
        patterns, labels = Counter[int](), Counter[int]()
        for (pattern, label), count in counts.items():
            patterns[pattern] += count
            labels[label] += count
        shares = np.array([_MOST_OF_A_CLASS / max(labels[label], 1) for label in (0, 1)])
        schema = pa.schema([*_LISTED, *map(rows.schema.field, score_columns(members))])
        objects = rows.map(partial(_thin, shares=shares, schema=schema), schema).gather()
        objects = objects.sort_by([(name, "ascending") for name in ("id", "ra", "dec")])
        is_held_out = np.zeros(len(objects), bool)
        if len(objects):
            is_held_out |= draw_lots(objects, _NEIGHBOUR_ARCSEC, 0) < holdout
            is_held_out |= verdicts.is_frozen(objects) if verdicts else False
        is_lens = objects["label"].to_numpy() == 1
        return cls(objects, scores_of(objects, members), is_lens, is_held_out, patterns)


def scores_of(rows: pa.RecordBatch | pa.Table, members: int) -> Scores:
    """The joined rows' scores, shaped (n, members), with NaN where a member has none."""
    return np.column_stack([np.asarray(rows[name], float) for name in score_columns(members)])


def _relabel(batch: pa.RecordBatch, members: int, verdicts: Verdicts | None) -> pa.RecordBatch:
    """With null for each label that would bias a calibration."""
    # Non-lenses that a model chose are no fair sample, and would make high scores look worthless.
    labels = np.asarray((verdicts.for_testing(batch) if verdicts else batch["label"]).fill_null(-1))
    is_unfit = np.asarray(batch["trained_on"].fill_null(False)) | np.asarray(batch["id"].is_null())
    is_unfit |= (labels < 0) | (pattern_of(scores_of(batch, members)) == 0)
    return assemble(batch.schema, batch, {"label": pa.array(labels, mask=is_unfit)})


def _kinds(batch: pa.RecordBatch, members: int) -> pa.RecordBatch:
    return assemble(_KINDS, batch, {"pattern": pa.array(pattern_of(scores_of(batch, members)))})


def _thin(batch: pa.RecordBatch, shares: Scores, schema: pa.Schema) -> pa.RecordBatch:
    labelled = assemble(schema, batch).filter(batch["label"].is_valid())
    lots = pd.util.hash_array(np.asarray(labelled["id"], object), categorize=False) / 2.0**64
    return labelled.filter(lots <= shares[labelled["label"].to_numpy()])
