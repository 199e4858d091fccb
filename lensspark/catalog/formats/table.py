"""What the readers of all formats share."""

import gzip
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Protocol, cast

import pyarrow as pa

from lensspark.files import File

PART_ROWS = 250_000
BATCH_ROWS = 65_536
_BATCH_CELLS = 2_000_000


class Piece(Protocol):
    """Rows of one file that one task reads. It is small and can be pickled."""

    @property
    def file(self) -> File: ...

    def read(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        """The columns at these places, under the file's own names."""


Table = tuple[pa.Schema, Sequence[Piece]]


def batch_rows(columns: int) -> int:
    """Fewer rows of a wide table, so that a batch takes tens of megabytes."""
    return min(BATCH_ROWS, _BATCH_CELLS // columns)


@contextmanager
def open_unzipped(file: File) -> Iterator[IO[bytes]]:
    with file.open() as stream:
        yield cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if file.is_gzipped else stream
