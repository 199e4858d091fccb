"""CSV and TSV files. DuckDB finds the delimiter and splits the rows; cells arrive as text."""

import csv
import glob
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from fsspec import filesystem

from lensspark.catalog.columns import Given, count_roles, find_roles
from lensspark.catalog.formats import cells
from lensspark.catalog.formats.table import BATCH_ROWS, Table, is_gzipped, open_unzipped
from lensspark.errors import InputError
from lensspark.files import File

_HEADER_WITHIN_LINES = 2_000
_HEADER_AFTER_TITLE_LINES = 30
_OPTIONS = (
    "header = false, comment = '', quote = '\"', escape = '\"', null_padding = true, "
    "parallel = false, hive_partitioning = false, buffer_size = 4194304, compression = $compression"
)


@dataclass(frozen=True)
class TextRows:
    """The rows below the first `skip` lines."""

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
        # An empty cell is read as "", so that a null can only be a cell that its row lacks.
        source = f"read_csv($path, {_OPTIONS}, auto_detect = false, nullstr = chr(1), "
        source += "delim = $delimiter, skip = $skip, columns = $columns)"
        layout = {f"c{place}": "VARCHAR" for place in range(len(self.schema))}
        with _query(
            self.file, f"FROM {source}", delimiter=self.delimiter, skip=self.skip, columns=layout
        ) as result:
            for batch in result.to_arrow_reader(BATCH_ROWS):
                yield self._rows_with_data(batch).select(columns)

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
                f"of the header's {len(row)} cells; complete it or remove it"
            )
        return batch


def open_text(file: File, given: Given) -> Table:
    if not file.size:
        raise InputError(f"{file.path} is empty; it needs a header row and a row for each object")
    sniff = f"SELECT Delimiter FROM sniff_csv($path, {_OPTIONS}, all_varchar = true, "
    sniff += f"ignore_errors = true, strict_mode = false, sample_size = {_HEADER_WITHIN_LINES})"
    with _query(file, sniff) as result:
        [(delimiter,)] = result.fetchall()
    skip, names = _find_header(file, delimiter, given)
    rows = TextRows(file, delimiter, skip, pa.schema([(name, pa.string()) for name in names]))

    roles = find_roles(names, file.path, given)
    as_written = {roles.get(role) for role in ("id", "ra", "dec")}
    sample = next(rows.text(range(len(names))), pa.RecordBatch.from_pylist([], rows.schema))
    schema = pa.schema(
        (name, pa.string() if name in as_written else cells.type_of(text, delimiter != ","))
        for name, text in zip(names, sample.columns, strict=True)
    )
    return schema, [replace(rows, schema=schema)]


def _find_header(file: File, delimiter: str, given: Given) -> tuple[int, list[str]]:
    """The number and cells of the line that names the most roles.

    The sniffer's own choice is not used: it takes the rows above an overlong one for a title.
    """
    with open_unzipped(file) as stream:
        lines = islice(io.TextIOWrapper(stream, "utf-8-sig"), _HEADER_WITHIN_LINES)
        rows = (next(csv.reader([line.lstrip("#")], delimiter=delimiter)) for line in lines)
        best: tuple[int, int, list[str]] = (-1, 0, [])
        for number, row in enumerate(rows, start=1):
            if best[0] > 0 and number > best[1] + _HEADER_AFTER_TITLE_LINES:
                break
            if row and (count := count_roles(row, given)) > best[0]:
                best = (count, number, [name.strip() for name in row])
    return best[1:]


@contextmanager
def _query(file: File, sql: str, **parameters: Any) -> Iterator[Any]:
    import duckdb

    parameters["path"] = glob.escape(file.path)
    parameters["compression"] = "gzip" if is_gzipped(file) else "none"
    with _database(file.path.rpartition("://")[0]).cursor() as cursor:
        try:
            cursor.execute("SET enable_progress_bar = false")
            yield cursor.sql(sql, params=parameters)
        except (duckdb.Error, OSError) as error:
            # What follows the cause is advice on options that only DuckDB's own users have.
            cause = " ".join(str(error).split("Possible")[0].split())[:400]
            raise InputError(
                f"{file.path} cannot be read: {cause} Save it as UTF-8 CSV, with as many cells "
                "in each row as in the header"
            ) from None


@cache
def _database(protocol: str) -> Any:
    """One for each process, since it takes longer to start than a small file takes to read."""
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config={**offline, "threads": 1})
    if protocol:
        database.register_filesystem(filesystem(protocol))
    return database
