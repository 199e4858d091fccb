"""Survey tiles, matched to the catalogue by position."""

from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lensspark.catalog.columns import Roles
from lensspark.imaging.cutouts import Layout
from lensspark.imaging.size import Size
from lensspark.imaging.tiles import Tile
from lensspark.spark.ingestion.cutting import cut_objects
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.placing import PLACEMENT, Placer
from lensspark.spark.ingestion.plan import (
    Plan,
    cutout_schema,
    flag_ids,
    number_pieces,
    select_where,
    stated_columns,
)
from lensspark.spark.session import count_cores
from lensspark.spark.stream import Stream, count_tasks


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
    rejected = None
    cuts = options.cuts if isinstance(options.cuts, tuple) else [options.cuts]
    if options.cuts or options.where:
        selected, rejected = select_where(catalog.frame(), *cuts, options.where)
        catalog = Stream.of(selected)
    placed = pa.schema([*catalog.schema, *PLACEMENT])
    tasks = count_tasks(sum(sizes) // piece_count)
    # With few tiles, tasks share each one by strips, so that no core stands idle.
    strips = count_cores() if len(tiles) / piece_count < 4 * count_cores() else 1
    objects = catalog.map(
        Placer(tiles, pieces, strips, size, placed, options.recipes), placed
    ).frame()

    def read(rows: DataFrame, schema: pa.Schema) -> Stream:
        # Spark 4.0 can only hash the shares, which deals them less evenly.
        deal = rows.repartitionById if hasattr(type(rows), "repartitionById") else rows.repartition
        ordered = deal(tasks, F.col("_share")).sortWithinPartitions("_tile", "_y")
        return Stream.of(ordered).then(
            partial(cut_objects, tiles=tiles, size=size, schema=schema), schema
        )

    layouts = list({_cutout_layout(tile, size) for tile in tiles})
    return Plan(
        flag_ids(objects),
        piece_count,
        read,
        schema,
        stated,
        layouts,
        options.recipes,
        rejected,
        skipped,
    )


def _cutout_layout(tile: Tile, size: Size) -> Layout:
    side = size.pixels(tile.pixel_scale)
    return replace(tile.layout, shape=(tile.layout.shape[0], side, side))
