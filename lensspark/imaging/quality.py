"""Cheap facts about each cutout: its bad pixels, whether it is blank, and how bright it is."""

import numpy as np
from numba import float64
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Floats, Pixels
from lensspark.imaging.jit import BATCH, as_batch, inlined, kernel
from lensspark.imaging.missing import Missing, find_missing

CENTRAL_BOX = 16  # Its side, in pixels.


def inspect(pixels: Pixels) -> tuple[Floats, NDArray[np.bool_]]:
    """For pixels shaped (n, band, y, x): the share that is missing, and whether each is blank.

    Both are shaped (n,). `find_missing` says which pixels are missing. A cutout is blank if no band
    holds two different values among the rest.
    """
    missing = find_missing(pixels)
    return missing.share, missing.is_blank


def brightness(pixels: Pixels, missing: Missing | None = None) -> NDArray[np.float64]:
    """The mean of the measured pixels in the central 16 × 16 box, over all bands; 0 without any.

    Takes (n, band, y, x) and gives (n,), in the pixels' unit. Where a side is odd, the box halves
    the pixels on its rim, and they count by half. `missing` spares the search for those.
    """
    top, left = (max((side - CENTRAL_BOX) // 2, 0) for side in pixels.shape[2:])
    area = ..., slice(top, -top or None), slice(left, -left or None)
    box, missing = as_batch(pixels[area]), missing or find_missing(pixels)
    if missing.counts.any():
        box = np.where(missing.mask[area], np.float32(np.nan), box)
    means = np.empty(len(pixels))
    _average_box(as_batch(box), means)
    return means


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
