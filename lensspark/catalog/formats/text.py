"""CSV and TSV files. DuckDB finds the delimiter and splits the rows; cells arrive as text."""

import csv
import glob
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from fsspec import filesystem

from lensspark.catalog.columns import Given, count_roles, find_roles
from lensspark.catalog.formats import cells
from lensspark.catalog.formats.table import Table, batch_rows, is_gzipped, open_unzipped
from lensspark.catalog.values import NUMBER
from lensspark.errors import InputError
from lensspark.files import File

_HEADER_WITHIN_LINES = 2_000
# No comment character: DuckDB would drop, unreported, a row whose id starts with one.
_DIALECT = """comment = '', quote = '"', escape = '"', buffer_size = 4194304"""
_SNIFF = f"SELECT Delimiter FROM sniff_csv($path, {_DIALECT}, all_varchar = true)"
# An empty cell is read as "", so that a null can only be a cell that its row lacks.
_READ = f"""FROM read_csv($path, {_DIALECT}, delim = $delimiter, compression = $compression,
    skip = $skip, header = false, auto_detect = false, columns = $columns,
    null_padding = true, nullstr = chr(1), parallel = false, hive_partitioning = false)"""


@dataclass(frozen=True)
class TextRows:
    """The rows below the header, which has `skip` lines above it."""

    file: File
    delimiter: str
    skip: int
    schema: pa.Schema

    def read(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([self.schema.field(place) for place in columns])
        for batch in self.text(columns):
            arrays = [
                cells.parse(text, field, self.file.path)
                for text, field in zip(batch.columns, schema, strict=True)
            ]
            yield pa.RecordBatch.from_arrays(arrays, schema.names)

    def text(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        parameters = {
            "path": glob.escape(self.file.path),
            "compression": "gzip" if is_gzipped(self.file) else "none",
            "delimiter": self.delimiter,
            "skip": self.skip,
            "columns": {f"c{place}": "VARCHAR" for place in range(len(self.schema))},
        }
        with _cursor(self.file) as cursor:
            rows = cursor.sql(_READ, params=parameters)
            batches = iter(rows.to_arrow_reader(batch_rows(len(self.schema))))
            for batch in chain([self._below_header(next(batches, None))], batches):
                yield self._rows_with_data(batch).select(columns)

    def _below_header(self, first: pa.RecordBatch | None) -> pa.RecordBatch:
        """DuckDB skips rows, not lines, so a title of several quoted lines would cost it data."""
        if not first or not str(first.columns[-1][0]).strip().endswith(self.schema.names[-1]):
            raise InputError(f"{self.file.path}: remove the quoted text above the header")
        return first[1:]

    def _rows_with_data(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        first = pc.utf8_trim_whitespace(batch[0])
        is_short = pc.is_null(batch.columns[-1])
        if not pc.any(pc.or_(is_short, pc.equal(first, ""))).as_py():
            return batch
        blanks = (pc.equal(pc.utf8_trim_whitespace(c.fill_null("")), "") for c in batch.columns)
        is_comment = pc.and_(is_short, pc.starts_with(first, "#"))
        batch = batch.filter(pc.invert(pc.or_(reduce(pc.and_, blanks), is_comment)))
        for row in batch.filter(pc.is_null(batch.columns[-1]))[:1].to_pylist():
            found = [cell for cell in row.values() if cell is not None]
            raise InputError(
                f"{self.file.path}: the row {self.delimiter.join(found)[:200]!r} has {len(found)} "
                f"of the header's {len(row)} cells; complete it, close its quotes or remove it"
            )
        return batch


def open_text(file: File, given: Given) -> Table:
    above, header = _find_header(file, given)
    delimiter = _find_delimiter(header, file)
    names = [name.strip() for name in next(csv.reader([header], delimiter=delimiter))]
    rows = TextRows(file, delimiter, above, pa.schema([(name, pa.string()) for name in names]))

    roles = find_roles(names, file.path, given)
    as_written = {roles.get(role) for role in ("id", "ra", "dec")}
    sample = next(rows.text(range(len(names))))
    schema = pa.schema(
        (name, pa.string() if name in as_written else cells.type_of(text, delimiter != ","))
        for name, text in zip(names, sample.columns, strict=True)
    )
    return schema, [replace(rows, schema=schema)]


def _find_header(file: File, given: Given) -> tuple[int, str]:
    """The line that names the most roles, and the number of lines above it.

    The sniffer's own choice is not used: it takes the rows above an overlong one for a title.
    """
    most, above, header = -1, 0, ""
    with open_unzipped(file) as stream, io.TextIOWrapper(stream, "utf-8-sig") as lines:
        for number, line in enumerate(islice(lines, _HEADER_WITHIN_LINES)):
            words = [word.strip() for word in re.split(r"[,;|\t]", line)]
            if most > 0 and line[0] != "#" and any(re.match(NUMBER, word) for word in words):
                break  # The data have begun.
            if line.strip() and (count := count_roles(words, given)) > most:
                most, above, header = count, number, line.lstrip("#")
    if not header:
        raise InputError(f"{file.path} is empty; it needs a header row and a row for each object")
    return above, header


def _find_delimiter(header: str, file: File) -> str:
    """Sniffed from the header alone, so that decimal commas or a faulty row cannot mislead."""
    with TemporaryDirectory() as folder, _cursor(file) as cursor:
        sample = Path(folder, "header.csv")
        sample.write_text(header, "utf-8")
        [(delimiter,)] = cursor.sql(_SNIFF, params={"path": str(sample)}).fetchall()
    return str(delimiter)


@contextmanager
def _cursor(file: File) -> Iterator[Any]:
    import duckdb

    with _database(file.path.rpartition("://")[0]).cursor() as cursor:
        try:
            cursor.execute("SET enable_progress_bar = false")
            yield cursor
        except (duckdb.Error, OSError) as error:
            # What follows the cause is advice on options that only DuckDB's own users have.
            cause = " ".join(str(error).split("Possible")[0].split())[:400]
            raise InputError(
                f"{file.path} cannot be read: {cause} Save it as UTF-8 CSV, with one kind of line "
                "end, every quote closed, and as many cells in each row as in the header"
            ) from None


@cache
def _database(protocol: str) -> Any:
    """One for each process, since it takes longer to start than a small file takes to read."""
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    # Without a limit, DuckDB keeps every block of the file that it has read.
    modest: dict[str, Any] = {"threads": 1, "memory_limit": "100MB", "temp_directory": ""}
    database = duckdb.connect(config={**offline, **modest})
    if protocol:
        database.register_filesystem(filesystem(protocol))
    return database
