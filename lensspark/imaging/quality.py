"""Cheap facts about each cutout: its bad pixels, whether it is blank, and how bright it is."""

import numpy as np
from numba import boolean, float32, float64
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Floats, Pixels
from lensspark.imaging.jit import BATCH, as_batch, inlined, kernel
from lensspark.imaging.simd import LANES, count_true, load

CENTRAL_BOX = 16  # Its side, in pixels.


def inspect(pixels: Pixels) -> tuple[Floats, NDArray[np.bool_]]:
    """For pixels shaped (n, band, y, x): the share that is not finite, and whether each is blank.

    Both are shaped (n,). A cutout is blank if no band holds two different finite values.
    """
    batch = as_batch(pixels)
    n, bands, height, width = batch.shape
    if batch.flags.c_contiguous:  # One long row is read faster than many short ones.
        batch = batch.reshape(n, bands, 1, height * width)
    bad_share, blank = np.empty(n, np.float32), np.empty(n, np.bool_)
    _inspect(batch, bad_share, blank)
    return bad_share, blank


def brightness(pixels: Pixels) -> NDArray[np.float64]:
    """The mean of the finite pixels in the central 16 × 16 box, over all bands; 0 without any.

    Takes (n, band, y, x) and gives (n,), in the pixels' unit. Where a side is odd, the box halves
    the pixels on its rim, and they count by half.
    """
    top, left = (max((side - CENTRAL_BOX) // 2, 0) for side in pixels.shape[2:])
    box = pixels[:, :, top : pixels.shape[2] - top, left : pixels.shape[3] - left]
    means = np.empty(len(pixels))
    _average_box(as_batch(box), means)
    return means


@inlined
def _varies(batch: Floats, stamp: int) -> bool:
    _, bands, height, width = batch.shape
    for band in range(bands):
        first = np.float32(np.nan)
        for y in range(height):
            for x in range(width):
                value = batch[stamp, band, y, x]
                if np.isfinite(value) and value != first:
                    if np.isfinite(first):
                        return True
                    first = value
    return False


@kernel(BATCH, float32[::1], boolean[::1])
def _inspect(batch: Floats, bad_share: Floats, blank: NDArray[np.bool_]) -> None:
    n, bands, height, width = batch.shape
    for stamp in range(n):
        bad = 0
        for band in range(bands):
            for y in range(height):
                for x in range(0, width, LANES):
                    bad += LANES - count_true(abs(load(batch, (stamp, band, y, x))) < np.inf)
        bad_share[stamp] = bad / (bands * height * width)
        blank[stamp] = not _varies(batch, stamp)


@inlined
def _share_in_box(position: int, side: int) -> float:
    return 0.5 if side > CENTRAL_BOX and (position == 0 or position == side - 1) else 1.0


@kernel(BATCH, float64[::1])
def _average_box(box: Floats, means: NDArray[np.float64]) -> None:
    n, bands, height, width = box.shape
    for stamp in range(n):
        flux = area = 0.0
        for band in range(bands):
            for y in range(height):
                for x in range(width):
                    if np.isfinite(box[stamp, band, y, x]):
                        share = _share_in_box(y, height) * _share_in_box(x, width)
                        flux += share * box[stamp, band, y, x]
                        area += share
        means[stamp] = flux / area if area else 0.0
