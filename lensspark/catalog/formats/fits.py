"""FITS tables, in ranges of rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensspark.catalog.columns import SEVERAL_TABLES
from lensspark.catalog.formats.arrays import quietly, to_arrow
from lensspark.catalog.formats.table import HEAD_BYTES, PART_ROWS, Table, open_unzipped
from lensspark.catalog.formats.units import ASTROPY_YAML
from lensspark.catalog.roles import Given, count_roles
from lensspark.errors import InputError
from lensspark.files import File

_BATCH_BYTES = 32 * 2**20
_SERIALIZED = re.compile(r"(?s)--BEGIN-(ASTROPY-SERIALIZED-COLUMNS--)\n(.*)\n--END-\1")


@dataclass(frozen=True)
class RowRange:
    """Rows of the table whose header starts `offset` bytes into the file."""

    file: File
    offset: int
    rows: range

    def read(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        """Through small tables, since astropy would load a remote or zipped one whole."""
        from astropy.io import fits

        with open_unzipped(self.file) as stream:
            stream.seek(self.offset)
            header = fits.Header.fromfile(stream)
            width, heap = header["NAXIS1"], header.get("PCOUNT", 0)
            stream.seek(stream.tell() + self.rows.start * width)
            # Lists of varying length point into a heap after the last row, so those go together.
            step = max(1, len(self.rows) if heap else _BATCH_BYTES // width)
            for start in range(0, max(1, len(self.rows)), step):
                header["NAXIS2"] = count = min(step, len(self.rows) - start)
                size = count * width + heap
                if len(data := stream.read(size)) < size:
                    raise _cut_short(self.file)
                yield _to_batch(_records(header, data), columns)


def open_fits(file: File, given: Given) -> Table:
    """The table that is most like a catalogue, with any others that have the same columns.

    SExtractor's LDAC files hold one such table for each detector, among tables of headers.
    """
    from astropy.io import fits

    from lensspark.imaging.hdus import open_fits_bytes, whole_hdus

    with open_fits_bytes(file, HEAD_BYTES) as stream, quietly():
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
    alike = [(header, offset) for names, header, offset in tables if names == best]
    pieces = []
    for header, offset in alike:
        rows, has_heap = range(header["NAXIS2"]), header.get("PCOUNT", 0) > 0
        step = len(rows) + 1 if has_heap or file.is_sequential else PART_ROWS
        pieces += [RowRange(file, offset, rows[start : start + step]) for start in rows[::step]]
    remarks = _astropy_yaml(alike[0][0]) | ({SEVERAL_TABLES: ""} if alike[1:] else {})
    return _schema(alike[0][0]).with_metadata(remarks), pieces


def _astropy_yaml(header: Any) -> dict[bytes, str]:
    """As Parquet holds it. astropy folds it into comments of 70 characters and a backslash."""
    comments = "\n".join(header.get("COMMENT", ()))
    found = _SERIALIZED.search(re.sub(r"(?m)^(.{70})\\\n", r"\1", comments))
    return {ASTROPY_YAML: found[2]} if found and "SkyCoord" in found[2] else {}


def _schema(header: Any) -> pa.Schema:
    """That of a blank row, so that no data is fetched."""
    header = header.copy()
    header.update(NAXIS2=1, PCOUNT=0)
    header.remove("THEAP", ignore_missing=True)
    row = (b" " if header["XTENSION"] == "TABLE" else b"\0") * header["NAXIS1"]
    return _to_batch(_records(header, row), range(header["TFIELDS"])).schema


def _records(header: Any, data: bytes) -> Any:
    from astropy.io import fits

    kind = fits.TableHDU if header["XTENSION"] == "TABLE" else fits.BinTableHDU
    with quietly():
        block = b"".join([header.tostring().encode(), data, bytes(-len(data) % 2880)])
        return kind.fromstring(block, uint=True, character_as_bytes=True).data


def _cut_short(file: File) -> InputError:
    return InputError(f"{file.path} is cut short; copy or download it again")


def _column_names(header: Any) -> list[str]:
    return [header.get(f"TTYPE{number + 1}", "") for number in range(header["TFIELDS"])]


def _to_batch(records: Any, places: Sequence[int]) -> pa.RecordBatch:
    fields, arrays = [], []
    stored: Any = np.asarray(records)
    for place in places:
        column = records.columns[place]
        with quietly():
            cells = records.field(place)
        raw = stored[stored.dtype.names[place]]
        if cells.dtype.kind == "O":
            array = pa.array([_varying_cell(cell) for cell in cells])
        elif cells.dtype.kind == "b" and column.format.endswith("L"):
            array = to_arrow(cells, raw == 0)
        elif isinstance(column.null, int):
            array = to_arrow(cells, raw == column.null)
        else:
            array = to_arrow(cells, np.isnan(cells) if cells.dtype.kind == "f" else None)
        fields.append(pa.field(column.name, array.type, metadata={"unit": column.unit or ""}))
        arrays.append(array)
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


def _varying_cell(cell: NDArray[Any]) -> Any:
    if cell.dtype.kind in "SU":
        return "".join(cell.astype(str))
    return np.asarray(cell, cell.dtype.newbyteorder("="))
