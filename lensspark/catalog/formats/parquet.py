"""Parquet files, in runs of row groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from lensspark.catalog.columns import Given
from lensspark.catalog.formats.table import PART_ROWS, Table, batch_rows
from lensspark.files import File


@dataclass(frozen=True)
class RowGroups:
    file: File
    groups: range

    def read(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        with self.file.open(read_ahead=0) as stream:
            parquet = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
            all_names = parquet.schema_arrow.names
            names = [all_names[place] for place in columns]
            rows = batch_rows(len(names))
            for batch in parquet.iter_batches(rows, self.groups, names, use_threads=False):
                yield batch.select(names)


def open_parquet(file: File, given: Given) -> Table:
    with file.open(read_ahead=0) as stream:
        parquet = pq.ParquetFile(stream)
    pieces, start, rows = [], 0, 0
    for stop in range(1, parquet.num_row_groups + 1):
        rows += parquet.metadata.row_group(stop - 1).num_rows
        if rows >= PART_ROWS or stop == parquet.num_row_groups:
            pieces.append(RowGroups(file, range(start, stop)))
            start, rows = stop, 0
    return parquet.schema_arrow, pieces
