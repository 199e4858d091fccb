"""Survey tiles, matched to the catalogue by position."""

from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lensspark.catalog.roles import Roles
from lensspark.imaging.cutouts import Layout
from lensspark.imaging.size import Size
from lensspark.imaging.tiles import Tile
from lensspark.spark.ingestion.counters import COUNTERS
from lensspark.spark.ingestion.cutting import cut_objects
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.placing import PLACEMENT, Placer
from lensspark.spark.ingestion.plan import (
    Plan,
    cutout_schema,
    flag_ids,
    number_pieces,
    stated_columns,
)
from lensspark.spark.ingestion.selecting import Selection
from lensspark.spark.packing import PACKED, Packing
from lensspark.spark.session import count_cores
from lensspark.spark.stream import Stream, count_tasks
from lensspark.storage.schemas import CUTOUTS


def plan_tiles(
    tiles: list[Tile],
    skipped: list[str],
    catalog: Stream,
    roles: Roles,
    size: Size,
    options: IngestOptions,
    piece_bytes: int | None,
) -> Plan:
    """A row for each catalogue row that passes the cuts, with the tile that holds it best."""
    sizes = [tile.layout.nbytes for tile in tiles]
    pieces = number_pieces(sizes, piece_bytes)
    piece_count = int(pieces[-1]) + 1
    schema, stated = cutout_schema(catalog.schema), stated_columns(catalog.schema, roles)
    tasks = count_tasks(sum(sizes) // piece_count)
    # With few tiles, tasks share each one by strips, so that no core stands idle.
    strips = count_cores() if len(tiles) / piece_count < 4 * count_cores() else 1
    selection = Selection.of(catalog, options)
    counters = (name for name in catalog.schema.names if name.lower() in COUNTERS)
    packing = Packing.of(catalog.schema, but={*CUTOUTS.names, *selection.tested, *counters})

    def place(rows: Stream) -> Stream:
        placed = pa.schema([*rows.schema, *PLACEMENT])
        return rows.then(Placer(tiles, pieces, strips, size, placed, options.recipes), placed)

    objects = selection.rows(packing.pack, place)
    # Flagging shuffles whole rows. If they are wide, it pays to look at the ids alone first.
    if not (packing.fields and selection.has_distinct_ids()):
        objects = flag_ids(objects)

    def read(rows: DataFrame, schema: pa.Schema) -> Stream:
        # Spark 4.0 can only hash the shares, which deals them less evenly.
        deal = rows.repartitionById if hasattr(type(rows), "repartitionById") else rows.repartition
        ordered = Stream.of(deal(tasks, F.col("_share")).sortWithinPartitions("_tile", "_y"))
        cut = packing.packed(schema) if PACKED.name in rows.columns else schema
        cutouts = ordered.then(partial(cut_objects, tiles=tiles, size=size, schema=cut), cut)
        return packing.unpack(cutouts, schema)

    layouts = list({_cutout_layout(tile, size) for tile in tiles})
    return Plan(
        objects,
        piece_count,
        read,
        schema,
        stated,
        layouts,
        options.recipes,
        selection.rejected,
        skipped,
        packing,
    )


def _cutout_layout(tile: Tile, size: Size) -> Layout:
    side = size.pixels(tile.pixel_scale)
    return replace(tile.layout, shape=(tile.layout.shape[0], side, side))
