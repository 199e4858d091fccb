"""Catalogues and score lists, read in the workers and put in the standard columns."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import TypeAlias

import pyarrow as pa
from pyspark.sql import DataFrame

from lensspark import stores
from lensspark.batches import Batches
from lensspark.catalog.catalog import Catalog, Part
from lensspark.catalog.columns import other_columns, read_roles, role_fields, standard_schema
from lensspark.catalog.cuts import Sieve
from lensspark.catalog.roles import Given, Roles, find_roles, role_columns
from lensspark.catalog.storable import storable
from lensspark.spark.locations import locate
from lensspark.spark.stream import Stream, deal
from lensspark.spark.tables import TableLike, open_table
from lensspark.storage.snapshot import DELTA_LOG, list_files
from lensspark.storage.writing import FILE_PREFIX

Sources: TypeAlias = TableLike | Sequence[TableLike]


def as_list(sources: Sources) -> list[TableLike]:
    return [sources] if isinstance(sources, DataFrame | str | PathLike) else list(sources)


def inputs_of(*given: Sources | None) -> list[TableLike]:
    return [each for sources in given if sources is not None for each in as_list(sources)]


def is_table(source: TableLike) -> bool:
    """Whether `source` is a DataFrame, a named table, Delta or our own, rather than loose files."""
    if isinstance(source, DataFrame):
        return True
    location = locate(source)
    if location.is_name:
        return True
    try:
        filesystem, path = stores.filesystem(location.text)
        return filesystem.isdir(f"{path}/{DELTA_LOG}") or (
            location.is_direct
            and any(stores.any_path(location.text).glob(f"{FILE_PREFIX}*.parquet"))
        )
    except (ImportError, OSError, TypeError, ValueError):
        if location.is_direct:
            raise
        return not location.text.startswith("http")  # Only Spark may know such a URI.


def open_catalog(
    sources: Sources,
    given: Given,
    only: Collection[str] | None = None,
    only_roles: Collection[str] | None = None,
) -> tuple[Stream, Roles]:
    """The rows of a table or of catalogue files, and the column that played each role.

    The other arguments are as for `Catalog.open`.
    """
    first, *others = as_list(sources)
    if not others and is_table(first):
        return _read_table(first, given, only, only_roles)
    for location in map(locate, map(str, (first, *others))):
        if location.is_direct:
            list_files(location.text)  # refuses a folder that holds a table
    catalog = Catalog.open([str(source) for source in (first, *others)], given, only, only_roles)

    return _read_files(catalog, catalog.schema, None), catalog.roles


def _read_files(catalog: Catalog, schema: pa.Schema, sieve: Sieve | None) -> Stream:
    def read(parts: Sequence[Part]) -> Batches:
        return (batch for part in parts for batch in catalog.read(part, schema, sieve))

    nbytes = sum(file.size for file in {part.piece.file for part in catalog.parts})
    rows = Stream.spread(partial(deal, catalog.parts), read, schema, nbytes)
    return replace(rows, reopen=partial(_read_files, catalog))


def _read_table(
    source: TableLike,
    given: Given,
    only: Collection[str] | None,
    only_roles: Collection[str] | None,
) -> tuple[Stream, Roles]:
    table = open_table(source)
    roles = find_roles(table.schema.names, str(table), given)
    roles = {role: name for role, name in roles.items() if role in (only_roles or roles)}
    role_names = role_columns(roles, table.schema.names)
    wanted = {
        name.lower() for name in (*role_names, *(table.schema.names if only is None else only))
    }
    schema = pa.schema([field for field in table.schema if field.name.lower() in wanted])
    others = {name: schema.names[at] for name, at in other_columns(schema.names, roles).items()}
    standard, origin = standard_schema(schema, roles), str(table)

    def reopen(chosen: pa.Schema, sieve: Sieve | None) -> Stream:
        names = {*chosen.names, *(sieve.columns if sieve else ())}
        kept = {name: own for name, own in others.items() if name in names}
        made = pa.schema([*role_fields(roles), *map(standard.field, kept)])

        def convert(batch: pa.RecordBatch) -> pa.RecordBatch:
            columns = [storable(batch[own]) for own in kept.values()]
            return pa.record_batch(read_roles(batch, roles, origin) + columns, schema=made)

        read = {*role_names, *kept.values()}
        rows = table.stream(pa.schema([field for field in schema if field.name in read]))
        return replace(rows.map(convert, made).scan(chosen.names, sieve), reopen=reopen)

    return reopen(standard, None), roles
