"""From a user's columns to the standard ones: id, ra, dec, label, group, score, then the rest."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from lensspark.catalog import angles, values
from lensspark.catalog.roles import (
    UNIT_IN_NAME,
    Given,
    Roles,
    ask_for_positions,
    find_roles,
    parts_of,
)
from lensspark.catalog.storable import legal_name, storable, storable_type, unique_names
from lensspark.errors import InputError

# In a schema's metadata: the file holds several tables of these columns.
SEVERAL_TABLES = b"several_tables"
# In a field's metadata: it is made from pandas' note of an index. In a catalogue's: so are its ids.
RANGE_INDEX = b"range_index"
_TYPES = {
    "id": pa.string(),
    "ra": pa.float64(),
    "dec": pa.float64(),
    "label": pa.int32(),
    "group": pa.string(),
    "score": pa.float64(),
}
_CUTOUT_COLUMNS = {"status", "detail", "image", "digest", "recipe", "bad_pixels", "padded", "file"}
_CUTOUT_COLUMNS |= {"format_version", "host_id", "source_id"}


def file_roles(schema: pa.Schema, origin: str, given: Given, files: int = 1) -> dict[str, str]:
    """`find_roles` for one of a catalogue's `files`. Refuses one that names no objects."""
    is_one_of_several = files > 1 or SEVERAL_TABLES in (schema.metadata or {})
    roles = find_roles(schema.names, origin, given, is_one_of_several)
    if not given.get("id") and has_ids_from_index(schema, roles):  # A true column comes first.
        names = [name for name in schema.names if name != roles["id"]]
        if other := find_roles(names, origin, given, is_one_of_several).get("id"):
            roles["id"] = other
    if not (roles.keys() & {"id", "score", "label"} or roles.keys() >= {"ra", "dec"}):
        raise InputError(
            f"{origin} has no column of ids or positions among {str(schema.names[:12])[:300]}; it "
            f"needs a header. If that is it, give --id-col, or {ask_for_positions(schema.names)}"
        )
    return roles


def has_ids_from_index(schema: pa.Schema, roles: Roles) -> bool:
    return any(f.name == roles.get("id") and RANGE_INDEX in (f.metadata or {}) for f in schema)


def role_fields(roles: Roles) -> list[pa.Field]:
    """The columns that every standard table starts with."""
    return [pa.field(*field) for field in _TYPES.items() if field[0] != "score" or "score" in roles]


def other_columns(names: Iterable[str], roles: Roles) -> dict[str, int]:
    """The columns that follow the standard ones: the stored name of each, and its place."""
    # A column such as `grade` or `field` stays beside its role, so that a filter can name it.
    replaced = {
        name
        for role, name in roles.items()
        if role in ("id", "ra", "dec") or role == legal_name(name).lower()
    }
    ours = _CUTOUT_COLUMNS.union(field.name for field in role_fields(roles))
    legal = {place: legal_name(name) for place, name in enumerate(names) if name not in replaced}
    stored = (f"catalog_{name}" if name.lower() in ours else name for name in legal.values())
    return dict(zip(unique_names(stored), legal, strict=True))


def standard_schema(schema: pa.Schema, roles: Roles) -> pa.Schema:
    """The schema of what `standardise` makes from batches of `schema`."""
    others = other_columns(schema.names, roles).items()
    return pa.schema(
        role_fields(roles) + [(name, storable_type(schema.field(at).type)) for name, at in others]
    )


def standardise(batch: pa.RecordBatch, roles: Roles, origin: str) -> pa.RecordBatch:
    """`batch` in the standard columns. Without an id column, ids are made from the positions."""
    others = [storable(batch[at]) for at in other_columns(batch.schema.names, roles).values()]
    return pa.RecordBatch.from_arrays(
        read_roles(batch, roles, origin) + others, schema=standard_schema(batch.schema, roles)
    )


def read_roles(batch: pa.RecordBatch, roles: Roles, origin: str) -> list[pa.Array]:
    """The values of `role_fields`, checked."""
    columns = {field.name: pa.nulls(batch.num_rows, field.type) for field in role_fields(roles)}
    for role, name in roles.items():
        try:
            if role != "label" or not _is_segment_number(batch, roles):
                columns[role] = _read_role(role, batch.select(parts_of(name, batch.schema.names)))
        except (InputError, pa.ArrowException) as error:
            raise InputError(f"{origin}, column {name!r}: {error}") from None
    if "id" not in roles and roles.keys() >= {"ra", "dec"}:
        columns["id"] = values.position_ids(columns["ra"], columns["dec"])
    return list(columns.values())


def _read_role(role: str, parts: pa.RecordBatch) -> pa.Array:
    if role == "id":
        return _joined([values.ids(part) for part in parts.columns])
    columns = [storable(part) for part in parts.columns]
    if role == "group":
        return _joined([values.trimmed(pc.cast(part, pa.string())) for part in columns])
    if role in ("ra", "dec"):
        return _read_angle(role, columns, parts.schema.field(0))
    if len(columns) > 1:
        raise InputError(f"the {role} must be one column")
    return values.labels(columns[0]) if role == "label" else values.numbers(columns[0])


def _read_angle(axis: str, columns: list[pa.Array], field: pa.Field) -> pa.Array:
    stated = (field.metadata or {}).get(b"unit", b"").decode()
    if "1950" in field.name + stated:
        raise InputError("it is for the equinox B1950; convert the positions to J2000 or ICRS")
    if columns[1:]:
        return angles.from_parts(columns, axis)
    in_name = [*UNIT_IN_NAME.findall(field.name), *re.findall(r"(?i)(rad|hours)$", field.name)]
    return angles.degrees(columns[0], axis, [*in_name, stated])


def _joined(parts: list[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "_") if parts[1:] else parts[0]


def _is_segment_number(batch: pa.RecordBatch, roles: Roles) -> bool:
    """Whether `label` is photutils's: it counts objects from 1, and nothing else names them."""
    if roles["label"] != "label" or roles.get("id", "label") != "label":
        return False
    text = pc.cast(batch["label"], pa.string())
    counts = pc.unique(text.filter(pc.match_substring_regex(text, r"^[1-9]\d*$")))
    return len(counts) == len(text) and counts[:2].to_pylist() != ["1"]
