"""Existing tables whose pixels are arrays."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lensspark.batches import Batches
from lensspark.catalog.columns import standard_schema, standardise
from lensspark.catalog.roles import Roles, find_roles
from lensspark.errors import WITH_PIXELS, InputError, Status, Unusable
from lensspark.imaging.arrays import find_image_column, read_column
from lensspark.imaging.cutouts import Cutouts, crop_centre
from lensspark.imaging.described import choose_bands
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.plan import (
    Plan,
    cutout_schema,
    flag_ids,
    select_where,
    stated_columns,
)
from lensspark.spark.stream import Stream
from lensspark.spark.tables import Table, quoted
from lensspark.storage.rows import check_shape, cutout_rows, usual_shape
from lensspark.storage.schemas import CUTOUTS, FORMAT_VERSION, assemble

_BOOKKEEPING = set(CUTOUTS.names) - {"id", "ra", "dec", "label", "group"}
_CARRIED = {"padded", "file", "host_id", "source_id"}


def plan_arrays(table: Table, catalog: tuple[Stream, Roles] | None, options: IngestOptions) -> Plan:
    """A row for each of the table's, with the catalogue's columns joined by id."""
    image = find_image_column(table.schema, str(table), options.image_col)
    is_ours = "format_version" in table.schema.names
    carried = pa.schema([field for field in table.schema if is_ours and field.name in _CARRIED])
    ignored = {image} | (_BOOKKEEPING | _CARRIED if is_ours else set())
    others = pa.schema([field for field in table.schema if field.name not in ignored])
    in_catalog = catalog[1] if catalog else {}
    given = {role: name for role, name in options.columns.items() if role not in in_catalog}
    roles = find_roles(others.names, str(table), given)
    if "id" not in roles and not {"ra", "dec"} <= roles.keys():
        raise InputError(f"{table} has no column of ids or positions; name one with --id-col")

    pixels = pa.schema([table.schema.field(image)])
    sample = [found for rows in table.sample(pixels) for found in _read(rows[image], options)]
    layouts = [each.layout for rows, each in sample if isinstance(each, Cutouts) for _ in rows]
    usual = usual_shape(layouts)
    schema = cutout_schema(pa.schema([*standard_schema(others, roles), *carried]))
    origin = str(table)

    def convert(batches: Batches) -> Batches:
        for batch in batches:
            objects = standardise(batch.select(others.names), roles, origin)
            for field in carried:
                objects = objects.append_column(field, batch[field.name])
            absent = objects.filter(batch[image].is_null())
            yield from cutout_rows(schema, absent, Unusable(Status.NO_IMAGE, "no pixels"))
            for rows, cutouts in _read(batch[image], options, usual):
                yield from cutout_rows(schema, objects.take(rows), cutouts)

    objects = table.stream(pa.schema([*others, *carried, *pixels])).then(convert, schema).frame()
    if catalog:
        objects, schema = join_catalog(objects, schema, *catalog)
        stated = stated_columns(catalog[0].schema, catalog[1])
    else:  # A cutout table has a label column whether or not anyone gave it labels.
        objects = objects.withColumn("_is_listed", F.lit(not is_ours))
        stated = stated_columns(schema, roles)
    objects, rejected = select_where(objects, options.where)
    objects = objects.withColumn("recipe", F.lit(options.recipes.base)).withColumns(
        {"padded": F.coalesce("padded", F.lit(False)), "_piece": F.lit(0)}
    )

    def read(rows: DataFrame, schema: pa.Schema) -> Stream:
        return Stream.of(rows).map(partial(_drop_flagged_pixels, schema=schema), schema)

    return Plan(
        flag_ids(objects), 1, read, schema, stated, list(set(layouts)), options.recipes, rejected
    )


def join_catalog(
    objects: DataFrame, schema: pa.Schema, catalog: Stream, roles: Roles
) -> tuple[DataFrame, pa.Schema]:
    """Where the catalogue lists an object, its columns take the place of the table's own."""
    fields = [f for f in catalog.schema if f.name in stated_columns(catalog.schema, roles) - {"id"}]
    renamed = [quoted(field.name).alias(f"_new_{field.name}") for field in fields]
    listed = catalog.frame().select("id", *renamed, F.lit(True).alias("_is_listed"))
    own = {name.lower() for name in objects.columns}
    columns = {
        "status": F.when(F.col("_has_row"), F.col("status")).otherwise(Status.NO_IMAGE.value)
    }
    for field in fields:
        new = F.when(F.col("_is_listed"), quoted(f"_new_{field.name}"))
        kind = listed.schema[f"_new_{field.name}"].dataType
        has_own = field.name.lower() in own
        columns[field.name] = new.otherwise(quoted(field.name).try_cast(kind)) if has_own else new
    columns["format_version"] = F.lit(FORMAT_VERSION)
    joined = objects.withColumn("_has_row", F.lit(True)).join(listed, "id", "full")
    joined = joined.withColumns(columns).drop("_has_row", *listed.columns[1:-1])
    taken = {field.name.lower() for field in fields}
    kept = [field for field in schema if field.name.lower() not in taken]
    return joined, cutout_schema(pa.schema(kept + fields))


def _drop_flagged_pixels(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    is_kept = pc.is_in(batch["status"], pa.array(WITH_PIXELS, pa.string()))
    if not is_kept.false_count:
        return assemble(schema, batch)
    emptied = {name: pc.if_else(is_kept, batch[name], None) for name in ("image", "digest")}
    return assemble(schema, batch, emptied)


def _read(
    column: pa.Array, options: IngestOptions, usual: tuple[int, ...] | None = None
) -> Iterator[tuple[np.ndarray, Cutouts | Unusable]]:
    for rows, cutouts in read_column(column, options.bands):
        yield rows, conform(cutouts, options, usual, "the image")


def conform(
    cutouts: Cutouts | Unusable, options: IngestOptions, usual: tuple[int, ...] | None, origin: str
) -> Cutouts | Unusable:
    """In the bands, calibration and size that were asked for; or why they cannot be."""
    if isinstance(cutouts, Unusable):
        return cutouts
    try:
        chosen = choose_bands(cutouts, options.bands)
        cropped = _crop(Cutouts(chosen.pixels, options.request.calibrate(chosen.layout)), options)
        check_shape(cropped.layout, usual, origin)
    except Unusable as fault:
        return fault
    return cropped


def _crop(cutouts: Cutouts, options: IngestOptions) -> Cutouts:
    if options.size is None:
        return cutouts
    side = options.size.pixels(cutouts.layout.pixel_scale)
    bands, height, width = cutouts.layout.shape
    if side > min(height, width):
        raise Unusable(Status.WRONG_SHAPE, f"the image is {width} × {height} px, less than {side}")
    layout = replace(cutouts.layout, shape=(bands, side, side))
    return Cutouts(crop_centre(cutouts.pixels, side), layout)
