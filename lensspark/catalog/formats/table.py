"""What the readers of all formats share."""

import bz2
import gzip
import io
import json
import lzma
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any, Protocol

import pyarrow as pa

from lensspark.catalog.roles import Given
from lensspark.errors import InputError
from lensspark.files import STREAMING_BYTES, File

PART_ROWS = 250_000
BATCH_ROWS = 65_536
HEAD_BYTES = 2**16
_BATCH_CELLS = 2_000_000
_HEAD_LINES = 5_000
_MAX_LINE = 2_000_000
_UNZIP: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zX": lzma.open,
}


class Piece(Protocol):
    """Rows of one file that one task reads. It is small and can be pickled."""

    @property
    def file(self) -> File: ...

    def read(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        """The columns at these places, under the file's own names."""


Table = tuple[pa.Schema, Sequence[Piece]]
Opener = Callable[[File, Given], Table]


def batch_rows(columns: int) -> int:
    """Fewer rows of a wide table, so that a batch takes tens of megabytes."""
    return min(BATCH_ROWS, _BATCH_CELLS // columns)


@contextmanager
def open_unzipped(file: File, read_ahead: int = STREAMING_BYTES) -> Iterator[IO[bytes]]:
    with file.open(read_ahead) as stream:
        start = stream.read(4)
        stream.seek(0)
        unzip = next((unzip for magic, unzip in _UNZIP.items() if start.startswith(magic)), None)
        yield unzip(stream) if unzip else stream


@contextmanager
def open_lines(file: File, read_ahead: int = STREAMING_BYTES) -> Iterator[IO[str]]:
    with open_unzipped(file, read_ahead) as stream:
        encoding = json.detect_encoding(stream.read(4))  # UTF-8, -16 or -32, with or without a BOM
        stream.seek(0)
        with io.TextIOWrapper(stream, encoding, newline="") as text:
            yield text


def read_head(file: File) -> list[str]:
    """The first lines of a text file, among which its header must be."""
    head: list[str] = []
    size = 0
    with open_lines(file, HEAD_BYTES) as text:
        while len(head) < _HEAD_LINES and size < _MAX_LINE and (line := text.readline(_MAX_LINE)):
            if len(line) == _MAX_LINE:
                raise InputError(
                    f"{file.path}: line {len(head) + 1} is longer than the limit of {_MAX_LINE:,} "
                    "characters; check that it is a table with a row on each line"
                )
            head.append(line.rstrip("\r\n"))
            size += len(line)
    return head
