"""Survey tiles, matched to the catalogue by position."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lensspark.batches import Batches
from lensspark.catalog.columns import Roles
from lensspark.errors import InputError, Status, Unusable
from lensspark.files import File
from lensspark.imaging.cutouts import Layout
from lensspark.imaging.cutting import cut
from lensspark.imaging.size import Size
from lensspark.imaging.tile_index import TileIndex
from lensspark.imaging.tiles import Tile, describe_tile, group_tiles
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.plan import (
    Plan,
    cutout_schema,
    flag_ids,
    number_pieces,
    select_where,
    stated_columns,
)
from lensspark.spark.session import count_cores
from lensspark.spark.stream import Stream, count_tasks, distribute
from lensspark.storage.recipes import Recipes
from lensspark.storage.rows import cutout_rows, pixelless_rows
from lensspark.storage.schemas import assemble
from lensspark.storage.writing import BATCH_BYTES

_PLACEMENT = pa.schema(
    {
        "status": pa.string(),
        "detail": pa.string(),
        "padded": pa.bool_(),
        "file": pa.string(),
        "recipe": pa.int64(),
        "_version": pa.string(),
        "_piece": pa.int32(),
        "_tile": pa.int32(),
        "_share": pa.int32(),
        "_x": pa.float64(),
        "_y": pa.float64(),
    }
)


def plan_tiles(
    files: list[File],
    catalog: Stream,
    roles: Roles,
    size: Size,
    options: IngestOptions,
    piece_bytes: int | None,
) -> Plan:
    """A row for each catalogue row that passes the cuts, with the tile that holds it best."""
    tiles, skipped = index_tiles(files, options)
    sizes = [tile.layout.nbytes for tile in tiles]
    pieces = number_pieces(sizes, piece_bytes)
    piece_count = int(pieces[-1]) + 1
    schema, stated = cutout_schema(catalog.schema), stated_columns(catalog.schema, roles)
    rejected = None
    if options.cuts or options.where:
        selected, rejected = select_where(catalog.frame(), options.cuts, options.where)
        catalog = Stream.of(selected)
    placed = pa.schema([*catalog.schema, *_PLACEMENT])
    tasks = count_tasks(sum(sizes) // piece_count)
    # With few tiles, tasks share each one by strips, so that no core stands idle.
    strips = count_cores() if len(tiles) / piece_count < 4 * count_cores() else 1
    objects = catalog.map(
        _Placer(tiles, pieces, strips, size, placed, options.recipes), placed
    ).frame()

    def read(rows: DataFrame, schema: pa.Schema) -> Stream:
        # Spark 4.0 can only hash the shares, which deals them less evenly.
        deal = rows.repartitionById if hasattr(type(rows), "repartitionById") else rows.repartition
        ordered = deal(tasks, F.col("_share")).sortWithinPartitions("_tile", "_y")
        return Stream.of(ordered).then(partial(_cut, tiles=tiles, size=size, schema=schema), schema)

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


def index_tiles(files: list[File], options: IngestOptions) -> tuple[list[Tile], list[str]]:
    """Read every tile's headers. Also gives the reason for each that is of no use."""
    groups = group_tiles(files, options.bands, options.tile_names)
    described = distribute(partial(_describe, options=options), groups)
    tiles = [tile for each in described if isinstance(each, list) for tile in each]
    skipped = [each for each in described if isinstance(each, str)]
    if not tiles:
        reason = skipped[0] if skipped else f"no file's name fits {options.tile_names}"
        raise InputError(f"none of the {len(files):,} files is a usable tile: {reason}")
    return tiles, skipped


def has_wcs(files: list[File], options: IngestOptions) -> bool:
    """Whether any of the first few files could be cut as a tile."""
    groups = group_tiles(files, options.bands, options.tile_names)[:8]
    return any(isinstance(_describe(group, options), list) for group in groups)


def _describe(files: Sequence[File], options: IngestOptions) -> list[Tile] | str:
    try:
        return describe_tile(files, options.bands, options.zero_point)
    except Unusable as fault:
        return fault.detail


def _cutout_layout(tile: Tile, size: Size) -> Layout:
    side = size.pixels(tile.pixel_scale)
    return replace(tile.layout, shape=(tile.layout.shape[0], side, side))


class _Placer:
    """Adds the columns of `_PLACEMENT` to catalogue rows."""

    def __init__(
        self,
        tiles: list[Tile],
        pieces: np.ndarray,
        strips: int,
        size: Size,
        schema: pa.Schema,
        recipes: Recipes,
    ) -> None:
        self._index, self._size, self._schema = TileIndex(tiles), size, schema
        self._pieces, self._strips = pieces, strips
        self._heights = np.array([tile.shape[0] for tile in tiles])
        self._names = pa.array([tile.name for tile in tiles])
        self._versions = pa.array([tile.version for tile in tiles])
        self._recipes = pa.array([recipes.of(tile.name, tile.version) for tile in tiles])

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        ra, dec = (batch[name].to_numpy(zero_copy_only=False) for name in ("ra", "dec"))
        found = self._index.assign(ra, dec, self._size)
        tile = pa.array(found.tile, mask=found.tile < 0)
        fault = pa.array(np.isfinite(ra + dec).astype(np.int8), mask=found.tile >= 0)
        strip = np.nan_to_num(found.y / self._heights[found.tile] * self._strips).astype(np.int32)
        # Objects on no tile may be most of a catalogue, so they are dealt out in turn.
        share = np.where(found.tile < 0, np.arange(len(batch)), found.tile * self._strips + strip)
        columns = {
            "status": pa.array([Status.NO_POSITION, Status.OFF_TILES]).take(fault),
            "detail": pa.array(["it has no ra and dec", "its position is on no tile"]).take(fault),
            "padded": found.padded,
            "file": self._names.take(tile),
            "recipe": self._recipes.take(tile),
            "_version": self._versions.take(tile),
            "_piece": self._pieces[found.tile],
            "_tile": found.tile,
            "_share": share,
            "_x": found.x,
            "_y": found.y,
        }
        return assemble(self._schema, batch, columns)


def _cut(batches: Batches, tiles: list[Tile], size: Size, schema: pa.Schema) -> Batches:
    """Cutout rows, for plan rows that arrive in order of tile."""
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        yield pixelless_rows(schema, batch.filter(batch["status"].is_valid()))
        placed = batch.filter(batch["status"].is_null())
        for number in placed["_tile"].unique():
            if waiting and waiting[0]["_tile"][0] != number:
                yield from _cut_tile(waiting, tiles, size, schema)
                waiting = []
            waiting.append(placed.filter(pc.equal(placed["_tile"], number)))
    if waiting:
        yield from _cut_tile(waiting, tiles, size, schema)


def _cut_tile(
    batches: list[pa.RecordBatch], tiles: list[Tile], size: Size, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    objects = pa.concat_batches(batches)
    tile = tiles[objects["_tile"][0].as_py()]
    x, y = objects["_x"].to_numpy(), objects["_y"].to_numpy()
    is_uncut = np.ones(len(objects), bool)
    try:
        for rows, cutouts in cut(tile, x, y, size, BATCH_BYTES):
            is_uncut[rows] = False
            yield from cutout_rows(schema, objects.take(rows), cutouts)
    except Unusable as fault:
        yield from cutout_rows(schema, objects.filter(is_uncut), fault)
