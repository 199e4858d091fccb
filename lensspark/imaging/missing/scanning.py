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


@kernel(BATCH, boolean[:, :, ::1], boolean[:, ::1])
def find_suspects(batch: Floats, suspects: Mask, varies: Mask) -> None:
    """Fill `suspects` (n, band, 2): whether a plane may hold sentinels; and zeros or NaN."""
    for stamp in range(batch.shape[0]):
        for band in range(batch.shape[1]):
            low, high, doubtful = _scan(batch, stamp, band)
            suspects[stamp, band, 0] = may_hold_sentinels(low, high)
            suspects[stamp, band, 1] = doubtful > 0
            varies[stamp, band] = _varies(batch[stamp, band])


@kernel(BATCH, boolean[:, :, ::1], boolean[:, :, :, ::1], intp[:, ::1], boolean[:, ::1])
def judge_suspects(
    batch: Floats, suspects: Mask, mask: Mask, counts: NDArray[np.intp], varies: Mask
) -> None:
    """Amend the fields of a `Missing`. It is a kernel apart, so clean data never compiles it."""
    n, bands, height, width = batch.shape
    plane, turned = np.empty((height, width), np.float32), np.empty((width, height), np.float32)
    for stamp in range(n):
        for band in range(bands):
            has_extremes, has_zeros = suspects[stamp, band, 0], suspects[stamp, band, 1]
            if not (has_extremes or has_zeros):
                continue
            dropped = _copy_finite(batch[stamp, band], plane)
            if has_extremes:
                dropped += drop_sentinels(plane)
            if has_zeros:
                dropped += drop_zero_fill(plane, turned)
            if dropped:
                counts[stamp, band], varies[stamp, band] = dropped, _varies(plane)
                for y in range(height):
                    for x in range(width):
                        mask[stamp, band, y, x] = np.isnan(plane[y, x])
