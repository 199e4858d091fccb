"""The archives' text formats, through astropy: ECSV, IPAC, CDS and SExtractor."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import partial
from itertools import islice, takewhile
from typing import Any

import pyarrow as pa

from lensspark.catalog.formats.arrays import quietly, to_batch
from lensspark.catalog.formats.delimited import Layout, has_number
from lensspark.catalog.formats.latex import LATEX_TABLE, open_latex
from lensspark.catalog.formats.table import Opener, Table, batch_rows, open_lines, read_head
from lensspark.catalog.formats.text import header_of, open_rows
from lensspark.catalog.roles import Given
from lensspark.files import File, list_source

_IPAC = re.compile(r"((\\.*| *)\n)*(\|.*\| *\n){1,4}(?=[^|\n]*\n) *[\w+-]")
_IPAC_TYPES = re.compile(r"(?m)^(\|[- ]*(char|double|float|real|int|long|date)[- ]*)+\|\s*$")
_CDS_RULE = re.compile(r"(-{6,}|={7,})\s*")
_CDS_COLUMNS = re.compile(r"(?im)^Byte-by-byte Description of file:(.*)")
_BLANKS = (("", "0"), ("null", "0"))  # The second is Gaia's.
# astropy holds several Python objects for each cell.
_BATCH_SHARE = 8


@dataclass(frozen=True)
class DescribedRows:
    """A file whose lines after the first `skip` are rows, which the lines of `header` describe."""

    file: File
    format: str
    header: Sequence[str]
    skip: int
    step: int = 1

    def read(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        for batch in self._batches():
            yield batch.select(columns)

    def open(self, _file: File, _given: Given) -> Table:
        schema = next(self._batches()).schema
        return schema, [replace(self, step=batch_rows(len(schema)) // _BATCH_SHARE)]

    def _batches(self) -> Iterator[pa.RecordBatch]:
        """Each few rows as a file of their own, since astropy would hold all of them at once."""
        with open_lines(self.file) as text:
            lines = (line.rstrip("\r\n") for line in islice(text, self.skip, None))
            rows = (line for line in lines if line.strip() and not _CDS_RULE.fullmatch(line))
            while True:
                chunk = list(islice(rows, self.step))
                # In ECSV, a quoted cell may go on to the next line.
                quotes = sum(line.count('"') for line in chunk) * (self.format == "ecsv")
                while quotes % 2 and (line := next(rows, "")):
                    chunk.append(line)
                    quotes += line.count('"')
                yield to_batch(_read([*self.header, *chunk], self.format, fill_values=[*_BLANKS]))
                if len(chunk) < self.step:
                    return


def find_archive_reader(file: File, head: list[str]) -> Opener | None:
    """The reader for a file that starts with the lines `head`; None for plain text."""
    text = "\n".join(head) + "\n"
    comments = len(list(takewhile(lambda line: line[:1] in ("#", ""), head)))
    if text.startswith("# %ECSV"):
        return DescribedRows(file, "ecsv", head[: comments + 1], comments + 1).open
    if _is_sextractor(head[:comments], head[comments:]):
        return partial(_open_sextractor, head[: comments + 1])
    if LATEX_TABLE.search(text):
        return open_latex
    if _IPAC_TYPES.search(text) or _IPAC.match(text):
        skip = len(list(takewhile(lambda line: line[:1] in "\\|" or line.isspace(), head)))
        return DescribedRows(file, "ipac", head[:skip], skip).open
    if _CDS_COLUMNS.search(text):
        rules = [at for at, line in enumerate(head, 1) if _CDS_RULE.fullmatch(line)]
        skip = max((at for at in rules if "".join(head[at:]).strip()), default=0)
        return DescribedRows(file, "cds", head[:skip], skip).open
    if described := _from_readme(file):
        return DescribedRows(file, "cds", described, 0).open
    return None


def _read(lines: list[str], format: str, **options: Any) -> Any:
    from astropy.io import ascii

    try:
        with quietly():
            return ascii.read(lines, format=format, guess=False, **options)
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"its {format} header does not fit its rows: {error}") from None


def _from_readme(file: File) -> list[str]:
    """The lines that describe a CDS .dat file, in the ReadMe that comes with it."""
    name, readme = file.name.removesuffix(".gz"), file.path.removesuffix(file.name) + "ReadMe"
    beside = list_source(readme, ()) if name.endswith(".dat") else []
    lines = read_head(beside[0]) if beside else []
    for start, line in enumerate(lines):
        found = _CDS_COLUMNS.match(line)
        if found and any(fnmatch(name, each) for each in re.split("[, ]+", found[1])):
            rules = [at for at in range(start, len(lines)) if _CDS_RULE.fullmatch(lines[at])]
            return lines[start : rules[2] + 1] if rules[2:] else []
    return []


def _is_sextractor(comments: list[str], rows: list[str]) -> bool:
    numbers = [found[1] for line in comments if (found := re.match(r"#\s*(\d+)\s+\w", line))]
    has_rows = not rows or (has_number(rows[0].split()) and "," not in rows[0])
    return len(numbers) > 1 and numbers[0] == "1" and has_rows


def _open_sextractor(head: list[str], file: File, given: Given) -> Table:
    """astropy reads the header. It gives no types, and spaces part the cells below it."""
    columns = _read(head, "sextractor").columns
    header = header_of(list(columns), [column.unit for column in columns.values()])
    return open_rows(file, header, Layout(" "), given)
