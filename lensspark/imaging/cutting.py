"""Cutting many stamps from one tile, in one pass over its rows."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lensspark.imaging.cutouts import Cutouts, Pixels
from lensspark.imaging.rows import RowReader, strips_ahead
from lensspark.imaging.size import Size
from lensspark.imaging.tiles import Tile, first_pixel

# For all bands, and all the strips that are mapped from a disk or on their way from a store.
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
    bands, height, width = tile.layout.shape
    layout = replace(tile.layout, shape=(bands, side, side))
    order = np.argsort(y, kind="stable")
    left = first_pixel(np.asarray(x, np.float64)[order], side)
    top = first_pixel(np.asarray(y, np.float64)[order], side)
    is_padded = (left < 0) | (top < 0) | (left > width - side) | (top > height - side)
    batch_size = max(1, batch_bytes // layout.nbytes)
    held = max(2, *(strips_ahead(plane.file) for plane in tile.planes))
    strip_rows = STRIP_BYTES * height // (held * tile.layout.nbytes)

    with RowReader(width) as reader:
        step = max(map(reader.step, tile.planes))
        strips = list(_plan_strips(top, side, height, step, strip_rows))
        window = _Window(strips, [reader.read(plane, strips) for plane in tile.planes])
        for start in range(0, len(order), batch_size):
            batch = slice(start, start + batch_size)
            lefts, tops = left[batch], top[batch]
            pixels = np.empty((len(tops), *layout.shape), layout.dtype)
            pixels[is_padded[batch]] = np.nan
            for rows, planes in window.advance(int(tops[-1]), side):
                met = slice(*np.searchsorted(tops, [rows.start - side + 1, rows.stop]))
                for band, strip in enumerate(planes):
                    _paste(strip, lefts[met], tops[met] - rows.start, pixels[met, band])
            yield order[batch], Cutouts(pixels, layout)


def _plan_strips(
    tops: NDArray[np.int64], side: int, height: int, step: int, strip_rows: int
) -> Iterator[range]:
    """The rows that the sorted stamps need, each once, in strips of whole `step`s."""
    starts = (tops // step * step).clip(0, height)
    stops = (-(-(tops + side) // step) * step).clip(0, height)
    longest = max(step, strip_rows // step * step)
    # A run of stamps leaves no row between them unused.
    firsts = starts[starts > np.r_[-1, stops[:-1]]]
    lasts = stops[stops < np.r_[starts[1:], height + 1]]
    for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True):
        yield from (range(top, min(top + longest, last)) for top in range(first, last, longest))


class _Window:
    """Moves down the strips, and keeps those that one batch of stamps shares with the next."""

    def __init__(self, strips: Sequence[range], planes: Sequence[Iterator[Pixels]]) -> None:
        self._unread = deque(strips)
        self._planes = planes
        self._kept: list[tuple[range, list[Pixels]]] = []

    def advance(self, last_top: int, side: int) -> Iterator[tuple[range, list[Pixels]]]:
        """Each strip's rows and bands, down to the end of a batch's last stamp."""
        yield from self._kept
        self._kept = [(rows, bands) for rows, bands in self._kept if rows.stop > last_top]
        while self._unread and self._unread[0].start < last_top + side:
            rows, bands = self._unread.popleft(), [next(plane) for plane in self._planes]
            if rows.stop > last_top:
                self._kept.append((rows, bands))
            yield rows, bands


def _paste(strip: Pixels, lefts: NDArray[np.int64], tops: NDArray[np.int64], out: Pixels) -> None:
    """Copy what `strip` holds of each square in `out` (n, y, x), swapping bytes and casting."""
    height, width = strip.shape
    side = out.shape[-1]
    for stamp, left, top in zip(out, lefts.tolist(), tops.tolist(), strict=True):
        if 0 <= left <= width - side and 0 <= top <= height - side:
            stamp[...] = strip[top : top + side, left : left + side]
        else:
            part = strip[max(0, top) : max(0, top + side), max(0, left) : max(0, left + side)]
            stamp[max(0, -top) :, max(0, -left) :][: len(part), : part.shape[1]] = part
