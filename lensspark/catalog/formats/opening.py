"""The choice of a reader for a file."""

import csv
import lzma
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from glob import has_magic

import pyarrow as pa

from lensspark.catalog.formats.archives import find_archive_reader
from lensspark.catalog.formats.fits import open_fits
from lensspark.catalog.formats.frames import with_icrs
from lensspark.catalog.formats.masks import with_masks
from lensspark.catalog.formats.parquet import open_parquet
from lensspark.catalog.formats.table import Opener, Table, open_unzipped, read_head
from lensspark.catalog.formats.text import open_text
from lensspark.catalog.formats.votable import open_votable
from lensspark.catalog.roles import Given
from lensspark.errors import InputError
from lensspark.files import File, is_transient

_PARQUET = (".parquet", ".pq")
# What a folder is searched for. There a .txt, .dat or .xml file is more often a description.
_KINDS = "csv tsv fits fit ldac ecsv vot votable tbl ipac mrt cat"
SUFFIXES = (*(f".{kind}{packing}" for kind in _KINDS.split() for packing in ("", ".gz")), *_PARQUET)
_OF_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    csv.Error,
    zlib.error,
    lzma.LZMAError,
    pa.ArrowException,
)
_START_BYTES = 4096
_NOT_READ = {
    b"PK\3\4": "a spreadsheet or a zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\x89HDF": "HDF5",
    b"\x93NUMPY": "a NumPy array",
    b"ARROW1": "a Feather file",
    b"SQLite": "a database",
    b"\x80": "a pickle",
}


def suffixes_for(sources: Sequence[str]) -> tuple[str, ...]:
    """`SUFFIXES`, and any other that a glob such as `*.dat` spells out."""
    ends = (re.search(r"(\.\w+)+$", source.lower()) for source in sources if has_magic(source))
    return (*SUFFIXES, *(end[0] for end in ends if end))


def open_table(file: File, given: Given) -> Table:
    with naming(file):
        return with_icrs(with_masks(find_opener(file)(file, given)))


def find_opener(file: File) -> Opener:
    """By the file's content. Only Parquet's suffix is trusted, which saves a request for each."""
    if file.name.lower().endswith(_PARQUET):
        return open_parquet
    with open_unzipped(file, _START_BYTES) as stream:
        start = stream.read(_START_BYTES)
    if start.startswith((b"SIMPLE  =", b"PAR1")):
        return open_parquet if start.startswith(b"PAR1") else open_fits
    if re.match(rb"(?s)\W*<.*VOTABLE", start):
        return open_votable
    for magic, kind in _NOT_READ.items():
        if start.startswith(magic):
            raise InputError(
                f"{file.path} is {kind}, which is not read as a catalogue; save it as CSV, FITS "
                "or Parquet"
            )
    return find_archive_reader(file, read_head(file)) or open_text


@contextmanager
def naming(file: File) -> Iterator[None]:
    """Turn a library's complaint about a damaged file into a message that names it."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError:
        raise InputError(f"{file.path} is not UTF-8 or UTF-16; save it as CSV UTF-8") from None
    except _OF_DAMAGE as error:
        if is_transient(error):
            raise
        raise InputError(
            f"{file.path} cannot be read ({error}); check that it is whole, or save it again"
        ) from None
