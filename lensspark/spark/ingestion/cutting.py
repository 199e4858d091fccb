"""From placed catalogue rows to cutout rows, in the workers."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensspark.batches import Batches
from lensspark.errors import Unusable
from lensspark.imaging.cutting import cut
from lensspark.imaging.size import Size
from lensspark.imaging.tiles import Tile
from lensspark.storage.rows import cutout_rows, pixelless_rows
from lensspark.storage.writing import BATCH_BYTES


def cut_objects(batches: Batches, tiles: list[Tile], size: Size, schema: pa.Schema) -> Batches:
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
