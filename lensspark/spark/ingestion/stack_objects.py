"""The objects in stacks, with their ids, positions and labels, and no pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensspark.batches import Batches
from lensspark.catalog import values
from lensspark.catalog.columns import standard_schema, standardise
from lensspark.catalog.roles import Given, Roles, find_roles
from lensspark.console import note
from lensspark.errors import InputError
from lensspark.imaging.classes import labels_of_folders
from lensspark.imaging.parquet_stacks import PATH_COLUMN
from lensspark.imaging.stacks import COLUMN_ROWS, Stack
from lensspark.spark.ingestion.naming import distinct_names
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.plan import number_pieces
from lensspark.spark.ingestion.stack_files import stack_name
from lensspark.spark.stream import Stream, deal, distribute
from lensspark.storage.schemas import assemble

PLACE = pa.schema([("_stack", pa.int32()), ("_row", pa.int64()), ("_piece", pa.int32())])
_ORIGIN = pa.schema([("file", pa.string()), ("recipe", pa.int64())])
_PART_BYTES = 256 << 20
_COLUMN_BYTES = 8


@dataclass(frozen=True)
class StackObjects:
    """`rows` have the columns of `schema`, then each object's file and recipe, and its `PLACE`."""

    rows: Stream
    schema: pa.Schema
    roles: Roles
    pieces: int


def list_objects(
    stacks: Sequence[Stack], given: Given, options: IngestOptions, piece_bytes: int | None
) -> StackObjects:
    """A row for each object, in order. With no id or position, it is named by file and row."""
    roles = _find_roles(stacks, given)
    paths = [stack.files[0].path for stack in stacks]
    names = ["_".join(filter(None, [stack_name(s.files[0]), s.part])) for s in stacks]
    if not all(map(_has_ids, roles)):
        firsts = ["_0" * (stack.count > 1) for stack in stacks]
        names = distinct_names(names, paths, options.table, firsts)
    # A file of many objects counts as a folder: `lenses.npy`.
    folders = [s.files[0].path.rpartition(".")[0] + "/" * (s.count > 1) for s in stacks]
    labels = None if any("label" in each for each in roles) else labels_of_folders(folders)
    schema = _common_schema(stacks, roles)
    listed = pa.schema([*schema, *_ORIGIN, *PLACE])
    # Under another column of ids, an id may be another row.
    recipe_of = options.recipes.of
    recipes = [recipe_of(f"{paths[n]}#{roles[n].get('id')}", s.files) for n, s in enumerate(stacks)]

    parts = []
    for number, stack in enumerate(stacks):
        step = max(1, min(_PART_BYTES, piece_bytes or _PART_BYTES) * stack.count // stack.nbytes)
        parts += [(number, at, min(at + step, stack.count)) for at in range(0, stack.count, step)]
    sizes = [stacks[n].nbytes * (stop - start) // stacks[n].count for n, start, stop in parts]
    pieces = number_pieces(sizes, piece_bytes)

    def read(share: Sequence[int]) -> Batches:
        for part in share:
            number, start, stop = parts[part]
            stack = stacks[number]
            constants = {"file": paths[number], "recipe": recipes[number]}
            constants |= {"_stack": number, "_piece": int(pieces[part])}
            for batch in _standard_rows(stack, roles[number], start, stop):
                rows, start = np.arange(start, start + len(batch)), start + len(batch)
                columns = {**constants, "_row": rows}
                if not _has_ids(roles[number]):
                    columns["id"] = _row_ids(names[number], rows, stack.count)
                if labels:
                    columns["label"] = labels[number]
                yield assemble(listed, batch, columns)

    nbytes = sum(stack.count for stack in stacks) * len(listed) * _COLUMN_BYTES
    rows = Stream.spread(partial(deal, range(len(parts))), read, listed, nbytes)
    played = {role: name for each in roles for role, name in each.items()}
    return StackObjects(rows, schema, played, int(pieces[-1]) + 1)


def _has_ids(roles: Roles) -> bool:
    return "id" in roles or roles.keys() >= {"ra", "dec"}


def _row_ids(name: str, rows: np.ndarray, count: int) -> pa.Array | str:
    numbers = pa.array(rows).cast(pa.string())
    return pc.binary_join_element_wise(name, numbers, "_") if count > 1 else name


def _standard_rows(stack: Stack, roles: Roles, start: int, stop: int) -> Batches:
    if names := stack.schema.names:
        for batch in stack.columns(names, start, stop):
            yield standardise(batch, roles, stack.files[0].path)
    else:
        for first in range(start, stop, COLUMN_ROWS):
            yield pa.record_batch({"id": pa.nulls(min(COLUMN_ROWS, stop - first))})


def _find_roles(stacks: Sequence[Stack], given: Given) -> list[Roles]:
    """Those of each stack. Classes that are not lens and non-lens stay an ordinary column."""
    found: list[Roles] = []
    for stack in stacks:
        # Hugging Face's paths are often blank, or repeat from class to class.
        names = [n for n in stack.schema.names if n != PATH_COLUMN or n in given.values()]
        found.append(find_roles(names, stack.files[0].path, given))
    guessed = [
        (s, roles["label"]) for s, roles in zip(stacks, found, strict=True) if "label" in roles
    ]
    if "label" in given or not any(faults := distribute(_why_not_labels, guessed)):
        return found
    note(next(filter(None, faults)))
    return [{role: name for role, name in roles.items() if role != "label"} for roles in found]


def _why_not_labels(column: tuple[Stack, str]) -> str | None:
    stack, name = column
    for batch in stack.columns([name], 0, stack.count):
        try:
            values.labels(batch[name])
        except (InputError, pa.ArrowException):
            held = ", ".join(sorted(set(map(str, batch[name].to_pylist())))[:6])
            return (
                f"{stack.files[0].path}: {name!r} holds {held}, which are not lens and non-lens; "
                "it is kept as a column, and labels nothing"
            )
    return None


def _common_schema(stacks: Sequence[Stack], roles: Sequence[Roles]) -> pa.Schema:
    schemas = {standard_schema(s.schema, each): s for s, each in zip(stacks, roles, strict=True)}
    try:
        return pa.unify_schemas(list(schemas), promote_options="permissive")
    except pa.ArrowException as error:
        first, *_, last = (stack.files[0].path for stack in schemas.values())
        raise InputError(
            f"files such as {first} and {last} differ in a column's type ({error}); "
            "give each its own --out"
        ) from None
