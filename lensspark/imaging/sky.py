"""The sky level and noise of each stamp and band, from its own pixels."""

from functools import cache

import numpy as np
from numba import float32, uintp
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Floats, Pixels
from lensspark.imaging.jit import BATCH, as_batch, kernel

GRID_SIDE = 16
NOISELESS = 1e-6  # Noise this far below the brightest 1% of a stamp is rounding or a model's wings.


def estimate_sky(pixels: Pixels) -> tuple[Floats, Floats]:
    """The sky and its noise σ for pixels (n, band, y, x): each (n, band), in the pixels' unit.

    On an even 16 × 16 grid of pixels, less those that are zero (padding) or not finite, the sky is
    the median, and σ is its height above the 16th percentile, which sources hardly move. Where that
    leaves under an eighth of the grid or finds no noise, as in noiseless mocks and sparse counts,
    they are the median of all finite pixels and the mean distance from it. Turning or flipping a
    stamp changes neither.
    """
    batch = as_batch(pixels)
    n, bands, height, width = batch.shape
    rows, columns = grid(height), grid(width)
    samples = np.empty((n, bands, rows.size * columns.size), np.float32)
    _sample(batch, rows, columns, samples)
    samples.sort()
    sky, sigma = np.empty((n, bands), np.float32), np.empty((n, bands), np.float32)
    if _read_percentiles(samples, sky, sigma):
        for plane in zip(*np.nonzero(sigma == 0), strict=True):
            sky[plane], sigma[plane] = _estimate_without_noise(batch[plane])
    return sky, sigma


@cache
def grid(side: int) -> NDArray[np.uintp]:
    """Up to 16 evenly spread positions along `side` pixels, the same from either end."""
    if side <= GRID_SIDE:
        return np.arange(side, dtype=np.uintp)
    half = np.arange(1, GRID_SIDE, 2) * side // (2 * GRID_SIDE)
    return np.concatenate([half, side - 1 - half[::-1]]).astype(np.uintp)


def _estimate_without_noise(plane: Floats) -> tuple[float, float]:
    # Summing in sorted order gives the same rounding in every turn.
    values = np.sort(plane[np.isfinite(plane)]).astype(np.float64)
    if not values.size:
        return 0.0, 0.0
    sky = values[(values.size - 1) // 2]
    return sky, min(np.abs(values - sky).mean(), float(np.finfo(np.float32).max))


@kernel(BATCH, uintp[::1], uintp[::1], float32[:, :, ::1])
def _sample(
    batch: Floats, rows: NDArray[np.uintp], columns: NDArray[np.uintp], out: Floats
) -> None:
    """Copy the grid's pixels, with infinity for the unusable ones so that they sort last."""
    n, bands, count = out.shape
    for stamp in range(n):
        for band in range(bands):
            for i in range(rows.size):
                for j in range(columns.size):
                    out[stamp, band, i * columns.size + j] = batch[stamp, band, rows[i], columns[j]]
            for i in range(count):
                value = out[stamp, band, i]
                out[stamp, band, i] = value if 0 < abs(value) < np.inf else np.float32(np.inf)


@kernel(float32[:, :, ::1], float32[:, ::1], float32[:, ::1])
def _read_percentiles(samples: Floats, sky: Floats, sigma: Floats) -> int:
    """Fill `sky` and `sigma` from sorted samples. Counts those with no noise, whose σ is 0."""
    n, bands, count = samples.shape
    noiseless = 0
    for stamp in range(n):
        for band in range(bands):
            values, last = samples[stamp, band], count - 1
            while last > 0 and values[last] == np.inf:
                last -= 1
            median = values[last // 2]
            noise = median - values[last * 16 // 100]
            least_noise = NOISELESS * (values[last * 99 // 100] - median)
            has_noise = last >= count // 8 and least_noise < noise < np.inf
            sky[stamp, band], sigma[stamp, band] = median, noise if has_noise else 0
            noiseless += not has_noise
    return noiseless
