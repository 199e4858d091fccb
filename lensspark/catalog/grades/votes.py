"""From a sheet of grades to checked votes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh32_hexdigest

from lensspark.catalog.columns import read_roles
from lensspark.catalog.consensus import Chosen
from lensspark.catalog.grades import words
from lensspark.catalog.grades.sheet import Sheet
from lensspark.catalog.grades.zooniverse import flatten_export, is_export
from lensspark.catalog.roles import Given, Roles, ask_for_positions, find_roles, role_columns
from lensspark.catalog.values import position_ids
from lensspark.console import note
from lensspark.errors import InputError

_PLACE = ("id", "ra", "dec")
_BAD_PLACES_SOUGHT = 100


class Vote(NamedTuple):
    """What makes a row of a label table the same as another.

    With a grader and no grade, it takes a vote back. With no grader, it only freezes its object.
    """

    id: str
    ra: float | None
    dec: float | None
    grader: str | None = None
    grade: str | None = None
    note: str | None = None
    chosen: str | None = None
    graded_at: str | None = None
    frozen: bool = False


@dataclass(frozen=True)
class Reading:
    """How to read grade files: the options of `grades`, which describes them."""

    grader: str | None = None
    grade: str | None = None
    chosen: Chosen = Chosen.UNKNOWN
    freeze: bool = False
    freeze_control: bool = False
    task: str | None = None
    columns: Given = field(default_factory=dict)


def parse_votes(sheet: Sheet, reading: Reading) -> Iterator[tuple[int, Vote | None]]:
    """Each vote with its line, and None for an ungraded row. Refuses a sheet with any bad row."""
    if is_export(sheet):
        sheet, given = flatten_export(sheet, reading.columns, reading.task), {}
    else:
        given = {role: name for role, name in reading.columns.items() if name}
    roles = find_roles(sheet.rows.column_names, sheet.origin, given)
    ids, ras, decs = _read_places(sheet, {role: roles[role] for role in _PLACE if role in roles})
    grades = _read_grades(sheet, reading, roles.get("label") if "label" in given else None)
    graders, notes, times, chosen, tickets, frozen = (
        sheet.cells(sheet.column(role))
        for role in ("grader", "note", "graded_at", "chosen", "ticket", "frozen")
    )
    reasons = sheet.parse(_read_reason, ids, chosen, tickets)
    stamps, flags = sheet.parse(words.read_time, times), sheet.parse(words.read_flag, frozen)
    sheet.refuse_faults()

    remarks = [text if text.strip() else None for text in notes]
    graders = [name.strip() or reading.grader or "" for name in graders]
    nameless = [at for at, grade in enumerate(grades) if grade and not graders[at]]
    stand_in = _name_list([(ids[at], grades[at] or "") for at in nameless], sheet.origin)
    # Nothing says that two nameless votes on one object are one person's, so each must count.
    turns = Counter[object]()
    for at in sorted(nameless, key=lambda at: (grades[at], times[at], notes[at])):
        turn = turns[ids[at], ras[at], decs[at]] = turns[ids[at], ras[at], decs[at]] + 1
        graders[at] = stand_in if turn == 1 else f"{stand_in}-{turn}"
    for at, line in enumerate(sheet.lines):
        place, reason = (ids[at], ras[at], decs[at]), reasons[at] or reading.chosen
        cast = (graders[at], grades[at], remarks[at], reason.value, stamps[at])
        yield line, Vote(*place, *cast) if grades[at] or (stamps[at] and graders[at]) else None
        if flags[at] or reading.freeze or (reading.freeze_control and reason == Chosen.RANDOM):
            yield line, Vote(*place, frozen=True)


def _read_places(
    sheet: Sheet, roles: Roles
) -> tuple[list[str], list[float | None], list[float | None]]:
    if "id" not in roles and not roles.keys() >= {"ra", "dec"}:
        raise InputError(
            f"{sheet.origin} has no column of ids or positions among {sheet.rows.column_names[:12]}"
            f"; give --id-col, or {ask_for_positions(sheet.rows.column_names)}"
        )
    if not sheet.lines:
        return [], [], []
    [rows] = (
        sheet.rows.select(role_columns(roles, sheet.rows.column_names))
        .combine_chunks()
        .to_batches()
    )
    _find_bad_places(sheet, rows, roles, 0)
    if len(sheet.faults) >= _BAD_PLACES_SOUGHT:
        sheet.refuse_faults()
    sound = [None if line in sheet.faults else at for at, line in enumerate(sheet.lines)]
    names, ra, dec = read_roles(rows.take(pa.array(sound, pa.int64())), roles, "")[:3]
    ids = pc.coalesce(names, position_ids(ra, dec)).to_pylist()
    sheet.parse(_check_place, ids, ra.to_pylist(), dec.to_pylist())
    return ids, ra.to_pylist(), dec.to_pylist()


def _check_place(name: str | None, ra: float | None, dec: float | None) -> None:
    if (ra is None) != (dec is None):
        raise InputError("it has only one of ra and dec; give both or neither")
    if name is None:
        raise InputError("it has neither an id nor a position; give one, or remove the row")


def _find_bad_places(sheet: Sheet, rows: pa.RecordBatch, roles: Roles, start: int) -> None:
    """The catalogue's checks take whole columns, so halve the rows until one is to blame."""
    try:
        read_roles(rows, roles, "")
    except InputError as fault:
        if len(rows) == 1:
            sheet.faults.setdefault(sheet.lines[start], str(fault).lstrip(", "))
        elif len(sheet.faults) < _BAD_PLACES_SOUGHT:
            half = len(rows) // 2
            _find_bad_places(sheet, rows[:half], roles, start)
            _find_bad_places(sheet, rows[half:], roles, start + half)


def _read_grades(sheet: Sheet, reading: Reading, label_col: str | None) -> list[str | None]:
    named = reading.columns.get("grade")
    if named:
        named = find_roles(sheet.rows.column_names, sheet.origin, {"label": named})["label"]
    of_grades = None if label_col else named or sheet.column("grade")
    column = of_grades or label_col or sheet.column("label")
    if column is None and not (reading.grade or reading.freeze):
        raise InputError(
            f"{sheet.origin} has no column of grades among {sheet.rows.column_names[:12]}; name it "
            "with --grade-col, or give all its rows one --grade"
        )
    if column and reading.grade:
        raise InputError(f"{sheet.origin} has grades of its own, in {column!r}; drop --grade")
    if column is None:
        return [reading.grade] * len(sheet.lines)
    cells = sheet.cells(column)
    numbers = [number for number in map(words.read_number, set(cells)) if number is not None]
    if of_grades and not named and max(numbers, default=0) == 1:
        raise InputError(
            f"{sheet.origin}: a 1 in column {column!r} could be a lens or a C. Give --label-col "
            f"{column} if it is a lens, or --grade-col {column} if grades run from 0 to 3"
        )
    return sheet.parse(partial(words.read_grade, is_in_points=bool(of_grades)), cells)


def _read_reason(name: str | None, chosen: str, ticket: str) -> Chosen | None:
    return words.read_ticket(ticket, name or "") if ticket.strip() else words.read_reason(chosen)


def _name_list(grades: list[tuple[str, str]], origin: str) -> str:
    """A file's name would merge two people's `grades.csv`, and count a renamed copy twice."""
    name = f"list-{xxh32_hexdigest(repr(sorted(set(grades))).encode())}"
    if grades:
        note(
            f"{origin} names no grader, so it counts as one, {name}. To correct or extend it "
            f"later, import the new version with --grader {name}"
        )
    return name
