"""From a user's columns to the standard ones: id, ra, dec, label, group, score, then the rest."""

import re
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from lensspark.catalog import values
from lensspark.catalog.storable import legal_name, storable, storable_type, unique_names
from lensspark.errors import InputError
from lensspark.settings import suggest

Roles: TypeAlias = Mapping[str, str]
Given: TypeAlias = Mapping[str, str | None]
NONE_GIVEN: Given = MappingProxyType({})

# In order of preference, as `_spelling` writes them. Euclid's lens release leaves blanks in
# object_id but not in id_str; a logit keeps the order that a saturated probability loses.
_SPELLINGS = {
    "id": "id idstr objectid objid sourceid srcid targetid galaxyid galid lensid candidateid "
    "coaddobjectid lsid ident identifier name objectname objname iauname designation "
    "filename number",
    "ra": "ra rightascension radeg raj2000 ra2000 raicrs coordra alphaj2000 alphawinj2000 "
    "alphasky targetra objra rahms",
    "dec": "dec declination decdeg decj2000 dej2000 dec2000 decicrs deicrs dedeg coorddec "
    "deltaj2000 deltawinj2000 deltasky targetdec objdec decdms decl de",
    "label": "label islens lens truth ytrue truelabel grade expertgrade",
    "group": "group groupid field fieldid tile tileindex tileid",
    "score": "logit logits score probs prob probability plens lensprobability lensprob "
    "prediction pred yscore ypred",
}
_ONLY_WHEN_ASKED = ("group", "score")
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
_UNIT = re.compile(r"[\[(]([^\])]*)[\])]")


def find_roles(names: Iterable[str], origin: str, given: Given = NONE_GIVEN) -> dict[str, str]:
    """The column that plays each role, for the roles that have one.

    `given` names columns outright. Group and score are sought by their usual spellings only where
    it has them as keys, but a column called `group` is always the group.
    """
    names = list(names)
    roles = {role: _named(name, names, origin) for role, name in given.items() if name is not None}
    # Of `ra` and `RA [hms]`, the plain one wins. A column given one role is not guessed another,
    # unless it bears that role's very name.
    spelled = {_spelling(name): name for name in reversed(names) if name not in roles.values()}
    spelled |= {name: name for name in names if name in _TYPES}
    for role in _TYPES.keys() - roles.keys():
        if found := [spelled[word] for word in _sought(role, given) if word in spelled]:
            roles[role] = found[0]
    for role, name in roles.items():
        if names.count(name) > 1:
            raise InputError(f"{origin}: two columns are named {name!r}; keep one as the {role}")
    return {role: roles[role] for role in _TYPES if role in roles}


def count_roles(names: Iterable[str], given: Given) -> int:
    """How many of `names` could play a role: what tells a catalogue's header from its title."""
    known = {spelling for role in _TYPES for spelling in _sought(role, given)}
    known.update(_spelling(name) for name in given.values() if name)
    return len(known.intersection(map(_spelling, names)))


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
            columns[role] = _read_role(role, batch[name], batch.schema.field(name))
        except (InputError, pa.ArrowException) as error:
            raise InputError(f"{origin}, column {name!r}: {error}") from None
    if "id" not in roles and "ra" in roles:
        columns["id"] = values.position_ids(columns["ra"], columns["dec"])
    return list(columns.values())


def _read_role(role: str, column: pa.Array, field: pa.Field) -> pa.Array:
    if role == "id":
        return values.ids(column)
    column = storable(column)
    if role == "label":
        return values.labels(column)
    if role == "group":
        return values.trimmed(pc.cast(column, pa.string()))
    if role == "score":
        return values.numbers(column)
    in_name = _UNIT.search(field.name)
    unit = in_name[1] if in_name else (field.metadata or {}).get(b"unit", b"").decode()
    return values.degrees(column, role, unit.strip().lower())


def _sought(role: str, given: Given) -> list[str]:
    if role in given or role not in _ONLY_WHEN_ASKED:
        return _SPELLINGS[role].split()
    return ["group"] if role == "group" else []


def _spelling(name: str) -> str:
    return re.sub(r"[\W_]", "", _UNIT.sub("", name).lower())


def _named(wanted: str, names: list[str], origin: str) -> str:
    if wanted in names:
        return wanted
    for name in names:
        if legal_name(name).lower() == legal_name(wanted).lower():
            return name
    raise InputError(f"{origin} has no column {wanted!r}; {suggest(wanted, names)}")
