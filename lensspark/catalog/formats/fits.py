"""FITS tables, in ranges of rows."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lensspark.catalog.formats.table import PART_ROWS, Table, open_unzipped
from lensspark.catalog.roles import Given, count_roles
from lensspark.errors import InputError
from lensspark.files import File

_BATCH_BYTES = 32 * 2**20


@dataclass(frozen=True)
class RowRange:
    """Rows of the table whose header starts `offset` bytes into the file."""

    file: File
    offset: int
    rows: range

    def read(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        for records in self.records():
            yield _to_batch(records, columns)

    def records(self) -> Iterator[Any]:
        """The rows as small tables, since astropy would load a remote or zipped one whole."""
        from astropy.io import fits

        with open_unzipped(self.file) as stream:
            stream.seek(self.offset)
            header = fits.Header.fromfile(stream)
            width, heap = header["NAXIS1"], header.get("PCOUNT", 0)
            kind = fits.TableHDU if header["XTENSION"] == "TABLE" else fits.BinTableHDU
            stream.seek(stream.tell() + self.rows.start * width)
            # Lists of varying length point into a heap after the last row, so those go together.
            step = max(1, len(self.rows) if heap else _BATCH_BYTES // width)
            for start in range(0, max(1, len(self.rows)), step):
                header["NAXIS2"] = count = min(step, len(self.rows) - start)
                size = count * width + heap
                if len(data := stream.read(size)) < size:
                    raise _cut_short(self.file)
                with _quietly():
                    block = b"".join([header.tostring().encode(), data, bytes(-size % 2880)])
                    records = kind.fromstring(block, uint=True, character_as_bytes=True).data
                yield records


def open_fits(file: File, given: Given) -> Table:
    """The table that is most like a catalogue, with any others that have the same columns.

    SExtractor's LDAC files hold one such table for each detector, among tables of headers.
    """
    from astropy.io import fits

    from lensspark.imaging.hdus import open_fits_bytes, whole_hdus

    with open_fits_bytes(file) as stream, _quietly():
        try:
            tables = [
                (_column_names(hdu.header), hdu.header, hdu.fileinfo()["hdrLoc"])
                for hdu in whole_hdus(file, stream)
                if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)
            ]
        except EOFError:
            raise _cut_short(file) from None
    if not tables:
        raise InputError(f"{file.path} holds no table; name a catalogue, not an image")
    best, _, _ = max(tables, key=lambda table: count_roles(table[0], given))
    pieces, samples = [], []
    for names, header, offset in tables:
        if names == best:
            rows, has_heap = range(header["NAXIS2"]), header.get("PCOUNT", 0) > 0
            step = len(rows) + 1 if has_heap or file.is_gzipped else PART_ROWS
            pieces += [RowRange(file, offset, rows[start : start + step]) for start in rows[::step]]
            samples.append(RowRange(file, offset, rows if has_heap else rows[:1]))
    return next(samples[0].read(range(len(best)))).schema, pieces


def _cut_short(file: File) -> InputError:
    return InputError(f"{file.path} is cut short; copy or download it again")


def _column_names(header: Any) -> list[str]:
    return [header.get(f"TTYPE{number + 1}", "") for number in range(header["TFIELDS"])]


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide astropy's remarks on column names and keywords, which a reader cannot act on."""
    from astropy.utils.exceptions import AstropyWarning

    with warnings.catch_warnings(action="ignore", category=AstropyWarning):
        yield


def _to_batch(records: Any, places: Sequence[int]) -> pa.RecordBatch:
    fields, arrays = [], []
    stored: Any = np.asarray(records)
    for place in places:
        column = records.columns[place]
        with _quietly():
            cells = records.field(place)
        raw = stored[stored.dtype.names[place]]
        if cells.dtype.kind == "O":
            array = pa.array([_varying_cell(cell) for cell in cells])
        elif cells.dtype.kind == "b" and column.format.endswith("L"):
            array = _to_arrow(cells, raw == 0)
        elif isinstance(column.null, int):
            array = _to_arrow(cells, raw == column.null)
        else:
            array = _to_arrow(cells, np.isnan(cells) if cells.dtype.kind == "f" else None)
        fields.append(pa.field(column.name, array.type, metadata={"unit": column.unit or ""}))
        arrays.append(array)
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


def _varying_cell(cell: NDArray[Any]) -> Any:
    if cell.dtype.kind in "SU":
        return "".join(cell.astype(str))
    return np.asarray(cell, cell.dtype.newbyteorder("="))


def _to_arrow(cells: NDArray[Any], missing: NDArray[np.bool_] | None) -> pa.Array:
    """One value for each row, or nested lists where a row holds a vector or an image."""
    flat = np.asarray(cells).ravel()
    if flat.dtype.kind in "SUc":
        text = pc.cast(pa.array(flat.astype(str) if flat.dtype.kind == "c" else flat), pa.string())
        text = pc.utf8_rtrim_whitespace(text)
        array = pc.if_else(pc.equal(text, ""), None, text)
    else:
        native = flat.astype(flat.dtype.newbyteorder("="))
        array = pa.array(native, mask=None if missing is None else missing.ravel())
    for depth in range(cells.ndim - 1, 0, -1):
        offsets = np.arange(np.prod(cells.shape[:depth]) + 1) * cells.shape[depth]
        array = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), array)
    return array
