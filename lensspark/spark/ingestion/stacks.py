"""Stacks: files of many objects, whose pixels the workers read by slices."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lensspark.batches import Batches, with_columns
from lensspark.catalog.roles import Roles
from lensspark.catalog.storable import unique_names
from lensspark.console import note
from lensspark.errors import InputError, Unusable
from lensspark.imaging.arrow import Rows
from lensspark.imaging.cutouts import Cutouts, Layout
from lensspark.imaging.stacks import Read, Stack
from lensspark.imaging.usual_bands import in_usual_bands, usual_bands
from lensspark.spark.ingestion.arrays import conform, join_catalog
from lensspark.spark.ingestion.keeping import narrow_catalog
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.plan import (
    Plan,
    cutout_schema,
    flag_ids,
    select_where,
    stated_columns,
)
from lensspark.spark.ingestion.stack_objects import StackObjects, list_objects
from lensspark.spark.ingestion.stack_order import image_rows
from lensspark.spark.session import count_cores
from lensspark.spark.stream import Stream
from lensspark.storage.rows import cutout_rows, pixelless_rows, usual_shape

_SAMPLED_STACKS, _SAMPLED_ROWS = 5, 5
_WAITING_BYTES = 64 << 20


def plan_stacks(
    stacks: Sequence[Stack],
    skipped: Sequence[str],
    catalog: tuple[Stream, Roles] | None,
    options: IngestOptions,
    piece_bytes: int | None,
) -> Plan:
    """A row for each object in `stacks`, with the catalogue's columns joined."""
    given = {} if catalog else options.columns
    listed = list_objects(stacks, given, options, piece_bytes)
    layouts = _sample_layouts(stacks, options)
    schema, stated = cutout_schema(listed.schema), stated_columns(listed.schema, listed.roles)
    objects = listed.rows.frame()
    objects = objects.withColumns(dict.fromkeys(["status", "detail"], F.lit(None).cast("string")))
    if catalog:
        rows, roles = catalog
        if rows.scan(["id"]).frame().join(objects, "id", "semi").isEmpty():
            rows = _row_for_row(stacks, listed, rows, roles, options)
        rows, roles = narrow_catalog(rows, roles, options)
        objects, schema = join_catalog(objects, schema, rows, roles)
        stated = stated_columns(rows.schema, roles)
    objects, rejected = select_where(objects, options.where)
    objects = objects.withColumns(
        {"padded": F.lit(False), "_piece": F.coalesce("_piece", F.lit(listed.pieces - 1))}
    )

    def read(rows: DataFrame, schema: pa.Schema) -> Stream:
        runs = rows.repartitionByRange(count_cores(), "_stack", "_row")
        reader = partial(
            _read, options=options, shape=usual_shape(layouts), bands=usual_bands(layouts)
        )
        step = partial(_read_objects, stacks=stacks, read=reader, schema=schema)
        return Stream.of(runs.sortWithinPartitions("_stack", "_row")).then(step, schema)

    return Plan(
        flag_ids(objects),
        listed.pieces,
        read,
        schema,
        stated,
        layouts,
        options.recipes,
        rejected,
        skipped,
    )


def _row_for_row(
    stacks: Sequence[Stack],
    listed: StackObjects,
    catalog: Stream,
    roles: Roles,
    options: IngestOptions,
) -> Stream:
    """The catalogue under the stack's ids, if only the order of rows could join the two."""
    path, count = stacks[0].files[0].path, stacks[0].count
    own = listed.rows.select(pa.schema([("id", pa.string())]))
    rows = sum(catalog.scan(["id"]).reduce(lambda batches: sum(map(len, batches))))
    if len(stacks) > 1:
        reason = "several files have no sure order"
    elif "id" in listed.roles or "ra" in listed.roles.keys() & roles.keys():
        reason = "the file has ids or positions of its own"
    elif rows != count:
        reason = f"it has {rows:,} rows for {count:,} images"
    else:
        table = catalog.gather()
        numbers = image_rows(table, roles, options.id_col, path)
        how = "in order" if (np.diff(numbers) > 0).all() else "by their row numbers"
        note(f"{path} has no ids, so its {count:,} images take the catalogue's rows {how}")
        name = unique_names([*table.schema.names, "catalog_id"])[-1]
        theirs = {name: table["id"]} if "id" in roles else {}
        return Stream.of(with_columns(table, {"id": own.gather()["id"].take(numbers), **theirs}))
    example = next(iter(own.map(lambda batch: batch[:1], own.schema).gather()["id"])).as_py()
    raise InputError(
        f"no id in the catalogue is among those of {path}, such as {example!r}; choose the column "
        f"with --id-col. The rows cannot be taken in order, since {reason}"
    )


def _sample_layouts(stacks: Sequence[Stack], options: IngestOptions) -> list[Layout]:
    return [
        cutouts.layout
        for stack in stacks[:: -(-len(stacks) // _SAMPLED_STACKS)]
        for rows, cutouts in _read(stack, np.arange(min(stack.count, _SAMPLED_ROWS)), options)
        if isinstance(cutouts, Cutouts)
        for _ in rows
    ]


def _read(
    stack: Stack,
    rows: Rows,
    options: IngestOptions,
    shape: tuple[int, ...] | None = None,
    bands: tuple[str, ...] | None = None,
) -> Read:
    is_done, path = np.zeros(len(rows), bool), stack.files[0].path
    try:
        for places, cutouts in stack.read(rows, options.bands):
            is_done[places] = True
            found = conform(cutouts, options, shape, path)
            try:
                found = in_usual_bands(found, bands, path) if isinstance(found, Cutouts) else found
            except Unusable as fault:
                found = fault
            yield places, found
    except Unusable as fault:
        yield np.flatnonzero(~is_done), fault


def _read_objects(
    batches: Batches, stacks: Sequence[Stack], read: partial[Read], schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    waiting: list[pa.RecordBatch] = []

    def read_waiting() -> Batches:
        objects = pa.concat_batches(waiting)
        waiting.clear()
        stack = stacks[objects["_stack"][0].as_py()]
        for places, cutouts in read(stack, objects["_row"].to_numpy()):
            yield from cutout_rows(schema, objects.take(places), cutouts)

    # A stack's rows are read together, since each opening of a zipped one starts from its top.
    for batch in batches:
        yield pixelless_rows(schema, batch.filter(batch["status"].is_valid()))
        objects = batch.filter(batch["status"].is_null())
        numbers, starts, counts = np.unique(
            objects["_stack"], return_index=True, return_counts=True
        )
        for number, start, count in zip(numbers, starts, counts, strict=True):
            is_full = sum(each.nbytes for each in waiting) > _WAITING_BYTES
            if waiting and (is_full or waiting[0]["_stack"][0].as_py() != number):
                yield from read_waiting()
            waiting.append(objects.slice(start, count))
    if waiting:
        yield from read_waiting()
