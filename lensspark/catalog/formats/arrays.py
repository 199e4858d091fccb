"""From astropy's tables and NumPy's arrays to Arrow's."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lensspark.catalog.formats.units import with_unit


@contextmanager
def quietly() -> Iterator[None]:
    """Hide astropy's remarks on column names and keywords, which a reader cannot act on."""
    from astropy.utils.exceptions import AstropyWarning

    with warnings.catch_warnings(action="ignore", category=AstropyWarning):
        yield


def to_batch(table: Any) -> pa.RecordBatch:
    """An astropy table, with its masks as nulls and its units in the fields' metadata."""
    from astropy.coordinates import SkyCoord
    from astropy.table import Column

    columns: dict[str, Any] = {}
    for name, column in table.columns.items():
        if isinstance(column, SkyCoord):
            angles = {f"{name}.ra": column.icrs.ra, f"{name}.dec": column.icrs.dec}
            columns |= {name: Column(angle.deg, unit="deg") for name, angle in angles.items()}
        else:
            is_plain = isinstance(column, Column)
            columns[name] = column if is_plain else Column([str(one) for one in column], dtype=str)
    fields, arrays = [], []
    for name, column in columns.items():
        arrays.append(_cells(np.asarray(column), np.ma.getmaskarray(column)))
        # The CDS states the equinox nowhere else.
        unit = "B1950" if re.search(r"\bB?1950\b", column.description or "") else column.unit
        fields.append(with_unit(pa.field(name, arrays[-1].type), unit))
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


def _cells(cells: NDArray[Any], missing: NDArray[np.bool_]) -> pa.Array:
    if cells.dtype.kind == "O":  # text of any length, lists of varying length, or JSON
        texts = [
            cell if isinstance(cell, str) else json.dumps(cell, default=lambda one: one.tolist())
            for cell in cells.ravel()
        ]
        cells = np.array(texts, str).reshape(cells.shape)
    return to_arrow(cells, missing | np.isnan(cells) if cells.dtype.kind == "f" else missing)


def to_arrow(cells: NDArray[Any], missing: NDArray[np.bool_] | None) -> pa.Array:
    """One value for each row, or nested lists where a row holds a vector or an image."""
    flat, mask = np.asarray(cells).ravel(), None if missing is None else missing.ravel()
    if flat.dtype.kind in "SUc":
        text = pa.array(flat.astype(str) if flat.dtype.kind == "c" else flat, mask=mask)
        text = pc.utf8_rtrim_whitespace(pc.cast(text, pa.string()))
        array = pc.if_else(pc.equal(text, ""), None, text)
    else:
        array = pa.array(flat.astype(flat.dtype.newbyteorder("=")), mask=mask)
    for depth in range(cells.ndim - 1, 0, -1):
        offsets = np.arange(np.prod(cells.shape[:depth]) + 1) * cells.shape[depth]
        array = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), array)
    return array
