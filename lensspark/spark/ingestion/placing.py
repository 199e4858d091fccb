"""Placing catalogue rows on tiles."""

import numpy as np
import pyarrow as pa

from lensspark.batches import Batches
from lensspark.errors import Status
from lensspark.imaging.size import Size
from lensspark.imaging.tile_index import TileIndex, choose_tiles
from lensspark.imaging.tiles import Tile
from lensspark.storage.recipes import FILES_MASK, OVERLAP_RECIPE, Recipes
from lensspark.storage.schemas import assemble

PLACEMENT = pa.schema(
    {
        "status": pa.string(),
        "detail": pa.string(),
        "padded": pa.bool_(),
        "file": pa.string(),
        "recipe": pa.int64(),
        OVERLAP_RECIPE: pa.int64(),
        "_piece": pa.int32(),
        "_tile": pa.int32(),
        "_share": pa.int32(),
        "_x": pa.float64(),
        "_y": pa.float64(),
    }
)
# Each tile that some rows touch costs as much as a hundred more rows.
_PLACED_TOGETHER_BYTES = 16 << 20


class Placer:
    """Adds the columns of `PLACEMENT` to catalogue rows."""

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
        self._recipes = np.array([recipes.of(tile.name, tile.files) for tile in tiles])
        self._base_recipe = recipes.base

    def __call__(self, batches: Batches) -> Batches:
        waiting: list[pa.RecordBatch] = []
        held = 0
        for batch in batches:
            waiting.append(batch)
            if (held := held + batch.nbytes) > _PLACED_TOGETHER_BYTES:
                yield self._place(pa.concat_batches(waiting))
                waiting, held = [], 0
        if waiting:
            yield self._place(pa.concat_batches(waiting))

    def _place(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        ra, dec = (batch[name].to_numpy(zero_copy_only=False) for name in ("ra", "dec"))
        placements = list(self._index.placements(ra, dec, self._size))
        found, overlap = choose_tiles(placements, len(batch)), np.full(len(ra), self._base_recipe)
        for placement in placements:
            overlap[placement.rows] ^= self._recipes[placement.tile] & FILES_MASK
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
            "recipe": pa.array(self._recipes).take(tile),
            OVERLAP_RECIPE: overlap,
            "_piece": self._pieces[found.tile],
            "_tile": found.tile,
            "_share": share,
            "_x": found.x,
            "_y": found.y,
        }
        return assemble(self._schema, batch, columns)
