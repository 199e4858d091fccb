"""The compiled part of HOG.

Eight stamps are described at once, one in each lane of a vector. So the code reads as if for one
stamp, it fills its vectors for any size of cell, and no stamp's result depends on its neighbours.

No angle is ever computed. A gradient's `slope`, −cot(angle), rises with its angle from 0° to 180°.
Each cell sums the magnitudes at or above every bin edge's slope, and a bin is a difference of sums.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, float64, intp, typeof, uintp
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Floats
from lensspark.imaging.jit import BATCH, inlined, kernel
from lensspark.imaging.simd import (
    LANES,
    VECTOR,
    Vector,
    Vectors,
    at_most,
    full,
    load,
    multiply_add,
    registers,
    sqrt,
    store,
    transpose,
    where,
)

NORMS = ("L1", "L1-sqrt", "L2", "L2-Hys")
_L1, _L1_SQRT, _L2, _L2_HYS = range(4)
_EPSILON, _HYS_CLIP = 1e-5, 0.2  # As in scikit-image.

EDGES_AT_ONCE = 9  # Their sums fit in AVX2's 16 registers.


class Plan(NamedTuple):
    """What to compute. Features are ordered (binning, band group, block y, x, cell y, x, bin).

    Attributes:
        orientations: Bins in a histogram.
        cell: Pixels along a cell's side.
        block: Cells along a block's side.
        norm: An index into `NORMS`.
        group: How many successive bands compete for each pixel's gradient.
        binnings: How many sets of bins there are. The first starts at 0°.
        length: Features for each stamp, over all binnings.
    """

    orientations: int
    cell: int
    block: int
    norm: int
    group: int
    binnings: int
    length: int


_PLAN = typeof(Plan(0, 0, 0, 0, 0, 0, 0))


@inlined
def _mirror(position: int, side: int) -> int:
    """Reflecting the image at its border makes the gradient there zero, as in scikit-image."""
    return max(min(abs(position), 2 * (side - 1) - position), 0)


@inlined
def _read_strip(images: Floats, first: int, first_band: int, top: int, strip: Vectors) -> None:
    """Put stamps `first` onwards in the lanes of `strip`: one row of cells and a 1-pixel rim."""
    n, _, height, width = images.shape
    for band in range(strip.shape[0]):
        for row in range(strip.shape[1]):
            y = _mirror(top + row - 1, height)
            for x in range(0, width, LANES):
                tile = registers(LANES)
                for lane in range(LANES):
                    tile[lane] = load(images, (min(first + lane, n - 1), first_band + band, y, x))
                transpose(tile)
                for step in range(LANES):
                    strip[band, row, np.uintp(1 + x + step)] = tile[step]
            strip[band, row, 0] = strip[band, row, 1 + _mirror(-1, width)]
            strip[band, row, 1 + width] = strip[band, row, 1 + _mirror(width, width)]


@inlined
def _band_gradient(strip: Vectors, band: int, y: int, x: int) -> tuple[Vector, Vector, Vector]:
    left, middle, right = np.uintp(x), np.uintp(x + 1), np.uintp(x + 2)
    leftward = strip[band, y + 1, left] - strip[band, y + 1, right]
    downward = strip[band, y + 2, middle] - strip[band, y, middle]
    return leftward, downward, leftward * leftward + downward * downward


@inlined
def _gradient(strip: Vectors, y: int, x: int) -> tuple[Vector, Vector]:
    """The slope and magnitude in the band where the magnitude is largest; the first, in a tie."""
    leftward, downward, square = _band_gradient(strip, 0, y, x)
    for band in range(1, strip.shape[0]):
        rival_leftward, rival_downward, rival_square = _band_gradient(strip, band, y, x)
        stronger = rival_square > square
        leftward = where(stronger, rival_leftward, leftward)
        downward = where(stronger, rival_downward, downward)
        square = where(stronger, rival_square, square)
    return where(downward == 0, -np.inf, leftward / downward), sqrt(square)


@inlined
def _sum_cell(strip: Vectors, left: int, edges: Vectors, gradients: Vectors, sums: Vectors) -> None:
    """For each edge, sum the magnitudes of the cell's gradients whose slope reaches it."""
    cell = strip.shape[1] - 2
    for y in range(cell):
        for x in range(cell):
            pixel = np.uintp(y * cell + x)
            gradients[0, pixel], gradients[1, pixel] = _gradient(strip, y, left + x)
    for first in range(0, edges.size, EDGES_AT_ONCE):
        running = registers(EDGES_AT_ONCE)
        for pixel in range(cell * cell):
            slope, magnitude = gradients[0, pixel], gradients[1, pixel]
            for edge in range(EDGES_AT_ONCE):
                running[edge] += where(slope >= edges[np.uintp(first + edge)], magnitude, 0)
        for edge in range(EDGES_AT_ONCE):
            sums[np.uintp(first + edge)] = running[edge]


@inlined
def _fill_bins(sums: Vectors, cell: int, cells: Vectors, row: int, column: int) -> None:
    binnings, _, _, bins = cells.shape
    per_pixel = full(1 / cell**2)
    for binning in range(binnings):
        above, histogram = sums[binning * bins :], cells[binning, row, column]
        for edge in range(bins - 1):
            histogram[edge] = (above[edge] - above[edge + 1]) * per_pixel
        # The last bin runs through 180° and on to the first edge.
        histogram[bins - 1] = (above[bins - 1] + (sums[0] - above[0])) * per_pixel


@inlined
def _normalise(block: Vectors, norm: int) -> None:
    total = full(0)
    if norm == _L1 or norm == _L1_SQRT:
        for i in range(block.size):
            total += block[i]
        scale = 1 / (total + _EPSILON)
        for i in range(block.size):
            block[i] = sqrt(block[i] * scale) if norm == _L1_SQRT else block[i] * scale
        return
    for i in range(block.size):
        total += block[i] * block[i]
    scale = 1 / sqrt(total + _EPSILON**2)
    if norm == _L2_HYS:
        total = full(0)
        for i in range(block.size):
            block[i] = at_most(block[i] * scale, _HYS_CLIP)
            total += block[i] * block[i]
        scale = 1 / sqrt(total + _EPSILON**2)
    for i in range(block.size):
        block[i] *= scale


@inlined
def _write_blocks(cells: Vectors, plan: Plan, features: Vectors) -> None:
    """Normalise every block of `cells` (y, x, bin) into the start of `features`."""
    rows, columns, bins = cells.shape
    size = plan.block**2 * bins
    start = 0
    for top in range(rows - plan.block + 1):
        for left in range(columns - plan.block + 1):
            block = features[start : start + size]
            for y in range(plan.block):
                for x in range(plan.block):
                    for i in range(bins):
                        block[np.uintp((y * plan.block + x) * bins + i)] = cells[
                            top + y, left + x, i
                        ]
            _normalise(block, plan.norm)
            start += size


@inlined
def _compute_features(images: Floats, first: int, plan: Plan, slopes: Floats, out: Vectors) -> None:
    """Fill `out` with the features of the eight stamps from `first` on."""
    _, bands, height, width = images.shape
    rows, columns, groups = height // plan.cell, width // plan.cell, bands // plan.group
    strip = np.empty((plan.group, plan.cell + 2, width + 1 + LANES), VECTOR)
    gradients = np.empty((2, plan.cell**2), VECTOR)
    edges, sums = np.empty(slopes.size, VECTOR), np.empty(slopes.size, VECTOR)
    cells = np.empty((plan.binnings, rows, columns, plan.orientations), VECTOR)
    for edge in range(slopes.size):
        edges[edge] = full(slopes[edge])
    for group in range(groups):
        for row in range(rows):
            _read_strip(images, first, group * plan.group, row * plan.cell, strip)
            for column in range(columns):
                _sum_cell(strip, column * plan.cell, edges, gradients, sums)
                _fill_bins(sums, plan.cell, cells, row, column)
        for binning in range(plan.binnings):
            start = (binning * groups + group) * plan.length // (plan.binnings * groups)
            _write_blocks(cells[binning], plan, out[start:])


@kernel(BATCH, _PLAN, float32[::1], uintp[::1], float32[:, ::1])
def describe(
    images: Floats, plan: Plan, slopes: Floats, order: NDArray[np.uintp], out: Floats
) -> None:
    """Set `out[stamp]` to the stamp's features at the positions `order`."""
    features = np.empty(plan.length, VECTOR)
    for first in range(0, len(images), LANES):
        _compute_features(images, first, plan, slopes, features)
        for start in range(0, order.size, LANES):
            tile = registers(LANES)
            for step in range(LANES):
                tile[step] = features[order[np.uintp(min(start + step, order.size - 1))]]
            transpose(tile)
            for lane in range(LANES):
                if first + lane < len(images):
                    store(out, (first + lane, start), tile[lane])


@kernel(BATCH, _PLAN, float32[::1], float32[::1], float64[::1])
def project(
    images: Floats, plan: Plan, slopes: Floats, weights: Floats, out: NDArray[np.float64]
) -> None:
    """Add to `out[stamp]` the product of the stamp's features with `weights`."""
    features = np.empty(plan.length, VECTOR)
    lanes = np.empty(LANES, np.float32)
    run = 64  # float32 sums stay accurate when they are short.
    for first in range(0, len(images), LANES):
        _compute_features(images, first, plan, slopes, features)
        for start in range(0, plan.length, run):
            total = full(0)
            for i in range(start, min(start + run, plan.length)):
                total += features[np.uintp(i)] * weights[np.uintp(i)]
            store(lanes, (0,), total)
            for lane in range(min(LANES, len(images) - first)):
                out[first + lane] += lanes[lane]
