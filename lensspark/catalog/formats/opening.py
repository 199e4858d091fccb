"""The choice of a reader for a file."""

import csv
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa

from lensspark.catalog.columns import Given
from lensspark.catalog.formats.fits import open_fits
from lensspark.catalog.formats.parquet import open_parquet
from lensspark.catalog.formats.table import Table
from lensspark.catalog.formats.text import open_text
from lensspark.errors import InputError
from lensspark.files import File, is_transient

_OPENERS: dict[str, Callable[[File, Given], Table]] = {
    **dict.fromkeys([".csv", ".tsv", ".csv.gz", ".tsv.gz"], open_text),
    **dict.fromkeys([".fits", ".fit", ".fits.gz", ".fit.gz", ".ldac"], open_fits),
    **dict.fromkeys([".parquet", ".pq"], open_parquet),
}
SUFFIXES = tuple(_OPENERS)
# Read when named outright, but not from a folder, where such a file is more often a README.
_OPENERS |= dict.fromkeys([".txt", ".dat", ".tab", ".txt.gz", ".dat.gz"], open_text)


def open_table(file: File, given: Given) -> Table:
    for suffix, opener in _OPENERS.items():
        if file.name.lower().endswith(suffix):
            with naming(file):
                return opener(file, given)
    raise InputError(f"{file.path} is not a known kind of table; save it as CSV, FITS or Parquet")


@contextmanager
def naming(file: File) -> Iterator[None]:
    """Turn a library's complaint about a damaged file into a message that names it."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError:
        raise InputError(f"{file.path} is not UTF-8 or UTF-16; save it as CSV UTF-8") from None
    except (OSError, EOFError, ValueError, csv.Error, zlib.error, pa.ArrowException) as error:
        if is_transient(error):
            raise
        raise InputError(
            f"{file.path} cannot be read ({error}); check that it is whole, and is what its "
            "suffix says"
        ) from None
