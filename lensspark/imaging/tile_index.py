"""Giving each object the tile that holds it best."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from lensspark.imaging.size import Size
from lensspark.imaging.sky_grid import Doubles, sky_grid
from lensspark.imaging.tiles import Tile, first_pixel
from lensspark.sphere import unit_vectors


class Assignment(NamedTuple):
    """Arrays with one value for each object.

    Attributes:
        tile: The tile's place in the index's `tiles`; -1 if the object's centre is on none.
        x, y: The pixel position on that tile, from 0; NaN if there is no tile.
        padded: Whether the stamp reaches beyond the tile.
    """

    tile: NDArray[np.int32]
    x: Doubles
    y: Doubles
    padded: NDArray[np.bool_]


class Placement(NamedTuple):
    """The objects whose centres are on one tile.

    Attributes:
        rows: Their places in the positions given.
        margin: Whole pixels between each stamp and the nearest edge; negative if it is padded.
    """

    tile: int
    rows: NDArray[np.intp]
    x: Doubles
    y: Doubles
    margin: Doubles


class TileIndex:
    """Finds tiles by position. It is picklable, and builds a WCS only when an object needs it."""

    def __init__(self, tiles: Sequence[Tile]) -> None:
        self.tiles = tiles
        self._by_name = np.array(sorted(range(len(tiles)), key=lambda n: tiles[n].name), np.intp)
        self._centres = np.array([tile.centre for tile in tiles]).reshape(-1, 3)[self._by_name]
        self._radii = np.array([tile.radius for tile in tiles])[self._by_name]

    def assign(self, ra: ArrayLike, dec: ArrayLike, size: Size) -> Assignment:
        """For ICRS positions in degrees, the tile with most pixels between stamp and edge."""
        return choose_tiles(self.placements(ra, dec, size), np.size(ra))

    def placements(self, ra: ArrayLike, dec: ArrayLike, size: Size) -> Iterator[Placement]:
        """Every tile that holds any of these ICRS positions, in order of name."""
        ra, dec = np.asarray(ra, np.float64), np.asarray(dec, np.float64)
        for number, rows in self._candidates(ra, dec):
            tile = self.tiles[number]
            x, y = sky_grid(tile.wcs).to_pixels(ra[rows], dec[rows], tile.pixel_scale)
            side = size.pixels(tile.pixel_scale)
            height, width = tile.shape
            margin = np.minimum(_margin(x, side, width), _margin(y, side, height))
            if (is_on := margin > -np.inf).any():
                yield Placement(number, rows[is_on], x[is_on], y[is_on], margin[is_on])

    def _candidates(self, ra: Doubles, dec: Doubles) -> Iterator[tuple[int, NDArray[np.intp]]]:
        """Each tile that may hold objects, in order of name, with the rows of those objects."""
        placed = np.flatnonzero(np.isfinite(ra) & (np.abs(dec) <= 90))
        # The tree holds the objects, not the tiles, so that each tile searches its own radius.
        tree = KDTree(unit_vectors(ra[placed], dec[placed]), leafsize=64, balanced_tree=False)
        counts = tree.query_ball_point(self._centres, self._radii, return_length=True)
        for rank in np.flatnonzero(counts):
            near = tree.query_ball_point(self._centres[rank], self._radii[rank])
            yield int(self._by_name[rank]), placed[near]


def choose_tiles(placements: Iterable[Placement], count: int) -> Assignment:
    """For each of `count` objects, the placement with the widest margin; of equals, the first."""
    best = np.full(count, -1, np.int32)
    best_x, best_y = np.full((2, count), np.nan)
    best_margin = np.full(count, -np.inf)
    for number, rows, x, y, margin in placements:
        wins = margin > best_margin[rows]
        won = rows[wins]
        best[won], best_margin[won] = number, margin[wins]
        best_x[won], best_y[won] = x[wins], y[wins]
    return Assignment(best, best_x, best_y, (best >= 0) & (best_margin < 0))


def _margin(centre: Doubles, side: int, length: int) -> Doubles:
    """Whole pixels between a stamp and the nearer edge; -inf if its centre is off the image."""
    margin = np.full(len(centre), -np.inf)
    is_on = (centre > -0.5) & (centre <= length - 0.5)
    start = first_pixel(centre[is_on], side)
    margin[is_on] = np.minimum(start, length - start - side)
    return margin
