"""The direct read: each worker reads its share of a table's Parquet files itself."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lensspark.batches import Batches, Lookup
from lensspark.errors import Status, UnreadableFile
from lensspark.files import File, is_transient
from lensspark.imaging.arrow import IMAGE, LAYOUT, digests, unpack
from lensspark.imaging.cutouts import Cutouts
from lensspark.overlap import map_ahead
from lensspark.storage.schemas import FILE, assemble
from lensspark.storage.writing import BATCH_BYTES, is_sealed

_OPENING_COST_BYTES = 1 << 20
# Row groups on their way from a bucket. Other writers' can be a hundred times the size of ours.
_OUR_GROUPS_AHEAD, _OTHER_GROUPS_AHEAD = 8, 2


@dataclass(frozen=True)
class Span:
    """The rows of a file that lie between two fractions of its bytes."""

    file: File
    start: float = 0.0
    stop: float = 1.0


class _RowGroup(NamedTuple):
    """The rows from `start` to `stop` of one row group."""

    file: File
    footer: pq.FileMetaData
    number: int
    start: int
    stop: int


def divide(files: Sequence[File], shares: int) -> list[list[Span]]:
    """Cut `files` into shares of equal cost, without opening any. Each row is in one share."""
    ends = np.cumsum([file.size + _OPENING_COST_BYTES for file in files])
    spans: list[list[Span]] = [[] for _ in range(shares)]
    begin = 0
    for file, end in zip(files, ends.tolist(), strict=True):
        step = -(-int(ends[-1]) // shares)
        for share in range(begin // step, (end - 1) // step + 1):
            edges = (max(begin, share * step), min(end, (share + 1) * step))
            spans[share].append(Span(file, *((edge - begin) / (end - begin) for edge in edges)))
        begin = end
    return spans


def null_status_is_ok(stored: Collection[str]) -> bool:
    """Rows made by hand need no status. But a catalogue's own column of that name is left alone."""
    return "image" in stored or "status" not in stored


def read_spans(
    spans: Sequence[Span], schema: pa.Schema, wanted: Lookup | None = None
) -> Iterator[pa.RecordBatch]:
    """The rows of `spans` in `schema`. A column that a file lacks is null, and `FILE` is its path.

    Where `image` and `digest` are both asked for, each digest is true to the pixels as read.
    Row groups with none of the ids in `wanted` are passed over.

    Raises:
        UnreadableFile: For a file that is gone, truncated or corrupt.
    """
    read = partial(_read_group, schema=schema, wanted=wanted)
    if all(span.file.is_local for span in spans):
        return chain.from_iterable(map(read, chain.from_iterable(map(_row_groups, spans))))
    ahead = _OUR_GROUPS_AHEAD if all(is_sealed(s.file) for s in spans) else _OTHER_GROUPS_AHEAD
    groups = chain.from_iterable(map_ahead(_row_groups, spans, ahead))
    return chain.from_iterable(map_ahead(lambda group: list(read(group)), groups, ahead))


def read_footer(file: File) -> pq.FileMetaData:
    with _blaming(file), file.open_ranges() as stream:
        return pq.read_metadata(stream)


@contextmanager
def _blaming(file: File) -> Iterator[None]:
    """Other failures reach Spark, which tries the task again."""
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        if is_transient(error):
            raise
        raise UnreadableFile(file.path, str(error)) from None


def _row_groups(span: Span) -> list[_RowGroup]:
    footer = read_footer(span.file)
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    sizes = np.array([group.total_byte_size + 1 for group in groups])
    ends, found = np.cumsum(sizes), []
    for number, group in enumerate(groups):
        parts = (np.array([span.start, span.stop]) * ends[-1] - ends[number]) / sizes[number] + 1
        start, stop = (round(part * group.num_rows) for part in parts.clip(0, 1).tolist())
        found += [_RowGroup(span.file, footer, number, start, stop)] if start < stop else []
    return found


def _read_group(group: _RowGroup, schema: pa.Schema, wanted: Lookup | None) -> Batches:
    file, footer, number, start, stop = group
    stored, described = set(footer.schema.to_arrow_schema().names), footer.row_group(number)
    columns = [path for field in schema if field.name in stored for path in _paths(field)]
    has_arrays = any(pa.types.is_nested(field.type) and field.type != LAYOUT for field in schema)
    has_digests = "digest" in schema.names and pa.field("image", IMAGE) in schema
    needs_status = pa.field("status", pa.string()) in schema and null_status_is_ok(stored)
    batches = round(described.total_byte_size / BATCH_BYTES) if has_arrays else 1
    size = min(described.num_rows // max(batches, 1) + 1, 1 << 20)
    # Opened for each row group, or the mapped pages of a whole file would count as our memory.
    with _blaming(file), file.open_ranges() as stream:
        parquet = pq.ParquetFile(stream, metadata=footer, pre_buffer=not file.is_local)
        if wanted and wanted.find(parquet.read_row_group(number, ["id"], False)).max() < 0:
            return
        whole = parquet.iter_batches(size, [number], columns, use_threads=False)
        for batch in _between(whole, start, stop):
            rows = assemble(schema, batch, {FILE.name: file.path} if FILE in schema else None)
            if needs_status and rows["status"].null_count:
                rows = assemble(schema, rows, {"status": rows["status"].fill_null(Status.OK.value)})
            yield _with_true_digests(rows, file) if has_digests else rows


def _between(batches: Batches, start: int, stop: int) -> Batches:
    for batch in batches:
        if start < len(batch):
            yield batch[max(start, 0) : stop]
        start, stop = start - len(batch), stop - len(batch)
        if stop <= 0:
            return


def _paths(field: pa.Field) -> list[str]:
    """An `image` asked for as its `LAYOUT` is read without its pixels."""
    return (
        [f"{field.name}.{name}" for name in LAYOUT.names] if field.type == LAYOUT else [field.name]
    )


def _with_true_digests(batch: pa.RecordBatch, file: File) -> pa.RecordBatch:
    stored = batch["digest"].fill_null(0).to_numpy()
    true = stored.copy()
    for rows, cutouts in unpack(batch["image"]):
        if isinstance(cutouts, Cutouts):
            true[rows] = digests(cutouts)
    if np.array_equal(true, stored):
        return batch
    if is_sealed(file):
        raise UnreadableFile(file.path, "its pixels no longer match their digests")
    return assemble(batch.schema, batch, {"digest": pa.array(true, mask=true == 0)})
