"""A grade file's cells, exactly as written, each row with its line.

The catalogue readers would not do: they know no line numbers, and would turn the note "007" into 7
and the note "none" into a blank.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Self, TypeVar

import pyarrow as pa

from lensspark.catalog.formats.cells import rearm
from lensspark.catalog.formats.table import open_unzipped
from lensspark.catalog.roles import Given, count_roles
from lensspark.errors import InputError
from lensspark.files import File, is_transient

T = TypeVar("T")

# Beside a catalogue's id and position, and in order of preference.
_SPELLINGS = {
    "grade": "grade expertgrade classification vote expertscore",
    "label": "label islens lens truth",
    "grader": "grader gradername username user inspector reviewer rater annotator",
    "note": "note notes comment comments remarks",
    "graded_at": "gradedat createdat",
    **{name: name for name in ("chosen", "ticket", "frozen", "annotations")},
    "subject_data": "subjectdata",
    "workflow": "workflowid",
}
_HEADER_WITHIN_LINES = 100
_FAULTS_NAMED = 10


@dataclass
class Sheet:
    """Rows of one file or table.

    Attributes:
        lines: Where each row starts, counted from 1 in `unit`s.
        faults: What is wrong so far, by line.
    """

    origin: str
    rows: pa.Table
    lines: Sequence[int]
    unit: str = "line"
    faults: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of_table(cls, rows: pa.Table, origin: str) -> Self:
        return cls(origin, rows, range(1, len(rows) + 1), "row")

    def column(self, role: str) -> str | None:
        return find_column(self.rows.column_names, role)

    def cells(self, column: str | None) -> list[str]:
        """A column as text, with "" for a blank. None is a column of blanks."""
        if column is None:
            return [""] * len(self.lines)
        if self.rows.column_names.count(column) > 1:
            raise InputError(f"{self.origin}: two columns are named {column!r}; keep one")
        cells: list[str] = self.rows[column].cast(pa.string()).fill_null("").to_pylist()
        return cells

    def parse(self, read: Callable[..., T], *columns: Sequence[object]) -> list[T | None]:
        """`read` of each row's cells. Where it raises InputError, None, and the fault is kept."""
        parsed: list[T | None] = []
        for line, *cells in zip(self.lines, *columns, strict=True):
            try:
                parsed.append(read(*cells))
            except InputError as fault:
                parsed.append(None)
                self.faults.setdefault(line, str(fault))
        return parsed

    def refuse_faults(self) -> None:
        if self.faults:
            faults = sorted(self.faults.items())
            named = [f"{self.origin}, {self.unit} {at}: {why}" for at, why in faults]
            more = len(faults) - _FAULTS_NAMED
            ending = f"and {more:,} more. " * (more > 0) + "Nothing was imported."
            raise InputError("\n".join([*named[:_FAULTS_NAMED], ending]))


def find_column(names: Sequence[str], role: str) -> str | None:
    spelled = {re.sub(r"[\W_]", "", name.lower()): name for name in reversed(names)}
    return next((spelled[word] for word in _SPELLINGS[role].split() if word in spelled), None)


def read_sheet(file: File, given: Given) -> Sheet:
    """A CSV or TSV file. Rows with too few or too many cells become faults."""
    try:
        with open_unzipped(file) as stream:
            text = stream.read().decode("utf-8-sig")
    except (UnicodeError, OSError, EOFError) as error:
        if is_transient(error):
            raise
        raise InputError(f"{file.path} cannot be read ({error}); save it as UTF-8 CSV") from None
    above, delimiter = _find_header(text, given, file)
    records = _records(text, above, delimiter, file)
    names = [name.strip() for name in next(records)[1]]
    # Editors drop the blanks that end a row, so a row may lack a last cell that holds no vote.
    optional = ("", find_column(names, "note"))
    needed = max(place for place, name in enumerate(names) if name not in optional) + 1
    kept, faults = {}, {}
    for line, cells in records:
        is_short = len(cells) < needed
        if not "".join(cells).strip() or (is_short and cells[0].startswith("#")):
            continue
        if is_short or "".join(cells[len(names) :]).strip():
            faults[line] = (
                f"{delimiter.join(cells)[:80]!r} has {len(cells)} cells, and the header "
                f"{len(names)}; complete it, or quote text that holds {delimiter!r}"
            )
        else:
            kept[line] = cells + [""] * (len(names) - len(cells))
    columns = [[cells[place] for cells in kept.values()] for place in range(len(names))]
    rows = pa.table([rearm(pa.array(column, pa.string())) for column in columns], names)
    return Sheet(file.path, rows, list(kept), faults=faults)


def _find_header(text: str, given: Given, file: File) -> tuple[int, str]:
    """The lines above the one that names the most known columns, and its delimiter."""
    best = (0, 0, "")
    for above, line in enumerate(islice(io.StringIO(text, newline=""), _HEADER_WITHIN_LINES)):
        for delimiter in ",;\t|":
            names = next(csv.reader([line[:10_000]], delimiter=delimiter))[:500]
            known = count_roles(names, given) + sum(bool(find_column(names, r)) for r in _SPELLINGS)
            if known > best[0]:
                best = (known, above, delimiter)
    if not best[0]:
        raise InputError(
            f"{file.path} has no header; its first line must name `id`, or `ra` and `dec`, and "
            "`grade`, parted by commas, semicolons or tabs"
        )
    return best[1:]


def _records(text: str, above: int, delimiter: str, file: File) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(2**31 - 1)  # a volunteer's drawing can pass the default
    lines = islice(io.StringIO(text, newline=""), above, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for cells in reader:
            yield line, cells
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{file.path}, line {line}: {error}; close its quotes, and double those within text"
        ) from None
