"""HOG's second half: from cells' histograms to normalised blocks, and on to features or scores.

The kernels take `histograms` as one row for each pack of eight stamps (see `hog_cells.py`).
Counted in vectors, block b is made of that row's items `corners[b] + offsets`.
"""

from typing import TypeAlias

import numpy as np
from numba import float32, float64, intp, uintp
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Floats
from lensspark.imaging.jit import inlined, kernel, subroutine
from lensspark.imaging.simd import (
    LANES,
    VECTOR,
    Vector,
    Vectors,
    accumulate,
    at_most,
    full,
    load,
    registers,
    sqrt,
    store,
    transpose,
)

Positions: TypeAlias = NDArray[np.uintp]

NORMS = ("L1", "L1-sqrt", "L2", "L2-Hys")
_L1, _L1_SQRT, _L2, _L2_HYS = range(4)
_EPSILON, _HYS_CLIP = 1e-5, 0.2  # As in scikit-image.


@inlined
def _read_pack(histograms: Floats, pack: int, cells: Vectors) -> None:
    for i in range(cells.size):
        cells[i] = load(histograms, (pack, i * LANES))


@subroutine
def _normalise(
    cells: Vectors, corner: int, offsets: Positions, norm: int, block: Vectors
) -> Vector:
    """Fill `block`, and return the factor that completes its normalisation."""
    total = full(0)
    if norm in (_L1, _L1_SQRT):
        for i in range(block.size):
            value = cells[corner + offsets[i]]
            block[i] = sqrt(value) if norm == _L1_SQRT else value
            total = accumulate(total, value)
        return 1 / (sqrt(total + _EPSILON) if norm == _L1_SQRT else total + _EPSILON)
    for i in range(block.size):
        block[i] = value = cells[corner + offsets[i]]
        total = accumulate(total, value * value)
    scale = 1 / sqrt(total + _EPSILON**2)
    if norm == _L2:
        return scale
    total = full(0)
    for i in range(block.size):
        block[i] = value = at_most(block[i] * scale, _HYS_CLIP)
        total = accumulate(total, value * value)
    return 1 / sqrt(total + _EPSILON**2)


@kernel(float32[:, ::1], uintp[::1], uintp[::1], intp, uintp[::1], float32[:, ::1])
def describe(
    histograms: Floats,
    corners: Positions,
    offsets: Positions,
    norm: int,
    order: Positions,
    out: Floats,
) -> None:
    """Set `out[stamp]` to the items at positions `order` in the stamp's blocks, end to end."""
    cells, block = np.empty(histograms.shape[1] // LANES, VECTOR), np.empty(offsets.size, VECTOR)
    features = np.empty(corners.size * block.size, VECTOR)
    for pack in range(len(histograms)):
        _read_pack(histograms, pack, cells)
        for b in range(corners.size):
            scale = _normalise(cells, corners[b], offsets, norm, block)
            for i in range(block.size):
                features[np.uintp(b * block.size + i)] = block[i] * scale
        for start in range(0, order.size, LANES):
            tile = registers(LANES)
            for step in range(LANES):
                tile[step] = features[order[np.uintp(min(start + step, order.size - 1))]]
            transpose(tile)
            for lane in range(LANES):
                if pack * LANES + lane < len(out):
                    store(out, (pack * LANES + lane, start), tile[lane])


@kernel(float32[:, ::1], uintp[::1], uintp[::1], intp, float32[:, ::1], float64[::1])
def project(
    histograms: Floats,
    corners: Positions,
    offsets: Positions,
    norm: int,
    weights: Floats,
    out: NDArray[np.float64],
) -> None:
    """Add to `out[stamp]` the product of the stamp's blocks with `weights` (block, item)."""
    cells, block = np.empty(histograms.shape[1] // LANES, VECTOR), np.empty(offsets.size, VECTOR)
    products = np.empty(LANES, np.float32)
    for pack in range(len(histograms)):
        _read_pack(histograms, pack, cells)
        for b in range(corners.size):
            scale, total = _normalise(cells, corners[b], offsets, norm, block), full(0)
            for i in range(block.size):
                total = accumulate(total, block[i] * weights[b, i])
            store(products, (0,), total * scale)
            for lane in range(min(LANES, len(out) - pack * LANES)):
                out[np.uintp(pack * LANES + lane)] += products[lane]
