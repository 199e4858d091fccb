"""CSV and TSV files. Python decodes them, and DuckDB finds the delimiter and splits the rows."""

import csv
import io
import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from lensspark.catalog.formats import cells
from lensspark.catalog.formats.table import Table, batch_rows, open_unzipped
from lensspark.catalog.roles import Given, count_roles, find_roles
from lensspark.catalog.values import NUMBER, trimmed
from lensspark.errors import InputError
from lensspark.files import File, is_transient

_DELIMITERS = ",;|\t"
_HEADER_WITHIN_LINES = 2_000
_MAX_LINE = 2_000_000  # DuckDB's own limit
_MAX_COLUMNS = 2_000
# A last row of our own. DuckDB drops, unreported, all that follows a quote that is never closed.
_END = "\x03"
# No comment character: DuckDB would drop, unreported, a row whose id starts with one.
_DIALECT = """comment = '', quote = '"', escape = '"', buffer_size = 4194304"""
_SNIFF = f"SELECT Delimiter FROM sniff_csv($path, {_DIALECT}, all_varchar = true)"
# An empty cell is read as "", so that a null can only be a cell that its row lacks.
_READ = f"""FROM read_csv($path, {_DIALECT}, delim = $delimiter, skip = $skip, columns = $columns,
    header = false, auto_detect = false, null_padding = true, nullstr = chr(1), parallel = false)"""


@dataclass(frozen=True)
class TextRows:
    """The rows below the first `skip` lines, of which the header is the last."""

    file: File
    delimiter: str
    skip: int
    schema: pa.Schema

    def read(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        fields = [self.schema.field(place) for place in columns]
        for batch in self.text():
            arrays = [
                cells.parse(batch[place], field, self.file.path)
                for place, field in zip(columns, fields, strict=True)
            ]
            yield pa.RecordBatch.from_arrays(arrays, [field.name for field in fields])

    def text(self, lines: int | None = None) -> Iterator[pa.RecordBatch]:
        """The cells as written, from all the lines or only the first."""
        columns = {f"c{place}": "VARCHAR" for place in range(len(self.schema))}
        parameters = {"delimiter": self.delimiter, "skip": self.skip, "columns": columns}
        with _scratch(self.file) as (cursor, path):
            self._copy_as_plain_text(path, lines)
            rows = cursor.sql(_READ, params={"path": str(path), **parameters})
            is_whole = False
            for batch in rows.to_arrow_reader(batch_rows(len(columns))):
                is_whole = batch[0][-1].as_py() == _END
                yield self._rows_with_data(batch[:-1] if is_whole else batch)
        if not is_whole:
            raise InputError(f"{self.file.path} has a quote that is never closed; close it")

    def _copy_as_plain_text(self, path: Path, lines: int | None) -> None:
        """DuckDB takes one kind of line end, and would look for quotes in a title."""
        with _open_text(self.file) as text, path.open("w", encoding="utf-8") as copy:
            copy.writelines("#\n" for _ in islice(text, self.skip))
            if lines is None:
                shutil.copyfileobj(text, copy, 1 << 20)
            else:
                copy.writelines(islice(text, lines))
            copy.write(f"\n{_END}\n")

    def _rows_with_data(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        first = trimmed(batch[0])
        is_short = pc.is_null(batch.columns[-1])
        if not (is_short.true_count or first.null_count):
            return batch
        is_blank = reduce(pc.and_, (trimmed(column).is_null() for column in batch.columns))
        is_comment = pc.and_(is_short, pc.starts_with(first, "#").fill_null(False))
        batch = batch.filter(pc.invert(pc.or_(is_blank, is_comment)))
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
    as_text = pa.schema([(name, pa.string()) for name in names])
    rows = TextRows(file, delimiter, above + 1, as_text)

    # Twice the lines, so that the first batch ends before any cell that the cut divides.
    sample = next(rows.text(2 * batch_rows(len(names))))
    roles = find_roles(names, file.path, given)
    as_written = {roles.get(role) for role in ("id", "ra", "dec")}
    typed = cells.fields_of(names, sample.columns, delimiter)
    schema = pa.schema(f.with_type(pa.string()) if f.name in as_written else f for f in typed)
    return schema, [replace(rows, schema=schema)]


@contextmanager
def _open_text(file: File) -> Iterator[IO[str]]:
    with open_unzipped(file) as stream:
        encoding = json.detect_encoding(stream.read(4))  # UTF-8, -16 or -32, with or without a BOM
        stream.seek(0)
        with io.TextIOWrapper(stream, encoding) as text:
            yield text


def _find_header(file: File, given: Given) -> tuple[int, str]:
    """The line that names the most roles, and the number of lines above it.

    The sniffer's own choice is not used: it takes the rows above an overlong one for a title.
    """
    most, above, header = -1, 0, ""
    with _open_text(file) as text:
        for number in range(_HEADER_WITHIN_LINES):
            if len(line := text.readline(_MAX_LINE)) == _MAX_LINE:
                raise InputError(
                    f"{file.path}: line {number + 1} is longer than the limit of {_MAX_LINE:,} "
                    "characters; check that it is a table with a row on each line"
                )
            words = [word.strip() for word in re.split(f"[{_DELIMITERS}]", line)[:_MAX_COLUMNS]]
            has_numbers = line[:1] != "#" and any(re.match(NUMBER, word) for word in words)
            if not line or (most > 0 and has_numbers):
                break
            if line.strip() and (count := count_roles(words, given)) > most:
                most, above, header = count, number, line.lstrip("#")
    if not header:
        raise InputError(f"{file.path} is empty; it needs a header row and a row for each object")
    if max(map(header.count, _DELIMITERS)) >= _MAX_COLUMNS:
        raise InputError(
            f"{file.path} has over {_MAX_COLUMNS:,} columns, the limit for text; drop some, or "
            "save it as Parquet"
        )
    return above, header


def _find_delimiter(header: str, file: File) -> str:
    """Sniffed from the header alone, so that decimal commas or a faulty row cannot mislead."""
    with _scratch(file) as (cursor, path):
        path.write_text(header, "utf-8")
        [(delimiter,)] = cursor.sql(_SNIFF, params={"path": str(path)}).fetchall()
    return str(delimiter)


@contextmanager
def _scratch(file: File) -> Iterator[tuple[Any, Path]]:
    """A DuckDB cursor, and a temporary path for it to read. Its errors are given as `file`'s."""
    import duckdb

    with TemporaryDirectory(prefix="lensspark-") as folder, _database().cursor() as cursor:
        try:
            cursor.execute("SET enable_progress_bar = false")
            yield cursor, Path(folder, "rows.csv")
        except (duckdb.Error, OSError) as error:
            if is_transient(error):
                raise
            # What follows the cause is advice on options that only DuckDB's own users have.
            lines = str(error).split("Possible")[0].splitlines()
            cause = " ".join(line[:120] for line in lines if line)[:400]
            raise InputError(
                f"{file.path} cannot be read: {cause} Save it as CSV, with every quote closed, "
                "no row over 2 MB, and as many cells in each row as in the header"
            ) from None


@cache
def _database() -> Any:
    """One for each process, since it takes longer to start than a small file takes to read."""
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    # Without a limit, DuckDB keeps every block of the file that it has read.
    modest: dict[str, Any] = {"threads": 1, "memory_limit": "200MB", "temp_directory": ""}
    return duckdb.connect(config={**offline, **modest})
