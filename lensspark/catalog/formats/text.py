"""Catalogues in delimited or aligned text: their header, any units, and typed rows."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import pyarrow as pa

from lensspark.catalog.angles import DEGREES_PER
from lensspark.catalog.formats import cells
from lensspark.catalog.formats.aligned import align
from lensspark.catalog.formats.delimited import FILLER, Layout, find_header
from lensspark.catalog.formats.table import Table, batch_rows, read_head
from lensspark.catalog.formats.units import with_unit
from lensspark.catalog.roles import Given, count_roles, find_roles, parts_of
from lensspark.errors import InputError
from lensspark.files import File

# The cells of a batch take several times as much memory in Python as in Arrow.
_STEPS_IN_A_BATCH = 8
_PSQL_FOOTER = re.compile(r"\(\d+ rows?\)")


@dataclass(frozen=True)
class TextRows:
    """All of a file. `rows` gives the cells of each row, as many as `schema` has fields."""

    file: File
    rows: Callable[[], Iterator[list[str]]]
    schema: pa.Schema

    def read(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        fields = [self.schema.field(place) for place in columns]
        for text in self.text(columns):
            arrays = [cells.parse(*each, self.file.path) for each in zip(text, fields, strict=True)]
            typed = (f.with_type(array.type) for f, array in zip(fields, arrays, strict=True))
            yield pa.RecordBatch.from_arrays(arrays, schema=pa.schema(typed))

    def text(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        """The cells as written, a batch at a time. There is at least one batch."""
        rows, width = self.rows(), len(self.schema)
        step = batch_rows(width) // _STEPS_IN_A_BATCH
        while True:
            steps = []
            for _ in range(_STEPS_IN_A_BATCH):
                flat: list[str] = []
                for row in islice(rows, step):
                    flat += row
                steps.append([pa.array(flat[place::width], pa.string()) for place in columns])
            yield [pa.concat_arrays(parts) for parts in zip(*steps, strict=True)]
            if len(flat) < step * width:
                return


def open_text(file: File, given: Given) -> Table:
    return open_rows(file, *read_header(file, partial(count_roles, given=given)), given)


def open_rows(file: File, header: pa.Schema, layout: Layout, given: Given) -> Table:
    rows = TextRows(file, partial(_whole_rows, file, layout, len(header)), header)
    return with_types(rows, given, layout.delimiter)


def read_header(file: File, count_known: Callable[[list[str]], int]) -> tuple[pa.Schema, Layout]:
    """The columns, as text with their units, and the layout of the rows below them."""
    head = read_head(file)
    names, layout = find_header(file, head, count_known)
    if _has_row_names(head, len(names), layout):
        names = ["row_names", *names]
    elif layout.delimiter == " ":
        names, layout = align(file, head, names, layout, count_known)
    below, further = [*head[layout.skip :][:2], "", ""][:2]
    units = layout.heading(below)
    is_ruled = "--" in further and FILLER.fullmatch(further.replace(layout.delimiter, ""))
    if len(units) == len(names) and are_units(units, bool(is_ruled)):
        return header_of(names, units), replace(layout, skip=layout.skip + 1)
    return header_of(names, [""] * len(names)), layout


def are_units(row: Sequence[str], is_ruled: bool = False) -> bool:
    """Whether the row below the header shows two of the three signs of a row of units."""
    has_angles = sum(_bare(cell) in (*DEGREES_PER, "j2000") for cell in row) >= 2
    has_no_numbers = not any(re.fullmatch(r"[+−-]?\d[\d.,: ]*", cell) for cell in row)
    return has_angles + has_no_numbers + is_ruled >= 2


def header_of(names: Sequence[str], units: Sequence[object]) -> pa.Schema:
    fields = (pa.field(name, pa.string()) for name in names)
    return pa.schema(map(with_unit, fields, (_bare(str(unit or "")) for unit in units)))


def with_types(rows: TextRows, given: Given, delimiter: str = "") -> Table:
    """`rows` in the types of their first batch. Ids and positions stay as written."""
    names = rows.schema.names
    sample = next(rows.text(range(len(names))))
    roles = find_roles(names, rows.file.path, given)
    position = [part for axis in ("ra", "dec") for part in parts_of(roles.get(axis, "\0"), names)]
    angles = [column for name, column in zip(names, sample, strict=True) if name in position]
    mark = cells.decimal_mark(angles, sample, delimiter)
    schema = pa.schema(
        field.with_metadata({**(field.metadata or {}), b"verbatim": b""})
        if field.name in (roles.get("id"), *position)
        else cells.field_of(field.name, column, mark)
        for field, column in zip(rows.schema, sample, strict=True)
    )
    return schema, [replace(rows, schema=schema)]


def _has_row_names(head: Sequence[str], width: int, layout: Layout) -> bool:
    """Whether R's write.table wrote it: each row starts with a quoted cell that has no heading."""
    header, *rows = filter(None, head[layout.skip - 1 :])
    if not rows or header.count('"') != 2 * width:
        return False
    return all(
        row.startswith('"') and len(found := layout.heading(row)) == width + 1 and found[-1]
        for row in rows
    )


def _whole_rows(file: File, layout: Layout, width: int) -> Iterator[list[str]]:
    for line, row in layout.records(file):
        if row[0][:1] == "#" and layout.is_comment(row, width):
            continue
        if len(row) != width:
            if _PSQL_FOOTER.fullmatch(" ".join(row)):
                continue
            raise InputError(f"{file.path}, line {line}: {layout.describe_ragged(row, width)}")
        yield row


def _bare(unit: str) -> str:
    return unit.strip('[]()" ').lower()
