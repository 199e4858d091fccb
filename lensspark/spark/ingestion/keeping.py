"""Which of a catalogue's other columns are read, and which are stored."""

from collections.abc import Collection
from dataclasses import replace
from fnmatch import fnmatchcase

import pyarrow as pa
import pyarrow.compute as pc

from lensspark.batches import Batches
from lensspark.catalog.clashes import refuse_namesakes
from lensspark.catalog.columns import RANGE_INDEX
from lensspark.catalog.roles import Roles
from lensspark.catalog.storable import legal_name
from lensspark.catalog.values import POSITION_ID
from lensspark.errors import InputError
from lensspark.settings import suggest
from lensspark.spark.ingestion.counters import COUNTERS
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.plan import Plan, as_conditions, columns_named
from lensspark.spark.locations import locate
from lensspark.spark.stream import Stream
from lensspark.spark.tables import find_table
from lensspark.storage.schemas import CUTOUTS

# A mock's lineage keeps its galaxy out of both halves of a split.
_ALWAYS_KEPT = {*CUTOUTS.names, "host_id", "source_id"}


def narrow_catalog(catalog: Stream, roles: Roles, options: IngestOptions) -> tuple[Stream, Roles]:
    """`catalog` without the columns that are neither to be stored nor named in a condition."""
    conditions = [*as_conditions(options.cuts), *as_conditions(options.where)]
    refuse_namesakes(catalog.schema, conditions, options.keep_cols or ())
    if (index := (catalog.schema.metadata or {}).get(RANGE_INDEX)) and not options.id_col:
        _refuse_ids_from_positions(options.table, index.decode())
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


def _refuse_ids_from_positions(out: str, index: str) -> None:
    """A table made without the catalogue's pandas `index` would get each object a second time."""

    def has_any(batches: Batches) -> bool:
        return any(pc.match_substring_regex(rows["id"], POSITION_ID).true_count for rows in batches)

    stored = find_table(locate(out)) if out else None
    if stored and any(stored.stream(pa.schema([CUTOUTS.field("id")])).reduce(has_any)):
        raise InputError(
            f"{stored} names objects by their positions, and the catalogue by its index {index!r}; "
            f"give --id-col ra,dec if they are the same objects, or else --id-col {index}"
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
