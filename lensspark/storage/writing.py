"""The direct write: each worker writes Parquet files, which the driver then commits."""

import uuid
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from lensspark import stores
from lensspark.files import File

FILE_PREFIX = "lensspark-"
# Large enough to spread Python's cost for each batch, small enough to stay in the shared cache.
BATCH_BYTES = 16 << 20

_ROW_GROUP_BYTES = BATCH_BYTES * 3 // 4
# Changing a row rewrites its file, so a file is a small share of its table, within these limits.
# Two of the largest fit in one of Spark's partitions.
_SMALLEST_FILE_BYTES, _LARGEST_FILE_BYTES = 1 << 20, 56 << 20
_REPETITIVE = ["status", "model", "rotations", "precision", "format_version", "file"]
_REPETITIVE += ["source", "source_version", "source_link", "image.dtype", "image.pixel_scale"]
_REPETITIVE += [f"image.{name}.list.element" for name in ("bands", "shape", "zero_point")]


@dataclass(frozen=True)
class Written:
    file: File
    rows: int


def is_sealed(file: File) -> bool:
    """Whether lensspark wrote this file, so that its digests were true and its ids distinct."""
    return file.name.startswith(FILE_PREFIX)


def new_prefix(folder: str) -> str:
    """How the paths of some new files in `folder` start, and those of no other files."""
    return f"{folder}/{FILE_PREFIX}{uuid.uuid4().hex[:16]}"


def write_files(
    batches: Iterable[pa.RecordBatch], prefix: str, schema: pa.Schema, table_bytes: int = 0
) -> list[Written]:
    """Write `batches` to files whose paths start with `prefix`, for a table of `table_bytes`."""
    # Rows with no pixels get files of their own, so that replacing them later moves no pixels.
    has_pixels = "image" in schema.names
    usable = _Writer(prefix, schema, table_bytes // 32 if has_pixels else _LARGEST_FILE_BYTES)
    unusable = _Writer(prefix, schema, _LARGEST_FILE_BYTES)
    for batch in batches:
        if has_pixels and batch["image"].null_count:
            unusable.write(batch.filter(batch["image"].is_null()))
            batch = batch.filter(batch["image"].is_valid())
        usable.write(batch)
    return usable.finish() + unusable.finish()


class _Writer:
    """Gathers batches into row groups, and row groups into files that grow from `file_bytes`."""

    def __init__(self, prefix: str, schema: pa.Schema, file_bytes: int) -> None:
        self._prefix, self._schema = prefix, schema
        self._limit = min(max(file_bytes, _SMALLEST_FILE_BYTES), _LARGEST_FILE_BYTES)
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_bytes = self._file_bytes = self._file_rows = 0
        self._opened = ExitStack()
        self._written: list[Written] = []

    def write(self, batch: pa.RecordBatch) -> None:
        row_bytes = -(-batch.nbytes // max(len(batch), 1))
        while len(batch):
            room = max(1, -(-(self._limit - self._file_bytes) // row_bytes))
            if self._waiting_bytes + len(part := batch[:room]) * row_bytes > BATCH_BYTES:
                self._flush()
            self._waiting.append(part)
            self._waiting_bytes += len(part) * row_bytes
            self._file_bytes += len(part) * row_bytes
            batch = batch[len(part) :]
            if self._file_bytes >= self._limit:
                self.finish()
                self._limit = min(self._limit * 3 // 2, _LARGEST_FILE_BYTES)
            elif self._waiting_bytes >= _ROW_GROUP_BYTES:
                self._flush()

    def finish(self) -> list[Written]:
        self._flush()
        if self._file_rows:
            self._parquet.close()
            self._written.append(Written(File(self._path, self._sink.tell(), ""), self._file_rows))
            self._opened.close()
            self._file_bytes = self._file_rows = 0
        return self._written

    def _flush(self) -> None:
        if self._waiting:
            if not self._file_rows:
                self._open()
            self._parquet.write_table(pa.Table.from_batches(self._waiting, self._schema))
            self._file_rows += sum(map(len, self._waiting))
            self._waiting, self._waiting_bytes = [], 0

    def _open(self) -> None:
        self._path = f"{self._prefix}{uuid.uuid4().hex[:16]}.parquet"
        filesystem, path = stores.filesystem(self._path)
        opener = filesystem.open if stores.is_in_bucket(self._path) else pa.OSFile
        self._sink = self._opened.enter_context(opener(path, "wb"))
        flat = [field.name for field in self._schema if not pa.types.is_nested(field.type)]
        self._parquet = pq.ParquetWriter(
            self._sink,
            self._schema,
            # Sky noise does not compress, and trying costs more than scoring.
            compression=dict.fromkeys(flat, "snappy"),
            use_dictionary=_REPETITIVE,
            write_statistics=flat,
            # One page for each row group's pixels: pyarrow recopies a batch for every page in it.
            data_page_size=4 * BATCH_BYTES,
            store_schema=False,
        )
