"""Cutting many stamps from one tile, in one pass over its rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lensspark.imaging.cutouts import Cutouts, Pixels
from lensspark.imaging.reading import reading
from lensspark.imaging.rows import RowReaders
from lensspark.imaging.size import Size
from lensspark.imaging.tiles import Tile, first_pixel

STRIP_BYTES = 64 * 2**20


def cut(
    tile: Tile, x: ArrayLike, y: ArrayLike, size: Size, batch_bytes: int
) -> Iterator[tuple[NDArray[np.intp], Cutouts]]:
    """Stamps equal to astropy's `Cutout2D(mode="partial")`, with NaN beyond the tile.

    Args:
        x, y: Pixel positions on the tile, from 0, as `TileIndex.assign` gives them.
        batch_bytes: The most pixel bytes in a batch, unless one stamp is larger.

    Yields:
        Indices into `x` and `y`, and their cutouts shaped (n, band, y, x), in order of `y`.

    Raises:
        Unusable: If a file cannot be read. The batches yielded before that are sound.
    """
    side = size.pixels(tile.pixel_scale)
    bands, height, _ = tile.layout.shape
    layout = replace(tile.layout, shape=(bands, side, side))
    left = first_pixel(np.asarray(x, np.float64), side)
    top = first_pixel(np.asarray(y, np.float64), side)
    order = np.argsort(y, kind="stable")
    batch_size = max(1, batch_bytes // layout.nbytes)
    strip_rows = max(2 * side, STRIP_BYTES * height // tile.layout.nbytes)

    with RowReaders(tile.shape, strip_rows) as readers:
        sources = []
        for plane in tile.planes:
            with reading(plane.file):
                sources.append((plane.file, readers.open(plane)))
        for start in range(0, len(order), batch_size):
            batch = order[start : start + batch_size]
            pixels = np.empty((len(batch), *layout.shape), layout.dtype)
            for run in _runs(top[batch], side, strip_rows):
                lefts, tops = left[batch[run]], top[batch[run]]
                first, last = max(0, int(tops[0])), min(height, int(tops[-1]) + side)
                for band, (file, rows) in enumerate(sources):
                    with reading(file):
                        strip = rows.between(first, last)
                    _gather(strip, lefts, tops - first, pixels[run, band])
            yield batch, Cutouts(pixels, layout)


def _runs(tops: NDArray[np.int64], side: int, strip_rows: int) -> Iterator[slice]:
    """Runs of the sorted stamps that fit in one strip and leave no row of it unused."""
    gaps = np.flatnonzero(np.diff(tops) > side) + 1
    start = 0
    for end in (*gaps.tolist(), len(tops)):
        while start < end:
            fitting = int(np.searchsorted(tops, tops[start] + strip_rows - side, side="right"))
            yield slice(start, min(fitting, end))
            start = min(fitting, end)


def _gather(strip: Pixels, lefts: NDArray[np.int64], tops: NDArray[np.int64], out: Pixels) -> None:
    """Copy squares of `strip` into `out` (n, y, x). The copy also swaps bytes and casts."""
    height, width = strip.shape
    side = out.shape[-1]
    for stamp, left, top in zip(out, lefts.tolist(), tops.tolist(), strict=True):
        if 0 <= left <= width - side and 0 <= top <= height - side:
            stamp[...] = strip[top : top + side, left : left + side]
        else:
            part = strip[max(0, top) : max(0, top + side), max(0, left) : max(0, left + side)]
            stamp.fill(np.nan)
            stamp[max(0, -top) :, max(0, -left) :][: len(part), : part.shape[1]] = part
