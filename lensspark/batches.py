"""Joining, ranking and counting Arrow rows, a batch at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Batches: TypeAlias = Iterable[pa.RecordBatch]
Rows = TypeVar("Rows", pa.RecordBatch, pa.Table)


class Lookup:
    """Rows, indexed once by one column. Null matches nothing; of repeats, the first counts.

    Attributes:
        firsts: For each row, the place of the first with its value.
    """

    def __init__(self, rows: pa.Table | pa.RecordBatch, column: str = "id") -> None:
        self.rows, self._column = pa.table(rows).combine_chunks(), column
        encoded = self.rows[column].cast(pa.string()).combine_chunks().dictionary_encode()
        codes = np.asarray(encoded.indices.fill_null(-1))
        self._index = pd.Index(np.asarray(encoded.dictionary, object), object)
        # One more place, at the end, is for null and for what is not found.
        self._places = np.full(len(self._index) + 1, len(codes))
        np.minimum.at(self._places, codes, np.arange(len(codes)))
        self._places[-1] = -1
        self.firsts = self._places[codes]

    def copies(self, is_counted: NDArray[np.bool_] | None = None) -> NDArray[np.intp]:
        """For each row, how many of the counted rows have its value, which must not be null."""
        return np.asarray(np.bincount(self.firsts, is_counted)[self.firsts], np.intp)

    def find(self, rows: pa.Table | pa.RecordBatch) -> NDArray[np.intp]:
        """For each of `rows`, the place of the indexed row with its value, or -1."""
        values = np.asarray(rows[self._column].cast(pa.string()), object)
        found: NDArray[np.intp] = self._places[self._index.get_indexer(values)]
        return found

    def partners(self, rows: pa.Table | pa.RecordBatch) -> pa.Table:
        """For each of `rows`, the indexed row with its value, or a row of nulls."""
        found = self.find(rows)
        return self.rows.take(pa.array(found, mask=found < 0))

    def join(self, rows: Rows) -> Rows:
        """Those of `rows` that are indexed, with the indexed row's columns laid over their own."""
        found = self.find(rows)
        ours = self.rows.take(found[found >= 0])
        theirs = rows if len(ours) == len(rows) else rows.filter(found >= 0)
        return with_columns(theirs, {n: ours[n].combine_chunks() for n in ours.column_names})


class Top:
    """The `count` rows of most merit among all that are added. Ties go to the lesser `id`."""

    def __init__(self, count: int) -> None:
        self._count, self._least = count, -np.inf
        self._parts: list[pa.Table] = []

    def admits(self, merits: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which of these could still be among the top. NaN cannot."""
        return merits >= self._least

    def add(self, rows: pa.Table | pa.RecordBatch, merits: NDArray[np.float64]) -> None:
        chosen = np.flatnonzero(self.admits(merits))
        if len(chosen) > self._count > 0:
            self._least = np.partition(merits[chosen], -self._count)[-self._count]
            chosen = chosen[self.admits(merits[chosen])]
        self._parts.append(pa.table(rows.take(chosen)).append_column("_merit", [merits[chosen]]))
        if sum(map(len, self._parts)) >= 2 * self._count > 0:
            self._parts = [self._ranked()]
            self._least = self._parts[0]["_merit"][-1].as_py()

    @classmethod
    def merge(cls, tops: Iterable["Top"], schema: pa.Schema) -> pa.Table:
        """The top of several tasks' tops, best first."""
        whole = cls(0)
        for top in tops:
            whole._count = top._count
            whole._parts += top._parts
        return whole._ranked().drop_columns("_merit") if whole._parts else schema.empty_table()

    def _ranked(self) -> pa.Table:
        order = [("_merit", "descending"), ("id", "ascending")]
        return pa.concat_tables(self._parts).sort_by(order)[: self._count]


def count_values(rows: pa.Table | pa.RecordBatch, *columns: str) -> Counter[Any]:
    """How many rows have each value of one column, or each tuple of values of several."""
    groups = pa.table(rows.select(columns)).group_by(columns, use_threads=False)
    counted = groups.aggregate([([], "count_all")]).to_pydict()
    values = [counted[name] for name in columns]
    keys = values[0] if len(columns) == 1 else zip(*values, strict=True)
    return Counter(dict(zip(keys, counted["count_all"], strict=True)))


def resized(batches: Batches, rows: int) -> Iterator[pa.RecordBatch]:
    """`batches`, joined or split into about this many `rows`, and with none empty."""
    waiting: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        if waiting and (
            sum(map(len, waiting)) + len(batch) > rows or batch.schema != waiting[0].schema
        ):
            yield pa.concat_batches(waiting) if waiting[1:] else waiting[0]
            waiting = []
        if len(batch) < rows:
            waiting.append(batch)
        else:
            step = -(-len(batch) // (len(batch) // rows))
            yield from (batch[start : start + step] for start in range(0, len(batch), step))
    if waiting:
        yield pa.concat_batches(waiting) if waiting[1:] else waiting[0]


def with_columns(rows: Rows, columns: dict[str, Any]) -> Rows:
    """`rows`, with these columns added or replaced."""
    own = dict(zip(rows.schema.names, rows.columns, strict=True))
    return type(rows).from_pydict(own | columns)


def is_among(column: pa.Array | pa.ChunkedArray, values: Iterable[Any]) -> NDArray[np.bool_]:
    return np.asarray(pc.is_in(column, pa.array(list(values), column.type)))
