"""Text whose columns are lined up, so that a cell may be blank or hold spaces."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from lensspark.catalog.formats.delimited import FILLER, Layout
from lensspark.catalog.formats.table import open_lines
from lensspark.files import File


def align(
    file: File,
    head: Sequence[str],
    names: list[str],
    layout: Layout,
    count_known: Callable[[list[str]], int],
) -> tuple[list[str], Layout]:
    """The header and layout of a file that spaces divide: as given, unless its rows are ragged.

    Columns are then parted where every line is blank, if that puts a name above each.
    """
    header, rows = head[layout.skip - 1], filter(_is_row, head[layout.skip :])
    if all(len(layout.heading(row)) == len(names) for row in rows):
        return names, layout
    rules = [line for line in head[layout.skip :][:2] if FILLER.fullmatch(line)]
    unbroken = re.sub(r"(?<=\w) (?=[\[(])", "_", header.replace("#", " ", 1))  # as `RA [deg]`
    filled = _filled_places(file, [unbroken, *rules], layout.skip)
    # One space may lie within a name or a sexagesimal angle, where two part the columns.
    for column in (r"x+", r"x+( x+)*"):
        ends = [found.end() for found in re.finditer(column, filled)]
        aligned = replace(layout, edges=(0, *ends))
        headings = aligned.heading(header)
        if len(ends) > 1 and all(headings) and count_known(headings) >= count_known(names):
            return headings, aligned
    return names, layout


def _is_row(line: str) -> bool:
    return not (line.startswith("#") or FILLER.fullmatch(line))


def _filled_places(file: File, heading: list[str], skip: int) -> str:
    """An x for each place where the heading or any row has a character, and else a space."""
    filled = np.zeros(0, bool)
    with open_lines(file) as text:
        lines = chain(heading, filter(_is_row, islice(text, skip, None)))
        while chunk := list(islice(lines, 1_000)):
            codes = np.array(chunk).view(np.uint32).reshape(len(chunk), -1)
            filled = np.pad(filled, (0, max(0, codes.shape[1] - len(filled))))
            filled[: codes.shape[1]] |= (codes > ord(" ")).any(axis=0)
    return "".join(np.where(filled, "x", " "))
