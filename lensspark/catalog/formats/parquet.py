"""Parquet files, in runs of row groups."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lensspark.catalog.columns import RANGE_INDEX
from lensspark.catalog.cuts import Test
from lensspark.catalog.formats.range_index import IndexedRows, find_range_index
from lensspark.catalog.formats.table import BATCH_ROWS, PART_ROWS, Table, batch_rows
from lensspark.catalog.formats.units import with_unit, with_units
from lensspark.catalog.roles import Given
from lensspark.errors import InputError
from lensspark.files import File

_BLOCK_COLUMNS, _LONGER_RUNS = 8, 16


@dataclass(frozen=True)
class RowGroups:
    """One of `shares` equal runs of a file's row groups, which can be named without its footer.

    Attributes:
        names: The columns that the file is known or expected to have.
        units: Those that the file's metadata gives, and its fields do not.
    """

    file: File
    names: Sequence[str]
    units: Mapping[str, str]
    share: int = 0
    shares: int = 1

    def divided(self, shares: int) -> list[Self]:
        return [replace(self, share=share, shares=shares) for share in range(shares)]

    def groups(self, count: int) -> range:
        """Its own among the file's `count` row groups."""
        return range(*(count * n // self.shares for n in (self.share, self.share + 1)))

    def read(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        with self._open() as (parquet, groups):
            yield from self._batches(parquet, groups, columns, batch_rows(len(columns)))

    def read_where(
        self, columns: Sequence[int], tested: Sequence[int], passes: Test
    ) -> Iterator[pa.RecordBatch]:
        """As `read`, for the rows whose `tested` columns, which are among `columns`, pass.

        The others are decoded only up to a row group's last such row. That is done a few columns
        at a time, in long runs that are thinned at once: three times as fast as whole short rows.
        """
        others = sorted(set(columns).difference(tested))
        blocks = [others[at : at + _BLOCK_COLUMNS] for at in range(0, len(others), _BLOCK_COLUMNS)]
        order = np.argsort([*tested, *others]).tolist()
        size = min(BATCH_ROWS, _LONGER_RUNS * batch_rows(len(columns)))
        with self._open() as (parquet, groups):
            for group in groups:
                unread = [self._batches(parquet, [group], block, size) for block in blocks]
                behind = 0
                for first in self._batches(parquet, [group], tested, size):
                    if not len(kept := pa.array(np.flatnonzero(passes(first)))):
                        behind += 1
                        continue
                    rest = (next(islice(block, behind, None)) for block in unread)
                    parts = [each.take(kept) for each in chain([first], rest)]
                    yield _side_by_side(parts).select(order)
                    behind = 0

    @contextmanager
    def _open(self) -> Iterator[tuple[pq.ParquetFile, range]]:
        with self.file.open(read_ahead=0) as stream:
            parquet = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
            yield parquet, self.groups(parquet.num_row_groups)

    def _batches(
        self, parquet: pq.ParquetFile, groups: Sequence[int], columns: Sequence[int], size: int
    ) -> Iterator[pa.RecordBatch]:
        names = [self.names[place] for place in columns]
        for batch in parquet.iter_batches(size, groups, names, use_threads=False):
            found = batch.schema.names
            if missing := set(names).difference(found):
                raise InputError(
                    f"{self.file.path} lacks the column {min(missing)!r}, which its catalogue's "
                    "first file has; fetch the catalogue again, from one release"
                )
            rows = batch if found == names else batch.select(names)
            if self.units:
                fields = (with_unit(field, self.units.get(field.name)) for field in rows.schema)
                rows = pa.record_batch(rows.columns, schema=pa.schema(fields))
            yield rows


def open_parquet(file: File, given: Given) -> Table:
    schema, whole, footer = read_footer(file)
    count = footer.num_row_groups
    pieces = whole.divided(min(count, -(-footer.num_rows // PART_ROWS)))
    if not (found := find_range_index(schema, footer.num_rows)):
        return schema, pieces
    name, index = found
    starts = np.cumsum([0, *(footer.row_group(group).num_rows for group in range(count))])
    indexed = [
        IndexedRows(piece, name, len(schema), index[starts[piece.groups(count).start] :])
        for piece in pieces
    ]
    return schema.append(pa.field(name, pa.int64(), metadata={RANGE_INDEX: ""})), indexed


def read_footer(file: File) -> tuple[pa.Schema, RowGroups, pq.FileMetaData]:
    """The file's columns with their units, all its rows as one piece, and the footer itself."""
    with file.open(read_ahead=0) as stream:
        parquet = pq.ParquetFile(stream)
    bare = parquet.schema_arrow
    schema = with_units(bare)
    units = {
        field.name: field.metadata[b"unit"].decode()
        for field, own in zip(schema, bare, strict=True)
        if field.metadata != own.metadata
    }
    return schema, RowGroups(file, schema.names, units), parquet.metadata


def _side_by_side(parts: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    schema = pa.schema([field for part in parts for field in part.schema])
    return pa.record_batch([column for part in parts for column in part.columns], schema=schema)
