"""A grade file's cells, exactly as written, each row with its line.

They are given no types, which would turn the note "007" into 7 and the note "none" into a blank.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self, TypeVar

import pyarrow as pa

from lensspark.catalog.formats.cells import rearm
from lensspark.catalog.formats.opening import find_opener, naming, open_table
from lensspark.catalog.formats.text import open_text, read_header
from lensspark.catalog.roles import Given, count_roles
from lensspark.catalog.storable import storable_type
from lensspark.errors import InputError
from lensspark.files import File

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
    """A file in any format that a catalogue can have."""
    with naming(file):
        if find_opener(file) is open_text:
            return _read_text(file, given)
        schema, pieces = open_table(file, given)
        flat = [place for place, kind in enumerate(schema.types) if not pa.types.is_nested(kind)]
        schema = pa.schema(
            each.with_type(storable_type(each.type)) for each in map(schema.field, flat)
        )
        batches = [batch.cast(schema) for piece in pieces for batch in piece.read(flat)]
        return Sheet.of_table(pa.Table.from_batches(batches, schema), file.path)


def _read_text(file: File, given: Given) -> Sheet:
    """Rows with too few or too many cells become faults."""

    def count_known(names: list[str]) -> int:
        return count_roles(names, given) + sum(bool(find_column(names, r)) for r in _SPELLINGS)

    header, layout = read_header(file, count_known)
    names = header.names
    if not count_known(names):
        raise InputError(
            f"{file.path} has no header; its first line must name `id`, or `ra` and `dec`, and "
            "`grade`, parted by commas, semicolons or tabs"
        )
    # Editors drop the blanks that end a row, so a row may lack a last cell that holds no vote.
    optional = ("", find_column(names, "note"))
    needed = max((at for at, name in enumerate(names) if name not in optional), default=0) + 1
    kept, faults = {}, {}
    for line, cells in layout.records(file):
        is_short = len(cells) < needed
        if is_short and layout.is_comment(cells, len(names)):
            continue
        if is_short or "".join(cells[len(names) :]).strip():
            faults[line] = layout.describe_ragged(cells, len(names))
        else:
            kept[line] = cells + [""] * (len(names) - len(cells))
    columns = [[cells[place] for cells in kept.values()] for place in range(len(names))]
    rows = pa.table([rearm(pa.array(column, pa.string())) for column in columns], schema=header)
    return Sheet(file.path, rows, list(kept), faults=faults)
