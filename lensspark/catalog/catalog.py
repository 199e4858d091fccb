"""A catalogue: files that any worker can read, a part at a time, in the standard columns."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from lensspark.batches import resized
from lensspark.catalog.clashes import Origin, disagreements, namesakes
from lensspark.catalog.columns import (
    RANGE_INDEX,
    file_roles,
    has_ids_from_index,
    other_columns,
    read_roles,
    role_fields,
)
from lensspark.catalog.cuts import Mask, Sieve
from lensspark.catalog.formats.opening import naming, open_table, suffixes_for
from lensspark.catalog.formats.parquet import RowGroups
from lensspark.catalog.formats.table import Piece, Table, batch_rows
from lensspark.catalog.hats import LEAF_SUFFIXES, find_hats
from lensspark.catalog.roles import NONE_GIVEN, Given, Roles, parts_of
from lensspark.catalog.storable import legal_name, storable, storable_type
from lensspark.errors import InputError
from lensspark.files import File, find_files


@dataclass(frozen=True)
class Part:
    """One task's share of a catalogue.

    Attributes:
        piece: The rows.
        roles: The columns that play the roles in this file.
        places: Where in the file each column of the catalogue is made from, by its lower-case name.
    """

    piece: Piece
    roles: Roles
    places: dict[str, list[int]]

    def roles_for(self, schema: pa.Schema) -> dict[str, str]:
        """Those of `roles` that the columns of `schema` are made from."""
        needed = set(schema.names)
        if "id" in needed and "id" not in self.roles:
            needed |= {"ra", "dec"}
        return {role: name for role, name in self.roles.items() if role in needed}

    def columns_for(self, schema: pa.Schema) -> list[int]:
        """The places to read for `schema`: at least one, so that the rows are counted."""
        names = [*self.roles_for(schema), *map(str.lower, schema.names)]
        return sorted({place for name in names for place in self.places.get(name, ())}) or [0]

    def convert(self, rows: pa.RecordBatch, read: list[int], schema: pa.Schema) -> pa.RecordBatch:
        """From `rows` of the columns at the places `read` to `schema`."""
        roles, by_place = self.roles_for(schema), dict(zip(read, rows.columns, strict=True))
        standard = {}
        if roles:
            values = read_roles(rows, roles, self.piece.file.path)
            standard = dict(zip((field.name for field in role_fields(roles)), values, strict=True))
        columns = []
        for field in schema:
            if field.name in standard:
                column = standard[field.name]
            elif places := self.places.get(field.name.lower()):
                column = by_place[places[0]]
            else:
                column = pa.nulls(len(rows), field.type)
            is_ready = column.type == field.type
            columns.append(column if is_ready else pc.cast(storable(column), field.type))
        return pa.RecordBatch.from_arrays(columns, schema=schema)


@dataclass(frozen=True)
class Catalog:
    """Files opened as one table.

    Attributes:
        roles: The column that plays each role, in the first file that has one.
        schema: The standard columns, then the other columns of all files.
        parts: What `read` takes. Together they hold each row once.
        unreadable: Why a column cannot be merged from its files, by its lower-case name.
    """

    roles: Roles
    schema: pa.Schema
    parts: list[Part]
    unreadable: dict[str, str]

    @classmethod
    def open(
        cls,
        sources: Sequence[str],
        given: Given = NONE_GIVEN,
        only: Collection[str] | None = None,
        only_roles: Collection[str] | None = None,
    ) -> Self:
        """Read the headers of the files, folders and globs in `sources`.

        `given` is as for `find_roles`. `only` names the other columns to keep, and `only_roles`
        the roles to fill; by default, all.
        """
        wanted = None if only is None else {legal_name(name).lower() for name in only}
        all_roles: dict[str, str] = {}
        fields: dict[str, pa.Field] = {}
        origins = defaultdict(list)
        remarks = {}
        parts = []
        for file, (schema, pieces), roles in _open_tables(sources, given):
            roles = {role: name for role, name in roles.items() if role in (only_roles or roles)}
            names = schema.names
            places = {
                role: [*map(names.index, parts_of(name, names))] for role, name in roles.items()
            }
            for name, place in other_columns(names, roles).items():
                if wanted is None or name.lower() in wanted:
                    places[name.lower()] = [place]
                    field = pa.field(name, schema.field(place).type)
                    fields[name.lower()] = _merge(fields.get(name.lower(), field), field, file)
                    unit = (schema.field(place).metadata or {}).get(b"unit", b"").decode()
                    origins[name.lower()].append(Origin(file.path, names[place], name, unit))
            parts += [Part(piece, roles, places) for piece in pieces]
            all_roles = roles | all_roles
            if has_ids_from_index(schema, roles):
                remarks[RANGE_INDEX] = roles["id"]
        kept = [field.with_type(storable_type(field.type)) for field in fields.values()]
        standard = pa.schema(role_fields(all_roles) + kept)
        remarks |= namesakes(origins, standard.names)
        return cls(all_roles, standard.with_metadata(remarks), parts, dict(disagreements(origins)))

    def read(
        self, part: Part, schema: pa.Schema | None = None, sieve: Sieve | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The rows of `part` that pass `sieve`, a batch at a time.

        `schema` is some of the catalogue's columns, and by default all. No others are read.
        """
        schema = self.schema if schema is None else schema
        for name in map(str.lower, [*schema.names, *(sieve.columns if sieve else ())]):
            if name in self.unreadable:
                raise InputError(self.unreadable[name])
        columns = part.columns_for(schema)
        with naming(part.piece.file):
            if sieve is None:
                batches = part.piece.read(columns)
            else:
                tested = pa.schema(map(self.schema.field, sieve.columns))
                columns = sorted({*columns, *part.columns_for(tested)})
                batches = resized(_sifted(part, columns, tested, sieve), batch_rows(len(columns)))
            for batch in batches:
                yield part.convert(batch, columns, schema)


def _open_tables(
    sources: Sequence[str], given: Given
) -> Iterator[tuple[File, Table, dict[str, str]]]:
    """Each loose file or HATS catalogue: a file to name, its table, and its roles."""
    loose, seen = set[File](), set[File]()
    for source in sources:
        files = find_files([source], tuple(dict.fromkeys(suffixes_for([source]) + LEAF_SUFFIXES)))
        if not (hats := find_hats(files, source)):
            loose.update(files)
        elif leaves := [leaf for leaf in hats.leaves if leaf not in seen]:
            seen.update(leaves)
            table = replace(hats, leaves=leaves).open()
            yield leaves[0], table, file_roles(table[0], hats.folder, hats.with_positions(given))
    for file in sorted(loose):
        table = open_table(file, given)
        yield file, table, file_roles(table[0], file.path, given, len(loose))


def _sifted(
    part: Part, columns: list[int], tested: pa.Schema, sieve: Sieve
) -> Iterator[pa.RecordBatch]:
    """The `columns` of the rows that pass, as the file has them."""
    first = part.columns_for(tested)

    def passes(rows: pa.RecordBatch) -> Mask:
        return sieve.passes(part.convert(rows, first, tested))

    if isinstance(part.piece, RowGroups):
        return part.piece.read_where(columns, first, passes)
    among_all = list(map(columns.index, first))
    return (rows.filter(passes(rows.select(among_all))) for rows in part.piece.read(columns))


def _merge(known: pa.Field, new: pa.Field, file: File) -> pa.Field:
    """The field that holds one column of two files."""
    if pa.types.is_null(new.type) or pa.types.is_null(known.type):
        return known if pa.types.is_null(new.type) else known.with_type(new.type)
    kinds = [storable_type(known.type), storable_type(new.type)]
    try:
        schemas = [pa.schema([(known.name, kind)]) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0)
    except pa.ArrowException:
        if not any(map(pa.types.is_nested, kinds)):
            return known.with_type(pa.string())
        raise InputError(
            f"{file.path}: column {new.name!r} holds {kinds[1]}, but {kinds[0]} in an earlier "
            "file; give it one type, or read the files separately"
        ) from None
