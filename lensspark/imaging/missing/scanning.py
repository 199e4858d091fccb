"""The pass over every pixel. A plane with no zero, NaN or suspect extreme needs no other."""

import numpy as np
from numba import boolean, intp
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Floats
from lensspark.imaging.jit import BATCH, inlined, kernel, subroutine
from lensspark.imaging.missing.sentinels import drop_sentinels, may_hold_sentinels
from lensspark.imaging.missing.zero_fill import drop_zero_fill
from lensspark.imaging.simd import (
    LANES,
    at_least,
    at_most,
    count_true,
    full,
    highest_lane,
    load,
    lowest_lane,
    store,
    where,
)

Mask = NDArray[np.bool_]


@inlined
def _scan(batch: Floats, stamp: int, band: int) -> tuple[float, float, int]:
    """A plane's range, widened to include zero, and how many pixels are zero or NaN."""
    _, _, height, width = batch.shape
    low = high = full(0)
    doubtful = height * width
    for y in range(height):
        for x in range(0, width, LANES):
            values = load(batch, (stamp, band, y, x))
            low, high = at_most(values, low), at_least(values, high)
            doubtful -= count_true(abs(values) > 0)
    return lowest_lane(low), highest_lane(high), doubtful


@subroutine
def _copy_finite(plane: Floats, out: Floats) -> int:
    """Copy a plane with NaN for its infinities, and count what is not finite."""
    height, width = plane.shape
    dropped = 0
    for y in range(height):
        for x in range(0, width, LANES):
            values = load(plane, (y, x))
            is_finite = abs(values) < np.inf
            store(out, (y, x), where(is_finite, values, np.nan))
            dropped += LANES - count_true(is_finite)
    return dropped


@subroutine
def _varies(plane: Floats) -> bool:
    first = np.float32(np.nan)
    for y in range(plane.shape[0]):
        for value in plane[y]:
            if np.isnan(first):
                first = value
            elif value < first or value > first:
                return True
    return False


@kernel(BATCH, boolean[:, :, :, ::1], intp[:, ::1], boolean[:, ::1])
def mark_missing(batch: Floats, mask: Mask, counts: NDArray[np.intp], varies: Mask) -> None:
    """Fill the fields of a `Missing`. `mask` and `counts` come as zeros."""
    n, bands, height, width = batch.shape
    plane, turned = np.empty((height, width), np.float32), np.empty((width, height), np.float32)
    for stamp in range(n):
        for band in range(bands):
            low, high, doubtful = _scan(batch, stamp, band)
            has_extremes = may_hold_sentinels(low, high)
            if not doubtful and not has_extremes:
                varies[stamp, band] = _varies(batch[stamp, band])
                continue
            dropped = _copy_finite(batch[stamp, band], plane)
            if has_extremes:
                dropped += drop_sentinels(plane)
            if doubtful:
                dropped += drop_zero_fill(plane, turned)
            varies[stamp, band] = _varies(plane)
            if dropped:
                for y in range(height):
                    for x in range(width):
                        mask[stamp, band, y, x] = np.isnan(plane[y, x])
                counts[stamp, band] = dropped
