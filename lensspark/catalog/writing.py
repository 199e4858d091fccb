"""Writing rows to one CSV, FITS or Parquet file."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lensspark.catalog.formats.cells import disarm
from lensspark.catalog.formats.table import BATCH_ROWS
from lensspark.catalog.storable import is_list, storable
from lensspark.errors import InputError
from lensspark.saving import replacing
from lensspark.stores import AnyPath


def check_suffix(path: AnyPath) -> None:
    """Refuse a name that `write_rows` has no format for."""
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"{path}: the name must end in one of {', '.join(_WRITERS)}")


def write_rows(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: AnyPath) -> int:
    """Write `batches` in the format of the suffix of `path`, and count the rows.

    The file appears whole or not at all. FITS is assembled in memory; the others stream.
    """
    check_suffix(path)
    sizes = []

    def counted() -> Iterable[pa.RecordBatch]:
        for batch in batches:
            sizes.append(len(batch))
            yield batch.select(schema.names).cast(schema)

    try:
        with replacing(path) as draft:
            _WRITERS[path.suffix.lower()](counted(), schema, draft)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror or error}; choose another place"
        ) from None
    return sum(sizes)


def _write_parquet(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: Path) -> None:
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        # Each write is a row group, and small ones make a file that is slow to read.
        held, rows = [], 0
        for batch in batches:
            held.append(batch)
            if (rows := rows + len(batch)) >= BATCH_ROWS:
                writer.write_table(pa.Table.from_batches(held, schema))
                held, rows = [], 0
        if rows:
            writer.write_table(pa.Table.from_batches(held, schema))


def _write_csv(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: Path) -> None:
    with path.open("wb") as stream:
        stream.write(_csv_lines([_csv_cells(pa.array([name])) for name in schema.names]))
        for batch in batches:
            stream.write(_csv_lines([_csv_cells(column) for column in batch.columns]))


def _csv_cells(column: pa.Array) -> pa.Array:
    """Cells quoted only where they must be; Arrow's own writer quotes all text, ids included."""
    column = storable(column)
    text = _as_text(column)
    if pa.types.is_primitive(column.type):
        return text.fill_null("")
    text = disarm(text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, r'[",;|\t\r\n]'), quoted, text).fill_null("")


def _csv_lines(cells: list[pa.Array]) -> bytes:
    lines = pc.binary_join_element_wise(*cells, ",")
    return "".join(f"{line}\n" for line in lines.to_pylist()).encode()


def _as_text(column: pa.Array) -> pa.Array:
    """Lists and structs as JSON, and bytes as hexadecimal."""
    if pa.types.is_nested(column.type):
        cells = column.to_pylist()
        texts = [c if c is None else json.dumps(c, ensure_ascii=False, default=str) for c in cells]
    elif pa.types.is_binary(column.type):
        texts = [cell and cell.hex() for cell in column.to_pylist()]
    else:
        return pc.cast(column, pa.string())
    return pa.array(texts, pa.string())


def _write_fits(batches: Iterable[pa.RecordBatch], schema: pa.Schema, path: Path) -> None:
    from astropy.table import MaskedColumn, Table

    table = pa.Table.from_batches(batches, schema)
    columns = []
    for name, chunks in zip(schema.names, table.columns, strict=True):
        cells = _fits_cells(storable(chunks.combine_chunks()))
        unit = "deg" if name in ("ra", "dec") else None
        columns.append(MaskedColumn(cells, _ascii(name), unit=unit))
    Table(columns, copy=False).write(path, format="fits")


def _fits_cells(column: pa.Array) -> np.ma.MaskedArray[Any, Any]:
    kind = column.type
    if is_list(kind) and pa.types.is_primitive(kind.value_type) and not column.null_count:
        lengths = pc.unique(pc.list_value_length(column)).to_pylist()
        if len(lengths) == 1 and lengths[0]:
            return _fits_cells(column.flatten()).reshape(len(column), -1)
    missing = column.is_null().to_numpy(zero_copy_only=False)
    if pa.types.is_boolean(kind) and not missing.any():
        return np.ma.array(column.to_numpy(zero_copy_only=False))
    if pa.types.is_floating(kind):
        return np.ma.array(column.to_numpy(zero_copy_only=False), mask=missing, fill_value=np.nan)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        # astropy writes a masked flag as true, and a byte as a flag, so both become integers.
        cells = pc.cast(column, kind if kind.bit_width > 8 else pa.int16()).fill_null(0).to_numpy()
        null = np.iinfo(cells.dtype).min
        return np.ma.array(cells, mask=missing, fill_value=null)
    texts = [_ascii(text) for text in _as_text(column).fill_null("").to_pylist()]
    return np.ma.array(np.array(texts, dtype="S"), mask=missing, fill_value=b"")


def _ascii(text: str) -> str:
    """FITS holds only ASCII, so other characters are written as Python escapes them."""
    return text.encode("ascii", "backslashreplace").decode()


_WRITERS = {".csv": _write_csv, ".fits": _write_fits, ".parquet": _write_parquet}
LIST_SUFFIXES = tuple(_WRITERS)
