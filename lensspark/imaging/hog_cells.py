"""HOG's first half: from pixels to each cell's histogram of gradient orientations.

A pack of eight stamps is described at once (see `packs.py`).

No angle is ever computed. A gradient's `slope`, −cot(angle), rises with its angle from 0° to 180°.
Each cell sums the magnitudes at or above every bin edge's slope, and a bin is a difference of sums.
"""

from functools import cache

import numpy as np
from numba import float32, intp

from lensspark.imaging.cutouts import Floats, Pixels
from lensspark.imaging.jit import BATCH, as_batch, inlined, kernel, subroutine
from lensspark.imaging.packs import count_packs, read_row
from lensspark.imaging.simd import (
    LANES,
    VECTOR,
    Vector,
    Vectors,
    full,
    hypot,
    registers,
    sqrt,
    store,
    where,
)

# How many edges one pass over a cell handles. More would not fit in AVX2's 16 registers.
_FIRST_EDGES, _FURTHER_EDGES = 9, 5


def cell_histograms(images: Pixels, cell: int, bins: int, binnings: int, groups: int) -> Floats:
    """Histograms of images (n, band, y, x), as (pack, group, cell y, cell x, binning, bin, lane).

    The bands form equal `groups`, and the strongest in a group gives each pixel's gradient.
    The first binning starts at 0°; the second, if `binnings` is 2, half a bin further on.
    """
    n, _, height, width = images.shape
    shape = count_packs(n), groups, height // cell, width // cell, binnings, bins, LANES
    histograms = np.empty(shape, np.float32)
    _fill_histograms(as_batch(images), cell, _edge_slopes(bins, binnings), histograms)
    return histograms


@cache
def _edge_slopes(bins: int, binnings: int) -> Floats:
    angles = np.pi / bins * (np.arange(bins) + np.arange(binnings)[:, None] / 2).ravel()
    # Rounding makes 90° exactly 0, where the vertical gradients of 8-bit images lie.
    slopes = np.r_[-np.inf, np.round(-1 / np.tan(angles[1:]), 12)]
    missing = _FIRST_EDGES - slopes.size
    return np.pad(slopes, (0, max(missing, missing % _FURTHER_EDGES))).astype(np.float32)


@inlined
def _mirror(position: int, side: int) -> int:
    """Reflecting the image at its border makes the gradient there zero, as in scikit-image."""
    return max(min(abs(position), 2 * (side - 1) - position), 0)


@subroutine
def _read_strip(images: Floats, pack: int, group: int, top: int, strip: Vectors) -> None:
    """Fill `strip` (band, y, x) with one row of a pack's cells and a rim of one pixel."""
    _, _, height, width = images.shape
    bands, rows, _ = strip.shape
    for band in range(bands):
        for row in range(rows):
            y = _mirror(top + row - 1, height)
            read_row(images, pack, group * bands + band, y, strip[band, row, 1:])
            strip[band, row, 0] = strip[band, row, 1 + _mirror(-1, width)]
            strip[band, row, 1 + width] = strip[band, row, 1 + _mirror(width, width)]


@inlined
def _differences(strip: Vectors, band: int, y: int, x: int) -> tuple[Vector, Vector]:
    left, middle, right = np.uintp(x), np.uintp(x + 1), np.uintp(x + 2)
    leftward = strip[band, y + 1, left] - strip[band, y + 1, right]
    downward = strip[band, y + 2, middle] - strip[band, y, middle]
    return leftward, downward


@inlined
def _gradient(strip: Vectors, bands: int, y: int, x: int) -> tuple[Vector, Vector]:
    """The slope and magnitude in the band where the magnitude is largest; the first, in a tie."""
    leftward, downward = _differences(strip, 0, y, x)
    if bands == 1:
        magnitude = sqrt(leftward * leftward + downward * downward)
    else:  # The bands of 8-bit images often tie, and then the last bit picks the winner.
        magnitude = hypot(leftward, downward)
    for band in range(1, bands):
        rival_leftward, rival_downward = _differences(strip, band, y, x)
        rival = hypot(rival_leftward, rival_downward)
        leftward = where(rival > magnitude, rival_leftward, leftward)
        downward = where(rival > magnitude, rival_downward, downward)
        magnitude = where(rival > magnitude, rival, magnitude)
    return where(downward == 0, -np.inf, leftward / downward), magnitude


@inlined
def _sum_first_edges(
    strip: Vectors, bands: int, left: int, edges: Vectors, gradients: Vectors, sums: Vectors
) -> None:
    """Keep the cell's gradients, and sum for the first edges while the divider is busy."""
    cell = strip.shape[1] - 2
    running = registers(_FIRST_EDGES)
    for y in range(cell):
        for x in range(cell):
            slope, magnitude = _gradient(strip, bands, y, left + x)
            pixel = np.uintp(y * cell + x)
            gradients[0, pixel], gradients[1, pixel] = slope, magnitude
            running[0] += magnitude
            for edge in range(1, _FIRST_EDGES):
                running[edge] += where(slope >= edges[edge], magnitude, 0)
    for edge in range(_FIRST_EDGES):
        sums[edge] = running[edge]


@inlined
def _sum_further_edges(gradients: Vectors, edges: Vectors, sums: Vectors) -> None:
    running = registers(_FURTHER_EDGES)
    for pixel in range(gradients.shape[1]):
        for edge in range(_FURTHER_EDGES):
            running[edge] += where(gradients[0, pixel] >= edges[edge], gradients[1, pixel], 0)
    for edge in range(_FURTHER_EDGES):
        sums[edge] = running[edge]


@subroutine
def _sum_cell(strip: Vectors, left: int, edges: Vectors, gradients: Vectors, sums: Vectors) -> None:
    """For each edge, sum the magnitudes of the cell's gradients whose slope reaches it."""
    if len(strip) == 1:  # The constant lets LLVM drop the loop over bands.
        _sum_first_edges(strip, 1, left, edges, gradients, sums)
    else:
        _sum_first_edges(strip, len(strip), left, edges, gradients, sums)
    for first in range(_FIRST_EDGES, edges.size, _FURTHER_EDGES):
        _sum_further_edges(gradients, edges[first:], sums[first:])


@inlined
def _store_bins(sums: Vectors, per_pixel: Vector, histograms: Floats) -> None:
    """Turn a cell's sums into its `histograms` (binning, bin, lane)."""
    binnings, bins, _ = histograms.shape
    for binning in range(binnings):
        above = sums[binning * bins :]
        for i in range(bins - 1):
            store(histograms, (binning, i, 0), (above[i] - above[i + 1]) * per_pixel)
        # The last bin runs through 180° and on to the first edge.
        last = above[bins - 1] + (sums[0] - above[0])
        store(histograms, (binning, bins - 1, 0), last * per_pixel)


@kernel(BATCH, intp, float32[::1], float32[:, :, :, :, :, :, ::1])
def _fill_histograms(images: Floats, cell: int, slopes: Floats, out: Floats) -> None:
    _, bands, _, width = images.shape
    packs, groups, rows, columns = out.shape[:4]
    strip = np.empty((bands // groups, cell + 2, width + 1 + LANES), VECTOR)
    gradients = np.empty((2, cell * cell), VECTOR)
    edges, sums = np.empty(slopes.size, VECTOR), np.empty(slopes.size, VECTOR)
    for edge in range(slopes.size):
        edges[edge] = full(slopes[edge])
    per_pixel = full(1 / (cell * cell))
    for pack in range(packs):
        for group in range(groups):
            for row in range(rows):
                _read_strip(images, pack, group, row * cell, strip)
                for column in range(columns):
                    _sum_cell(strip, column * cell, edges, gradients, sums)
                    _store_bins(sums, per_pixel, out[pack, group, row, column])
