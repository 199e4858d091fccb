"""The columns of cutout, score and label tables. docs/tables.md describes each."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lensspark.batches import Rows, with_columns
from lensspark.errors import InputError
from lensspark.imaging.arrow import IMAGE

FORMAT_VERSION = 1

_OBJECT = [("id", pa.string()), ("ra", pa.float64()), ("dec", pa.float64()), ("label", pa.int32())]
_QUALITY = [("bad_pixels", pa.float32()), ("padded", pa.bool_()), ("detail", pa.string())]
_ORIGIN = [("digest", pa.int64()), ("recipe", pa.int64()), ("format_version", pa.int32())]

CUTOUTS = pa.schema(
    [
        *_OBJECT,
        ("group", pa.string()),
        ("status", pa.string()),
        ("image", IMAGE),
        *_QUALITY,
        ("file", pa.string()),
        *_ORIGIN,
    ]
)
SCORES = pa.schema(
    [
        *_OBJECT,
        ("status", pa.string()),
        ("score", pa.float64()),
        ("logit", pa.float64()),
        ("brightness", pa.float64()),
        ("trained_on", pa.bool_()),
        *_QUALITY,
        ("model", pa.string()),
        ("rotations", pa.int32()),
        ("precision", pa.string()),
        ("source", pa.string()),
        ("source_version", pa.int64()),
        ("source_link", pa.string()),
        ("file", pa.string()),
        *_ORIGIN,
    ]
)
# One row for each vote, and one for each frozen object. Rows are only ever added.
LABELS = pa.schema(
    [
        *_OBJECT[:3],
        *((name, pa.string()) for name in ("grader", "grade", "note", "chosen")),
        ("frozen", pa.bool_()),
        *((name, pa.string()) for name in ("graded_at", "imported_at", "file")),
        ("line", pa.int64()),
        *((name, pa.string()) for name in ("status", "detail")),
        ("format_version", pa.int32()),
    ]
)
EMBEDDINGS = SCORES.append(pa.field("embedding", pa.list_(pa.float32())))
# Only mocks have these: the real galaxy that one was painted on, and the one that it lenses.
_LINEAGE = pa.schema([("host_id", pa.string()), ("source_id", pa.string())])
# Tables from lensspark 0.1.0 gain these when they are next written to.
_OPTIONAL = {"precision", "source_link", "file"}

# These are never stored.
FILE = pa.field("_file", pa.string())
KEY = pa.field("_key", pa.string())
# What reading and scoring a stamp comes to.
OUTCOME = pa.schema(map(SCORES.field, ("status", "digest", "bad_pixels", "logit")))
# The stored row that a new one is to replace: what to do with it if the new pixels turn out to be
# absent, and its outcome if that was for the same position and options.
STORED = pa.field(
    "_stored", pa.struct([("if_absent", pa.string()), ("has_same_facts", pa.bool_()), *OUTCOME])
)


def has_columns(stored: pa.Schema, columns: pa.Schema) -> bool:
    """Whether a table is of the kind that has `columns`."""
    return set(columns.names) - _OPTIONAL <= set(stored.names)


def with_key(rows: Rows, columns: Sequence[str]) -> Rows:
    """Add `KEY`: text that two rows share only if they agree in all of `columns`."""
    parts = [rows[name].cast(pa.string()).fill_null("\x1e") for name in columns]
    return with_columns(rows, {KEY.name: pc.binary_join_element_wise(*parts, "\x1f")})


def cutout_columns(*names: str) -> pa.Schema:
    """The schema of these columns of a cutout table."""
    return pa.schema(
        [(CUTOUTS if name in CUTOUTS.names else _LINEAGE).field(name) for name in names]
    )


def assemble(schema: pa.Schema, batch: Rows, columns: Mapping[str, Any] | None = None) -> Rows:
    """A batch in `schema`, each column from `columns`, else from `batch`, else null."""
    if not columns and batch.schema == schema:
        return batch
    available = dict(zip(batch.schema.names, batch.columns, strict=True)) | dict(columns or {})
    arrays = [_as_array(available.get(field.name), field.type, len(batch)) for field in schema]
    return type(batch).from_arrays(arrays, schema=schema)


def widen(stored: pa.Schema | None, new: pa.Schema, origin: str) -> pa.Schema:
    """The schema of a table once rows of `new` join it. Refuses what would lose a value."""
    new = pa.schema([field for field in new if field != STORED])
    if stored is None:
        return new
    added = [field for field in new if field.name not in stored.names]
    for field in new:
        kept = field.type if field in added else stored.field(field.name).type
        if not _holds(kept, field.type):
            raise InputError(
                f"{origin} holds {kept} in column {field.name!r}, and the new rows have "
                f"{field.type}; write to a new table"
            )
    return pa.schema([*stored, *added])


def check_format(rows: pa.RecordBatch, origin: str) -> None:
    """Refuse rows that a later lensspark wrote."""
    newest = max(rows["format_version"].drop_null().unique().to_pylist(), default=FORMAT_VERSION)
    if newest > FORMAT_VERSION:
        raise InputError(
            f"{origin} has table format {newest}, and this lensspark reads up to "
            f"{FORMAT_VERSION}; upgrade lensspark"
        )


def _holds(stored: pa.DataType, new: pa.DataType) -> bool:
    if pa.types.is_nested(stored) or pa.types.is_nested(new):
        return bool(pa.types.is_nested(stored) and pa.types.is_nested(new))
    is_number = pa.types.is_integer(new) or pa.types.is_floating(new)
    is_wider = (stored == pa.float64() and is_number) or (
        stored == pa.int64() and pa.types.is_integer(new)
    )
    return bool(is_wider or stored in (new, pa.string()))


def _as_array(values: Any, kind: pa.DataType, length: int) -> pa.Array:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values if values.type == kind else values.cast(kind)
    if values is None:
        return pa.nulls(length, kind)
    if isinstance(values, str | int | float):
        return pa.repeat(pa.scalar(values, kind), length)
    return pa.array(values, kind, from_pandas=True)
