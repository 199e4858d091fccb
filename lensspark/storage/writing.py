"""The direct write: each worker writes Parquet files, which the driver then commits."""

import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lensspark.files import File
from lensspark.storage.tally import Tally

FILE_PREFIX = "lensspark-"
# Large enough to spread Python's cost for each batch, small enough to stay in the shared cache.
BATCH_BYTES = 16 << 20

_ROW_GROUP_BYTES = BATCH_BYTES * 3 // 4
_FILE_BYTES = 512 << 20
_PROGRESS_SECONDS = 0.25
_REPETITIVE = ["status", "model", "source", "source_version", "rotations", "format_version", "file"]
_REPETITIVE += ["image.dtype", "image.pixel_scale"]
_REPETITIVE += [f"image.{name}.list.element" for name in ("bands", "shape", "zero_point")]


@dataclass(frozen=True)
class Written:
    path: Path
    rows: int
    is_usable: bool


def is_sealed(file: File) -> bool:
    """Whether lensspark wrote this file, so that its digests were true to its pixels."""
    return file.name.startswith(FILE_PREFIX)


def write_files(
    batches: Iterable[pa.RecordBatch], folder: Path, schema: pa.Schema
) -> tuple[list[Written], Tally]:
    """Write `batches` to new files in `folder`, leaving a running count for `rows_written`."""
    # Unusable rows get files of their own, so that replacing them later moves no pixels.
    usable, unusable = _Writer(folder, schema, True), _Writer(folder, schema, False)
    progress, reported = folder / f"{uuid.uuid4().hex}.rows", time.monotonic()
    tally = Tally()
    for batch in batches:
        is_ok = tally.count(batch)
        if is_ok.true_count == len(batch):
            usable.write(batch)
        else:
            usable.write(batch.filter(is_ok))
            unusable.write(batch.filter(pc.invert(is_ok)))
        if time.monotonic() - reported > _PROGRESS_SECONDS:
            progress.write_text(str(tally.total))
            reported = time.monotonic()
    return usable.finish() + unusable.finish(), tally


def rows_written(folder: Path) -> int:
    """About how many rows the workers have written to `folder` so far."""
    return sum(int(count.read_text() or 0) for count in folder.glob("*.rows"))


class _Writer:
    """Gathers batches into row groups, and row groups into files, of bounded size."""

    def __init__(self, folder: Path, schema: pa.Schema, is_usable: bool) -> None:
        self._folder, self._schema, self._is_usable = folder, schema, is_usable
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_bytes = self._file_bytes = self._file_rows = 0
        self._file: pq.ParquetWriter | None = None
        self._written: list[Written] = []

    def write(self, batch: pa.RecordBatch) -> None:
        if len(batch):
            self._waiting.append(batch)
            self._waiting_bytes += batch.nbytes
        if self._waiting_bytes >= _ROW_GROUP_BYTES:
            self._flush()
        if self._file_bytes >= _FILE_BYTES:
            self.finish()

    def finish(self) -> list[Written]:
        self._flush()
        if self._file:
            self._file.close()
            self._written.append(Written(Path(self._file.where), self._file_rows, self._is_usable))
            self._file, self._file_bytes, self._file_rows = None, 0, 0
        return self._written

    def _flush(self) -> None:
        if self._waiting:
            self._file = self._file or self._open()
            self._file.write_table(pa.Table.from_batches(self._waiting, self._schema))
            self._file_rows += sum(map(len, self._waiting))
            self._file_bytes += self._waiting_bytes
            self._waiting, self._waiting_bytes = [], 0

    def _open(self) -> pq.ParquetWriter:
        flat = [field.name for field in self._schema if not pa.types.is_nested(field.type)]
        return pq.ParquetWriter(
            str(self._folder / f"{FILE_PREFIX}{uuid.uuid4().hex}.parquet"),
            self._schema,
            # Sky noise does not compress, and trying costs more than scoring.
            compression=dict.fromkeys(flat, "snappy"),
            use_dictionary=_REPETITIVE,
            write_statistics=flat,
            # One page for each row group's pixels: pyarrow recopies a batch for every page in it.
            data_page_size=4 * BATCH_BYTES,
            store_schema=False,
        )
