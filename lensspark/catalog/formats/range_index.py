"""A named pandas index of evenly spaced integers, which Parquet holds only as metadata."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lensspark.catalog.formats.table import Piece
from lensspark.files import File


@dataclass(frozen=True)
class IndexedRows:
    """`piece` with one more column, `name` at `place`, whose values start as `index` does."""

    piece: Piece
    name: str
    place: int
    index: range

    @property
    def file(self) -> File:
        return self.piece.file

    def read(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        stored = [place for place in columns if place != self.place] or [0]
        order = list(map([*stored, self.place].index, columns))
        left = self.index
        for batch in self.piece.read(stored):
            own, left = left[: len(batch)], left[len(batch) :]
            values = pa.array(own.start + own.step * np.arange(len(own)))
            yield batch.append_column(self.name, values).select(order)


def find_range_index(schema: pa.Schema, rows: int) -> tuple[str, range] | None:
    """Its name and values. A tool that dropped rows may have left it stale, and pandas drops it."""
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and (name := index.get("name")) and name not in schema.names:
            values = range(index["start"], index["stop"], index["step"])
            return (str(name), values) if len(values) == rows else None
    return None
