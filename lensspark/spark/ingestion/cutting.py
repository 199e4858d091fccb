"""From placed catalogue rows to cutout rows, in the workers."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lensspark.batches import Batches, with_columns
from lensspark.errors import Status, Unusable
from lensspark.imaging.cutouts import Cutouts, Floats
from lensspark.imaging.cutting import cut
from lensspark.imaging.overlaps import Coverage, bad_share, best_coverage
from lensspark.imaging.size import Size
from lensspark.imaging.tile_index import TileIndex
from lensspark.imaging.tiles import Tile
from lensspark.storage.recipes import OVERLAP_RECIPE
from lensspark.storage.rows import cutout_rows, pixelless_rows
from lensspark.storage.schemas import STORED
from lensspark.storage.writing import BATCH_BYTES

_OUTDONE = Unusable(Status.OFF_TILES, "a tile that this run lacks held more of it")


def cut_objects(batches: Batches, tiles: list[Tile], size: Size, schema: pa.Schema) -> Batches:
    """Cutout rows, for plan rows that arrive in order of tile."""
    cutter = _Cutter(tiles, size, schema)
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        yield pixelless_rows(schema, batch.filter(batch["status"].is_valid()))
        placed = batch.filter(batch["status"].is_null())
        for number in placed["_tile"].unique():
            if waiting and waiting[0]["_tile"][0] != number:
                yield from cutter.cut(pa.concat_batches(waiting))
                waiting = []
            waiting.append(placed.filter(pc.equal(placed["_tile"], number)))
    if waiting:
        yield from cutter.cut(pa.concat_batches(waiting))


class _Cutter:
    def __init__(self, tiles: list[Tile], size: Size, schema: pa.Schema) -> None:
        self._tiles, self._size, self._schema = tiles, size, schema

    def cut(self, objects: pa.RecordBatch) -> Batches:
        """The rows of one tile's objects. A stamp with bad pixels may come from another tile."""
        has_rival = np.asarray(pc.not_equal(objects["recipe"], objects[OVERLAP_RECIPE]))
        has_rival = has_rival | np.isfinite(_stored_share(objects))
        shares = np.zeros(len(objects), np.float32)
        for rows, cutouts in self._read(objects):
            if isinstance(cutouts, Cutouts) and (rivalled := has_rival[rows]).any():
                shares[rows[rivalled]] = bad_share(cutouts.take(rivalled))
                if not (is_final := shares[rows] == 0).all():
                    rows, cutouts = rows[is_final], cutouts.take(is_final)
            if len(rows):
                yield from cutout_rows(self._schema, objects.take(rows), cutouts)
        if shares.any():
            yield from self._cut_best(objects.filter(shares > 0), shares[shares > 0])

    def _cut_best(self, objects: pa.RecordBatch, shares: Floats) -> Batches:
        ra, dec = (objects[name].to_numpy() for name in ("ra", "dec"))
        try:
            coverage = best_coverage(self._index, ra, dec, self._size, shares)
        except Unusable as fault:
            yield from cutout_rows(self._schema, objects, fault)
            return
        place, is_outdone = coverage.place, self._is_outdone(objects, coverage)
        yield from cutout_rows(self._schema, objects.filter(is_outdone), _OUTDONE)
        columns = {"_tile": place.tile, "_x": place.x, "_y": place.y, "padded": place.padded}
        columns["file"] = pa.array([self._tiles[number].name for number in place.tile])
        objects = with_columns(objects, columns | {"recipe": objects[OVERLAP_RECIPE]})
        for number in np.unique(place.tile[~is_outdone]):
            some = objects.filter((place.tile == number) & ~is_outdone)
            for rows, cutouts in self._read(some):
                yield from cutout_rows(self._schema, some.take(rows), cutouts)

    def _is_outdone(self, objects: pa.RecordBatch, coverage: Coverage) -> NDArray[np.bool_]:
        """Whether the stored stamp is fuller, and came from a tile that this run was not given."""
        is_outdone = _stored_share(objects) < coverage.bad_share
        for row in np.flatnonzero(is_outdone):
            given = {_tail(self._tiles[number].name) for number in coverage.tiles[row]}
            stored = objects["_stored_file"][row].as_py()
            # Where no file is recorded, only padding shows that it was another tile.
            is_outdone[row] = _tail(stored) not in given if stored else coverage.place.padded[row]
        return is_outdone

    def _read(
        self, objects: pa.RecordBatch
    ) -> Iterator[tuple[NDArray[np.intp], Cutouts | Unusable]]:
        tile = self._tiles[objects["_tile"][0].as_py()]
        x, y = objects["_x"].to_numpy(), objects["_y"].to_numpy()
        is_uncut = np.ones(len(objects), bool)
        try:
            for rows, cutouts in cut(tile, x, y, self._size, BATCH_BYTES):
                is_uncut[rows] = False
                yield rows, cutouts
        except Unusable as fault:
            yield np.flatnonzero(is_uncut), fault

    @cached_property
    def _index(self) -> TileIndex:
        return TileIndex(self._tiles)


def _stored_share(objects: pa.RecordBatch) -> Floats:
    """The bad share of each stored stamp with this position and these options; NaN for none."""
    if STORED.name not in objects.schema.names:
        return np.full(len(objects), np.nan, np.float32)
    return np.asarray(pc.struct_field(objects[STORED.name], "bad_pixels"), np.float32)


def _tail(path: str) -> str:
    """A file's folder and name, which stay as they are when a project moves."""
    return "/".join(path.split("/")[-2:])
