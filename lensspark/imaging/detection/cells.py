"""A tile is searched in overlapping cells. They depend on the tile alone, and so do the results."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple, Self

import numpy as np

from lensspark.imaging.cutouts import Floats, Pixels
from lensspark.imaging.detection.edges import FULL_CLEARANCE
from lensspark.imaging.detection.objects import Columns, find_objects, take
from lensspark.imaging.rows import RowReader
from lensspark.imaging.sky_grid import Doubles, sky_grid
from lensspark.imaging.tiles import Tile

CELL_SIDE = 1920
_MARGIN = 80
# Two cells may place one object on either side of their border, so both list what is this near it.
_SHARED_PIXELS = 3
_FINEST_ARCSEC = 0.101  # Finer pixels are summed, or every clump in a galaxy would be an object.
_STRIP_BYTES = 128 << 20
_BLOCK_BYTES = 4 << 20


class Cell(NamedTuple):
    """A rectangle of binned pixels."""

    rows: range
    columns: range


@dataclass(frozen=True)
class CellGrid:
    """A tile, divided into cells.

    Attributes:
        binning: The side of the squares of pixels that are summed into one.
        shape: (y, x) of the binned tile.
        strips, columns: The rows, and the columns, that the cells share among them.
    """

    tile: Tile
    binning: int
    shape: tuple[int, int]
    strips: list[range]
    columns: list[range]

    @classmethod
    def of(cls, tile: Tile) -> Self:
        binning = max(1, min(int(_FINEST_ARCSEC / tile.pixel_scale), *tile.shape))
        height, width = (length // binning for length in tile.shape)
        affordable = _STRIP_BYTES // (4 * width * len(tile.planes)) - 2 * _MARGIN
        strips = _divide(height, min(CELL_SIDE, max(affordable, 2 * _MARGIN)))
        return cls(tile, binning, (height, width), strips, _divide(width, CELL_SIDE))

    def __len__(self) -> int:
        return len(self.strips) * len(self.columns)

    def search(self, numbers: range) -> Iterator[Columns]:
        """The objects in each of a run of cells, which are numbered from 0, strip by strip.

        They are as from `find_objects`, with `ra`, `dec`, `ra_peak`, `dec_peak`,
        `radius_arcsec`, and `clear_arcsec`: the clearance, or infinity if no edge was found.

        Raises:
            Unusable: If a file cannot be read.
        """
        cells = [Cell(*each) for each in product(self.strips, self.columns)]
        cells = cells[numbers.start : numbers.stop]
        height, width = self.shape
        padded = [Cell(_pad(rows, height), _pad(columns, width)) for rows, columns in cells]
        scale, grid = self.tile.pixel_scale * self.binning, sky_grid(self.tile.wcs)
        for own, whole, pixels in zip(cells, padded, self._read(padded), strict=True):
            left, top = whole.columns.start, whole.rows.start
            found = find_objects(pixels, scale, _listed(own.rows, top), _listed(own.columns, left))
            for kind in ("", "_peak"):
                x, y = self._unbin(found[f"x{kind}"] + left), self._unbin(found[f"y{kind}"] + top)
                found[f"ra{kind}"], found[f"dec{kind}"] = grid.to_sky(x, y) if len(x) else (x, y)
            found["radius_arcsec"] = found["radius"] * scale
            clearance = found["clearance"]
            found["clear_arcsec"] = np.where(clearance < FULL_CLEARANCE, clearance * scale, np.inf)
            yield take(found, np.isfinite(found["ra"] + found["ra_peak"]))

    def _unbin(self, position: Doubles) -> Doubles:
        return (position + 0.5) * self.binning - 0.5

    def _read(self, cells: Sequence[Cell]) -> Iterator[Floats]:
        """Each cell's pixels, shaped (band, y, x). Only one strip of the tile is held at a time."""
        held: deque[tuple[int, Floats]] = deque()
        blocks = self._read_blocks(range(cells[0].rows.start, cells[-1].rows.stop))
        for rows, columns in cells:
            while held and _end(*held[0]) <= rows.start:
                held.popleft()
            while not held or _end(*held[-1]) < rows.stop:
                held.append(next(blocks))
            across = slice(columns.start, columns.stop)
            parts = [b[:, max(0, rows.start - top) : rows.stop - top, across] for top, b in held]
            yield np.concatenate(parts, axis=1)

    def _read_blocks(self, rows: range) -> Iterator[tuple[int, Floats]]:
        """Binned blocks (band, y, x) that hold `rows`, each with the number of its first row."""
        planes, width = self.tile.planes, self.tile.shape[1]
        with RowReader(width) as reader:
            step = math.lcm(self.binning, max(map(reader.step, planes)))
            length = step * max(1, _BLOCK_BYTES // (4 * width * step))
            start, stop = rows.start * self.binning // step * step, rows.stop * self.binning
            spans = [range(top, min(top + length, stop)) for top in range(start, stop, length)]
            for span, *bands in zip(spans, *(reader.read(p, spans) for p in planes), strict=True):
                yield span.start // self.binning, self._bin(bands)

    def _bin(self, bands: list[Pixels]) -> Floats:
        side, width = self.binning, self.shape[1] * self.binning
        with np.errstate(over="ignore", invalid="ignore"):
            block = np.array(bands, np.float32)
            if side > 1:
                block = np.add.reduce([block[:, row::side] for row in range(side)])
                block = np.add.reduce([block[..., column:width:side] for column in range(side)])
        return block


def _divide(length: int, longest: int) -> list[range]:
    count = math.ceil(length / longest)
    return [range(*ends) for ends in pairwise(length * n // count for n in range(count + 1))]


def _pad(span: range, length: int) -> range:
    return range(max(0, span.start - _MARGIN), min(length, span.stop + _MARGIN))


def _listed(own: range, origin: int) -> range:
    return range(own.start - origin - _SHARED_PIXELS, own.stop - origin + _SHARED_PIXELS)


def _end(top: int, block: Floats) -> int:
    return top + int(block.shape[1])
