"""Polar HOG's second half: from a polar grid to statistics that do not depend on its rotation.

On a grid shaped (ring, sector), a difference between rings is a radial gradient and one between
sectors is a tangential gradient, so no angle is ever computed. A cell is two whole rings.
"""

import numpy as np
from numba import float32, intp

from lensspark.imaging.cutouts import Floats
from lensspark.imaging.jit import inlined, kernel, subroutine
from lensspark.imaging.simd import (
    LANES,
    VECTOR,
    Vector,
    Vectors,
    at_least,
    at_most,
    full,
    load,
    registers,
    store,
)

_VIEWS = 4  # The light, its ridges, its lopsided part, and that part's ridges.
_DIRECTIONS = 5  # From outward to inward, in steps of 45°. Left and right are not told apart.
_STATISTICS = 2 * _DIRECTIONS + 3


def count_statistics(rings: int, scales: range) -> int:
    """How many statistics a grid of `rings` gives. Scale k has been halved k times."""
    cells = sum(-(-rings // 2 ** (scale + 1)) for scale in scales)
    return cells * _VIEWS * _STATISTICS


def cell_statistics(grids: Floats, scales: range) -> Floats:
    """The statistics of grids (pack, ring, sector, lane), as (pack, statistic, lane).

    They are in the grids' unit, ordered by scale, view, cell, and then as in `_pool_cell`.
    """
    packs, rings, _, _ = grids.shape
    statistics = np.empty((packs, count_statistics(rings, scales), LANES), np.float32)
    _fill_statistics(grids, scales.start, scales.stop, statistics)
    return statistics


@inlined
def _across(grid: Vectors, ring: int, sector: int) -> tuple[Vector, Vector]:
    """The inner and outer neighbours. The first and last rings repeat beyond the grid."""
    inner, outer = max(ring - 1, 0), min(ring + 1, len(grid) - 1)
    return grid[np.uintp(inner), sector], grid[np.uintp(outer), sector]


@inlined
def _along(grid: Vectors, ring: int, sector: int) -> tuple[Vector, Vector]:
    """The neighbours on either side, in the same ring."""
    last = grid.shape[1] - 1
    before, after = sector - 1 if sector else last, sector + 1 if sector < last else 0
    return grid[np.uintp(ring), np.uintp(before)], grid[np.uintp(ring), np.uintp(after)]


@subroutine
def _smooth(grid: Vectors, scratch: Vectors) -> None:
    """Convolve with (1, 2, 1) / 4 across the rings and along them, in place."""
    rings, sectors = grid.shape
    for ring in range(rings):
        for sector in range(sectors):
            inner, outer = _across(grid, ring, sector)
            scratch[ring, sector] = inner + outer + 2 * grid[ring, sector]
    for ring in range(rings):
        for sector in range(sectors):
            before, after = _along(scratch, ring, sector)
            grid[ring, sector] = (before + after + 2 * scratch[ring, sector]) * (1 / 16)


@subroutine
def _halve(grid: Vectors, out: Vectors) -> None:
    """Average pairs of rings and of sectors."""
    rings, sectors = out.shape
    for ring in range(rings):
        inner, outer = grid[2 * ring], grid[min(2 * ring + 1, len(grid) - 1)]
        for sector in range(sectors):
            left, right = 2 * sector, 2 * sector + 1
            out[ring, sector] = (inner[left] + inner[right] + outer[left] + outer[right]) * 0.25


@subroutine
def _find_ridges(grid: Vectors, out: Vectors) -> None:
    """Minus the radial second difference: large on an arc, and small on a galaxy's slope."""
    rings, sectors = grid.shape
    for ring in range(rings):
        for sector in range(sectors):
            inner, outer = _across(grid, ring, sector)
            out[ring, sector] = 2 * grid[ring, sector] - (inner + outer)


@subroutine
def _find_lopsided(grid: Vectors, out: Vectors) -> None:
    """The excess over the opposite sector, in which a centred galaxy of any ellipticity cancels."""
    rings, half_turn = len(grid), grid.shape[1] // 2
    for ring in range(rings):
        for sector in range(half_turn):
            opposite = np.uintp(sector + half_turn)
            excess = grid[ring, sector] - grid[ring, opposite]
            out[ring, sector], out[ring, opposite] = at_least(excess, 0), at_least(0 - excess, 0)


@inlined
def _split_gradient(radial: Vector, tangential: Vector) -> tuple[Vector, ...]:
    """A gradient as a sum of steps in the two directions nearest to its own."""
    outward, inward, sideways = at_least(radial, 0), at_least(0 - radial, 0), abs(tangential)
    out_diagonal, in_diagonal = at_most(outward, sideways), at_most(inward, sideways)
    return (
        outward - out_diagonal,
        out_diagonal,
        sideways - out_diagonal - in_diagonal,
        in_diagonal,
        inward - in_diagonal,
    )


@inlined
def _pool_cell(view: Vectors, cell: int, out: Floats) -> None:
    """Fill `out` (statistic, lane) with each direction's mean and peak, then the values' own."""
    sectors = view.shape[1]
    sums, peaks = registers(_DIRECTIONS), registers(_DIRECTIONS)
    total, highest, lowest = full(0), full(-np.inf), full(np.inf)
    for ring in (2 * cell, min(2 * cell + 1, len(view) - 1)):
        for sector in range(sectors):
            inner, outer = _across(view, ring, sector)
            before, after = _along(view, ring, sector)
            steps = _split_gradient(outer - inner, after - before)
            for direction in range(_DIRECTIONS):
                sums[direction] += steps[direction]
                peaks[direction] = at_least(peaks[direction], steps[direction])
            value = view[ring, sector]
            total += value
            highest, lowest = at_least(highest, value), at_most(lowest, value)
    per_ring = full(1 / sectors)
    for direction in range(_DIRECTIONS):  # Twice the mean, which brings it nearer to the peak.
        store(out, (2 * direction, 0), sums[direction] * per_ring)
        store(out, (2 * direction + 1, 0), peaks[direction])
    for i, statistic in enumerate((total * per_ring * 0.5, highest, lowest)):
        store(out, (2 * _DIRECTIONS + i, 0), statistic)


@subroutine
def _pool_view(view: Vectors, out: Floats) -> int:
    """Write the statistics of every cell to the start of `out`, and count them."""
    cells = (len(view) + 1) // 2
    for cell in range(cells):
        _pool_cell(view, cell, out[cell * _STATISTICS :])
    return cells * _STATISTICS


@kernel(float32[:, :, :, ::1], intp, intp, float32[:, :, ::1])
def _fill_statistics(grids: Floats, first_scale: int, scales: int, out: Floats) -> None:
    packs, rings, sectors, _ = grids.shape
    for pack in range(packs):
        light, scratch = np.empty((rings, sectors), VECTOR), np.empty((rings, sectors), VECTOR)
        for ring in range(rings):
            for sector in range(sectors):
                light[ring, sector] = load(grids, (pack, ring, sector, 0))
        filled = 0
        for scale in range(scales):
            _smooth(light, scratch)
            if scale:
                finer, shape = light, ((len(light) + 1) // 2, light.shape[1] // 2)
                light, scratch = np.empty(shape, VECTOR), np.empty(shape, VECTOR)
                _halve(finer, light)
            if scale >= first_scale:
                lopsided = np.empty(light.shape, VECTOR)
                _find_lopsided(light, lopsided)
                for view in (light, lopsided):
                    _find_ridges(view, scratch)
                    filled += _pool_view(view, out[pack, filled:])
                    filled += _pool_view(scratch, out[pack, filled:])
