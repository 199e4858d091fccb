"""A Zooniverse classification export, as a plain list of votes."""

import json
import re
from dataclasses import replace
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lensspark.catalog.formats.cells import rearm
from lensspark.catalog.grades.sheet import Sheet, find_column
from lensspark.catalog.grades.words import read_grade
from lensspark.catalog.roles import Given, find_roles
from lensspark.errors import InputError

_OF_SUBJECT = ("id", "ra", "dec", "chosen")
# "A: certain lens" is an A and "No, nothing" a no, but "A smudge" is no grade.
_FIRST_WORD = re.compile(r"\s*(?:grade\s+)?([abcx](?=\s*[^\w\s/])|yes\b|no(?=\s*[^\w\s]))", re.I)


def is_export(sheet: Sheet) -> bool:
    return bool(sheet.column("annotations") and sheet.column("subject_data"))


def flatten_export(sheet: Sheet, given: Given, task: str | None) -> Sheet:
    """One row for each classification, from the answer to `task`, or else to the first task."""
    workflows = sorted(set(sheet.cells(sheet.column("workflow"))))
    if len(workflows) > 1:
        raise InputError(
            f"{sheet.origin} mixes the workflows {', '.join(workflows)}, which may ask different "
            "questions; request each workflow's own export"
        )

    @cache
    def roles_of(names: tuple[str, ...]) -> dict[str, str | None]:
        return {**find_roles(names, "the subject", given), "chosen": find_column(names, "chosen")}

    def read(annotations: str, subject_data: str) -> dict[str, str | None]:
        try:
            [subject] = _load(subject_data).values()
            roles = roles_of(tuple(subject))
            cells = {role: str(subject.get(roles.get(role)) or "") for role in _OF_SUBJECT}
            return {**cells, "grade": _read_answer(_load(annotations), task)}
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InputError(
                "`annotations` or `subject_data` is not Zooniverse's JSON for one subject; "
                "download the export again"
            ) from None

    read_rows = sheet.parse(
        read, *map(sheet.cells, map(sheet.column, ("annotations", "subject_data")))
    )
    columns = {
        name: rearm(pa.array([row and row[name] for row in read_rows], pa.string()))
        for name in (*_OF_SUBJECT, "grade")
    }
    for role in ("grader", "graded_at"):
        columns[role] = pa.array(sheet.cells(sheet.column(role)), pa.string())
    # With a time, a task that was not answered would take back the volunteer's vote.
    columns["graded_at"] = pc.if_else(columns["grade"].is_valid(), columns["graded_at"], None)
    return replace(sheet, rows=pa.table(columns))


def _load(text: str) -> Any:
    return json.loads(text, parse_int=str, parse_float=str)


def _read_answer(annotations: list[dict[str, Any]], task: str | None) -> str | None:
    """As in Space Warps, any mark says "lens" and none says "no lens"."""
    answers = [each["value"] for each in annotations if task in (None, each["task"])]
    if not answers:
        return None
    answer = answers[0]
    if isinstance(answer, list) and all(isinstance(m, dict) and "task" not in m for m in answer):
        return "A" if answer else "X"
    if isinstance(answer, list) and len(answer) == 1:
        [answer] = answer
    if isinstance(answer, dict | list):
        raise InputError(f"{str(answer)[:80]} is neither marks nor one answer; name another --task")
    first_word = _FIRST_WORD.match(answer or "")
    try:
        return read_grade(first_word[1] if first_word else answer or "")
    except InputError:
        raise InputError(
            f"the answer {answer!r} does not start with A, B, C, X, yes or no; name another --task"
        ) from None
