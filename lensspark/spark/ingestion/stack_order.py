"""Which image of a stack each row of a catalogue is about, where no id tells."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa

from lensspark.catalog.roles import Roles
from lensspark.catalog.storable import legal_name
from lensspark.errors import InputError
from lensspark.imaging.arrow import Rows

# With the names that pandas, Arrow and astropy give a column that has none.
_INDEX_NAME = re.compile(
    r"((image|img)_?)?(index|idx|row(_?(number|num|index))?)|column|col_?[01]|unnamed_0"
    r"|__index_level_0__",
    re.IGNORECASE,
)


def image_rows(catalog: pa.Table, roles: Roles, id_col: str | None, path: str) -> Rows:
    """For each row of `catalog`, which has one for each image in `path`, that image's number.

    Sorting a catalogue leaves its row numbers in another order, but so does ranking its objects.
    Only a column's name, or the user, can tell which it holds.
    """
    labels = {"label", legal_name(roles.get("label", "label"))}
    counts = {
        legal_name(roles.get(name, name)): rows
        for name in catalog.schema.names
        if name not in labels and (rows := _row_numbers(catalog[name])) is not None
    }
    if id_col and (chosen := legal_name(roles.get("id", id_col))) in counts:
        return counts[chosen]
    in_order = np.arange(len(catalog))
    shuffled = [name for name, rows in counts.items() if (rows != in_order).any()]
    if not shuffled:
        return in_order
    first = counts[shuffled[0]]
    if any(map(_INDEX_NAME.fullmatch, counts)) and all((r == first).all() for r in counts.values()):
        return first
    raise InputError(
        f"{path} has no ids, and the catalogue's {shuffled[0]!r} holds row numbers in another "
        f"order; name the column that numbers the images with --id-col ({' or '.join(counts)}) "
        f"or, if the rows are in the images' order, remove {', '.join(map(repr, shuffled))}"
    )


def _row_numbers(column: pa.ChunkedArray) -> Rows | None:
    """Its values from 0, if they count the rows from 0 or 1 in any order."""
    if column.null_count or pa.types.is_boolean(column.type):
        return None
    with suppress(pa.ArrowException):
        numbers = column.cast(pa.float64()).to_numpy()
        for rows in (numbers, numbers - 1):
            if np.array_equal(np.sort(rows), np.arange(len(rows))):
                return np.asarray(rows, np.int64)
    return None
