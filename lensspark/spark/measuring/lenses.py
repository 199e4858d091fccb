"""The lenses of a ranking on the driver, with properties from the tables that were scored."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from lensspark.batches import Batches, Lookup, with_columns
from lensspark.errors import InputError
from lensspark.settings import suggest
from lensspark.spark.measuring.counting import (
    Census,
    NothingToEvaluate,
    choose_model,
    counted,
    numbers,
)
from lensspark.spark.measuring.rankings import Ranking
from lensspark.spark.stream import Stream
from lensspark.spark.tables import Table


def gather_lenses(
    rows: Stream, ranking: Ranking, threshold: float
) -> tuple[pa.Table, float | None, Counter[str]]:
    """The lenses that count, the share of non-lenses that reach `threshold`, and the left out."""
    tasks = rows.reduce(partial(_gather, model=ranking.model, threshold=threshold))
    census = Census.total([each for _, _, each in tasks])
    choose_model(census.models, ranking.model, str(ranking))
    lenses = pa.Table.from_batches([batch for found, _, _ in tasks for batch in found], rows.schema)
    if not len(lenses):
        raise NothingToEvaluate(
            f"{ranking} has no scored lenses that the model did not train on; paint some on other "
            "cutouts with `lensspark simulate --onto`, and score those"
        )
    census.note_caveat()
    passing = sum(task[1] for task in tasks)
    return lenses, passing / census.non_lenses if census.non_lenses else None, census.left_out


def look_up(lenses: pa.Table, names: Sequence[str], tables: Sequence[Table]) -> pa.Table:
    """Add the lower-case columns `names` from `tables`, by id. No pixel is read."""
    ids, parts = Lookup(lenses.select(["id"])), []
    for table in tables:
        schema = pa.schema([("id", pa.string()), *(_field(table, name) for name in names)])
        parts.append(table.look_up(ids, schema).gather().rename_columns(["id", *names]))
    found = pa.concat_tables(parts, promote_options="permissive")
    if not len(found):
        raise InputError(
            f"{tables[0]} has none of the lenses' ids, such as {lenses['id'][0].as_py()!r}; "
            "give the table that was scored with --cutouts"
        )
    found = Lookup(found).partners(lenses)
    return with_columns(lenses, {name: found[name] for name in names})


def _gather(
    batches: Batches, model: str | None, threshold: float
) -> tuple[list[pa.RecordBatch], int, Census]:
    lenses, passing, census = [], 0, Census()
    for batch, labels in counted(batches, model, census):
        lenses.append(batch.filter(labels == 1))
        others = numbers(batch, "score")[labels == 0]
        census.lenses += len(lenses[-1])
        census.non_lenses += len(others)
        passing += int(np.count_nonzero(others >= threshold))
    return lenses, passing, census


def _field(table: Table, name: str) -> pa.Field:
    fields = {f.name.lower(): f for f in table.schema if not pa.types.is_nested(f.type)}
    if name not in fields:
        raise InputError(f"{table} has no column {name!r}; {suggest(name, fields)}")
    return fields[name]
