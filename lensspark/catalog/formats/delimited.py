"""The one reader of delimited text, for catalogues and grade sheets: Python's `csv`."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Any

from lensspark.catalog.formats.table import open_lines
from lensspark.catalog.values import NUMBER
from lensspark.errors import InputError
from lensspark.files import File

FILLER = re.compile(r"[-=+:|\s]*")  # a blank row, or a rule
_DELIMITERS = ",;\t|"
_TITLE_LINES = 200
_BLOCK = 2**16
_MAX_CELL = 2**26  # A volunteer's drawing is long, but an open quote must not fill the memory.
_MAX_COLUMNS = 2_000


@dataclass(frozen=True)
class Layout:
    """How a file's lines divide into cells.

    Attributes:
        delimiter: A space stands for any run of spaces and tabs.
        skip: The lines above the first row.
        edges: In place of the delimiter, the characters at which aligned columns start and end.
    """

    delimiter: str
    skip: int = 0
    edges: Sequence[int] = ()

    def records(self, file: File) -> Iterator[tuple[int, list[str]]]:
        """Each row that is no filler, with the number of the line on which it starts."""
        with open_lines(file) as text:
            # By the block, since for each line the file would be asked whether it is closed.
            blocks = iter(lambda: text.read(_BLOCK) + text.readline(), "")
            lines = chain.from_iterable(io.StringIO(block, newline="") for block in blocks)
            reader, line = self._reader(islice(lines, self.skip, None), True), self.skip + 1
            try:
                for cells in reader:
                    if (cells and cells[0][-1:].isalnum()) or not FILLER.fullmatch("".join(cells)):
                        yield line, cells
                    line = self.skip + reader.line_num + 1
            except csv.Error as error:
                raise InputError(
                    f"{file.path}, line {line}: {error}; close its quotes, and double those "
                    "within text"
                ) from None

    def heading(self, line: str) -> list[str]:
        """The cells of a line of names or units, which may be written as a comment."""
        line = re.sub("^#+", lambda hashes: " " * len(hashes[0]), line)
        if self.delimiter == " " and not self.edges:
            line = re.sub(r"(?<=\w) (?=[\[(])", "", line)  # `RA [deg]` is one name.
        return [cell.strip() for cell in next(self._reader([line], False), [])]

    def is_comment(self, cells: list[str], width: int) -> bool:
        """A row as wide as the header is a row, since an id may start with #."""
        return cells[0].startswith("#") and (len(cells) != width or self.delimiter == " ")

    def describe_ragged(self, cells: list[str], width: int) -> str:
        return (
            f"{self.delimiter.join(cells)[:80]!r} has {len(cells)} cells, and the header {width}; "
            f"complete it, or quote text that holds {self.delimiter!r}"
        )

    def _reader(self, lines: Iterable[str], strict: bool) -> Any:
        csv.field_size_limit(_MAX_CELL)
        if self.edges:
            spans = [slice(*ends) for ends in pairwise(self.edges)]
            lines = ("\0".join(line[span].strip() for span in spans) for line in lines)
            return csv.reader(lines, delimiter="\0", quoting=csv.QUOTE_NONE)
        if self.delimiter == " ":
            lines = (line.replace("\t", " ").strip() for line in lines)
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=strict)


def find_header(
    file: File, head: Sequence[str], count_known: Callable[[list[str]], int]
) -> tuple[list[str], Layout]:
    """The names in the line of `head` that is most like a header, and the layout that it shows.

    That line has as many cells as the row below, which a title lacks, and the most known names.
    """
    best: tuple[tuple[int, ...], list[str], Layout] | None = None
    is_settled = False
    for number, line in enumerate(head, 1):
        is_comment = line.startswith("#")
        if best and not is_comment:
            is_row = is_settled and has_number(re.split(r"[,;|\s]", line))
            if is_row or number > best[2].skip + _TITLE_LINES:
                break
        if FILLER.fullmatch(line):
            continue
        below = next((row for row in head[number:] if row.strip() and row[0] != "#"), "")
        nearness = number if is_comment else len(head) + 1  # Of comments, the last is likeliest.
        # In a name that is known, such as `object id`, a space parts nothing.
        is_named = any(count_known(line.split(mark)[:_MAX_COLUMNS]) for mark in _DELIMITERS)
        for layout in (Layout(mark, number) for mark in _DELIMITERS + " " * (not is_named)):
            names = layout.heading(line)
            known = count_known(names[:_MAX_COLUMNS])
            is_sure = known > 1 and is_named and not is_comment  # even above a ragged row
            fits = is_sure or 1 < len(names) == len(layout.heading(below))
            is_words = known > 1 or not has_number(names)
            rank = (known > 0, is_words, fits, fits or is_named, known, nearness)
            if not best or rank > best[0]:
                best, is_settled = (rank, names, layout), fits and known + is_named > 1
    if not best:
        raise InputError(f"{file.path} is empty; it has no header, and no row for any object")
    if len(best[1]) > _MAX_COLUMNS:
        raise InputError(
            f"{file.path} has over {_MAX_COLUMNS:,} columns, the limit for text; drop some, or "
            "save it as Parquet"
        )
    return best[1:]


def has_number(cells: Iterable[str]) -> bool:
    return any(re.match(NUMBER, cell) for cell in cells)
