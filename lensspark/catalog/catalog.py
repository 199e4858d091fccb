"""A catalogue: files that any worker can read, a part at a time, in the standard columns."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from lensspark.catalog.columns import (
    NONE_GIVEN,
    Given,
    Roles,
    find_roles,
    other_columns,
    read_roles,
    role_fields,
)
from lensspark.catalog.formats.opening import SUFFIXES, naming, open_table
from lensspark.catalog.formats.table import Piece
from lensspark.catalog.storable import legal_name, storable, storable_type
from lensspark.errors import InputError
from lensspark.files import File, find_files


@dataclass(frozen=True)
class Part:
    """One task's share of a catalogue.

    Attributes:
        piece: The rows.
        roles: The columns that play the roles in this file.
        columns: The places of the columns to read.
        others: For each other column kept, by its lower-case name, its place among those read.
    """

    piece: Piece
    roles: Roles
    columns: Sequence[int]
    others: dict[str, int]


@dataclass(frozen=True)
class Catalog:
    """Files opened as one table.

    Attributes:
        roles: The column that plays each role, in the first file that has one.
        schema: The standard columns, then the other columns of all files.
        parts: What `read` takes. Together they hold each row once.
    """

    roles: Roles
    schema: pa.Schema
    parts: list[Part]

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
        parts = []
        for file in find_files(sources, SUFFIXES):
            schema, pieces = open_table(file, given)
            roles = _usable_roles(schema.names, file, given)
            roles = {role: name for role, name in roles.items() if role in (only_roles or roles)}
            others = {}
            for name, place in other_columns(schema.names, roles).items():
                if wanted is None or name.lower() in wanted:
                    others[name.lower()] = place
                    field = pa.field(name, schema.field(place).type)
                    fields[name.lower()] = _merge(fields.get(name.lower(), field), field, file)
            columns = sorted({*map(schema.names.index, roles.values()), *others.values()})
            others = {name: columns.index(place) for name, place in others.items()}
            parts += [Part(piece, roles, columns, others) for piece in pieces]
            all_roles = roles | all_roles
        kept = [field.with_type(storable_type(field.type)) for field in fields.values()]
        return cls(all_roles, pa.schema(role_fields(all_roles) + kept), parts)

    def read(self, part: Part) -> Iterator[pa.RecordBatch]:
        """The rows of `part`, a batch at a time, in `schema`."""
        file = part.piece.file
        with naming(file):
            for batch in part.piece.read(part.columns):
                columns = read_roles(batch, part.roles, file.path)
                for field in list(self.schema)[len(columns) :]:
                    place = part.others.get(field.name.lower())
                    column = pa.nulls(len(batch)) if place is None else storable(batch[place])
                    columns.append(pc.cast(column, field.type))
                yield pa.RecordBatch.from_arrays(columns, schema=self.schema)


def _usable_roles(names: list[str], file: File, given: Given) -> dict[str, str]:
    roles = find_roles(names, file.path, given)
    if not (roles.keys() & {"id", "score", "label"} or roles.keys() >= {"ra", "dec"}):
        raise InputError(
            f"{file.path} has no column of ids or positions among {str(names[:12])[:300]}; it "
            "needs a header with `id`, or `ra` and `dec`, parted by commas, semicolons or tabs"
        )
    return roles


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
