"""Columns that one name would confuse: `R` and `r`, or a `flux` whose unit differs by file."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from lensspark.catalog.formats.arrays import quietly
from lensspark.errors import InputError

_NAMESAKES = b"namesakes"
_TEXT_OR_WORD = re.compile(r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|\w+""")


class Origin(NamedTuple):
    """A column as one file has it, and the name under which it is stored."""

    path: str
    written: str
    stored: str
    unit: str


def namesakes(origins: Mapping[str, Sequence[Origin]], names: Iterable[str]) -> dict[bytes, str]:
    """Schema metadata on the columns whose own name, in another letter case, is another's."""
    holders = {name.lower(): name for name in names}
    found = {
        each.written: (each.stored, holder)
        for name, column in origins.items()
        for each in column
        if each.written.lower() != name
        and (holder := holders.get(each.written.lower(), each.written)) != each.written
    }
    return {_NAMESAKES: json.dumps(found)} if found else {}


def refuse_namesakes(schema: pa.Schema, conditions: Iterable[str], kept: Iterable[str]) -> None:
    """Refuse a name, in SQL or among those `kept`, that Spark would take for another column's."""
    found = json.loads((schema.metadata or {}).get(_NAMESAKES, "{}"))
    words = {word for condition in conditions for word in _TEXT_OR_WORD.findall(condition)}
    for written, (stored, holder) in found.items():
        # --keep-cols looks behind our prefix by itself.
        named = words if stored.startswith("catalog_") else {*words, *kept}
        if any(word.lower() == written.lower() and word != holder for word in named):
            raise InputError(
                f"the catalogue's column {written!r} is stored as {stored}, since Spark cannot "
                f"tell it from {holder!r}; in conditions and --keep-cols write {stored} for it, "
                f"and {holder} for the other"
            )


def disagreements(origins: Mapping[str, Sequence[Origin]]) -> Iterator[tuple[str, str]]:
    """The lower-case name of each column that its files do not agree on, and the error."""
    remedy = "or leave it out of conditions and of --keep-cols"
    twins = {
        name
        for own, column in origins.items()
        for each in column
        if each.stored.lower().startswith(f"{each.written.lower()}_")
        for name in (own, each.written.lower())
    }
    for name, column in origins.items():
        one, *others = {each.written: each for each in reversed(column)}.values()
        if others and name in twins:
            yield (
                name,
                (
                    f"{one.written!r} in {one.path} and {others[0].written!r} in {others[0].path} "
                    "would be one column, though letter case tells these files' columns apart; "
                    f"rename it, {remedy}"
                ),
            )
        stated = list({each.unit: each for each in column if each.unit}.values())
        for other in stated[1:]:
            if not _is_same_unit(stated[0].unit, other.unit):
                yield (
                    name,
                    (
                        f"the column {other.written!r} is in {stated[0].unit} in {stated[0].path}, "
                        f"but in {other.unit} in {other.path}; convert it to one unit, {remedy}"
                    ),
                )


def _is_same_unit(one: str, other: str) -> bool:
    from astropy.units import Unit

    # The units of text files are read in lower case.
    if one == other.lower() or other == one.lower():
        return True
    with quietly():
        return bool(Unit(one, parse_strict="silent") == Unit(other, parse_strict="silent"))
