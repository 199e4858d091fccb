"""A paper's table: LaTeX's `tabular` or AASTeX's `deluxetable`."""

import re
from functools import partial

from lensspark.catalog.formats.table import Table, open_lines
from lensspark.catalog.formats.text import TextRows, are_units, header_of, with_types
from lensspark.catalog.roles import Given
from lensspark.errors import InputError
from lensspark.files import File

LATEX_TABLE = re.compile(r"(?m)^\s*\\begin\{(?:deluxetable|tabular)")
_TABULAR = re.compile(r"(?s)\\begin\{tabular[^\n]*(.*?)\\end\{tabular")
_DELUXE = re.compile(r"(?s)\\tablehead(.*?)\\startdata(.*?)\\enddata")
# In order: what stands for a character, what says nothing of a value, and the signs of markup.
_PLAIN = {
    r"\\(circ|degr|arcdeg)\b": "°",
    r"\\(prime|arcmin)\b": "'",
    r"\\arcsec\b": "''",
    r"--": "-",
    r"~|\\[,; ]": " ",
    r"\\tablenotemark\{\w*\}|\\(nodata|[lc]?dots|ph[nsd]|colhead|mathrm|text\w+|rm)\b": "",
    r"\\(hline|(top|mid|bottom)rule|colnumbers|decimals)\b|[${}^]|\\(?=[_#])": "",
}


def open_latex(file: File, given: Given) -> Table:
    names, *rows = _rows(file)
    has_units = bool(rows) and are_units(rows[0])
    header = header_of(names, rows[0] if has_units else [""] * len(names))
    return with_types(TextRows(file, partial(iter, rows[has_units:]), header), given)


def _rows(file: File) -> list[list[str]]:
    """astropy needs each row on one line, and knows no AASTeX heading of two rows."""
    from astropy.io import ascii

    with open_lines(file) as stream:
        text = re.sub(r"(?<!\\)%.*", "", stream.read())
    found = _DELUXE.search(text) or _TABULAR.search(text)
    if not found or len(LATEX_TABLE.findall(text)) > 1:
        raise InputError(f"{file.path} must hold one whole table; save the catalogue by itself")
    rows = re.split(r"\\\\(?:\[[^\]]*\])?", r"\\".join(found.groups()))
    for markup, plain in _PLAIN.items():
        rows = [re.sub(markup, plain, row) for row in rows]
    lines = [" ".join(row.split()) + r" \\" for row in rows if row.strip()]
    table = ascii.read(
        [r"\begin{tabular}", *lines, r"\end{tabular}"],
        format="latex",
        converters={"*": str},
        fill_values=None,
    )
    return [[str(cell) for cell in row] for row in (table.colnames, *table.iterrows())]
