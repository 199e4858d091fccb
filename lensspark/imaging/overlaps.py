"""Choosing, among overlapping tiles, the one with the most real pixels for each stamp."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lensspark.imaging import quality
from lensspark.imaging.cutouts import Cutouts, Floats
from lensspark.imaging.cutting import cut
from lensspark.imaging.size import Size
from lensspark.imaging.sky_grid import Doubles
from lensspark.imaging.tile_index import Assignment, TileIndex, choose_tiles

_BATCH_BYTES = 16 * 2**20


class Coverage(NamedTuple):
    """For each object: its place, the share of its stamp that is bad there, and all its tiles."""

    place: Assignment
    bad_share: Floats
    tiles: list[list[int]]


def bad_share(cutouts: Cutouts) -> Floats:
    """Of each stamp's pixels, shaped (n,). All of a blank stamp's are bad."""
    share, is_blank = quality.inspect(cutouts.pixels)
    return np.where(is_blank, np.float32(1), share)


def best_coverage(
    index: TileIndex, ra: Doubles, dec: Doubles, size: Size, first_share: Floats
) -> Coverage:
    """Try the other tiles of objects whose stamps have `first_share` bad where `index` puts them.

    Raises:
        Unusable: If one of those tiles cannot be read.
    """
    placements = list(index.placements(ra, dec, size))
    best, least = choose_tiles(placements, len(ra)), first_share.copy()
    first = best.tile.copy()
    tiles: list[list[int]] = [[] for _ in ra]
    for number, rows, x, y, margin in placements:
        for row in rows:
            tiles[row].append(number)
        tried: NDArray[np.intp] = np.flatnonzero((first[rows] != number) & (least[rows] > 0))
        if not len(tried):
            continue
        for done, cutouts in cut(index.tiles[number], x[tried], y[tried], size, _BATCH_BYTES):
            share = bad_share(cutouts)
            wins = share < least[rows[tried[done]]]
            places = tried[done][wins]
            won = rows[places]
            least[won], best.tile[won], best.padded[won] = share[wins], number, margin[places] < 0
            best.x[won], best.y[won] = x[places], y[places]
    return Coverage(best, least, tiles)
