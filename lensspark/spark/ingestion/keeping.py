"""Which of a catalogue's other columns are read, and which are stored."""

from collections.abc import Collection
from dataclasses import replace
from fnmatch import fnmatchcase

import pyarrow as pa

from lensspark.catalog.clashes import refuse_namesakes
from lensspark.catalog.roles import Roles
from lensspark.catalog.storable import legal_name
from lensspark.errors import InputError
from lensspark.settings import suggest
from lensspark.spark.ingestion.counters import COUNTERS
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.plan import Plan, as_conditions, columns_named
from lensspark.spark.stream import Stream
from lensspark.storage.schemas import CUTOUTS

# A mock's lineage keeps its galaxy out of both halves of a split.
_ALWAYS_KEPT = {*CUTOUTS.names, "host_id", "source_id"}


def narrow_catalog(catalog: Stream, roles: Roles, options: IngestOptions) -> tuple[Stream, Roles]:
    """`catalog` without the columns that are neither to be stored nor named in a condition."""
    conditions = [*as_conditions(options.cuts), *as_conditions(options.where)]
    refuse_namesakes(catalog.schema, conditions, options.keep_cols or ())
    unkept = _unkept(catalog.schema, roles, options)
    unread = _unneeded(unkept) - columns_named(catalog.schema, *conditions)
    return (catalog.scan(set(catalog.schema.names) - unread) if unread else catalog), roles


def keep_columns(plan: Plan, catalog: tuple[Stream, Roles] | None, options: IngestOptions) -> Plan:
    """`plan` with only `keep_cols` of the other columns: the catalogue's, else the source's."""
    schema, roles = (catalog[0].schema, catalog[1]) if catalog else (plan.schema, options.columns)
    if not (unkept := _unkept(schema, roles, options)):
        return plan
    return replace(
        plan,
        objects=plan.objects.drop(*_unneeded(unkept)),
        schema=pa.schema([field for field in plan.schema if field.name not in unkept]),
        stated=set(plan.stated) - unkept,
    )


def _unneeded(unkept: set[str]) -> set[str]:
    """`refuse_second_ids` looks at counters, even if they are not stored."""
    return {name for name in unkept if name.lower() not in COUNTERS}


def _unkept(schema: pa.Schema, roles: Roles, options: IngestOptions) -> set[str]:
    patterns = options.keep_cols
    if patterns is None:
        return set()
    unkept = set(schema.names) - _ALWAYS_KEPT
    # A column that became the id or a position is stored anyway, so naming it is no mistake.
    known = [*schema.names, *map(legal_name, roles.values())]
    for pattern in filter(None, patterns):
        if pattern.lower() != "none":
            unkept -= _matching(pattern, known)
    return unkept


def _matching(pattern: str, names: Collection[str]) -> set[str]:
    """Those that `pattern` names, as they are stored or as the catalogue writes them."""
    written = {each.lower() for each in (legal_name(pattern), f"catalog_{legal_name(pattern)}")}
    if "*" in pattern or "?" in pattern:
        found = {name for name in names if fnmatchcase(name.lower(), pattern.lower())}
    else:
        found = {name for name in names if name.lower() in written}
    if not found:
        raise InputError(f"--keep-cols: there is no column {pattern!r}; {suggest(pattern, names)}")
    return found
