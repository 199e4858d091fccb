"""Polar HOG's first half: from pixels to a grid of rings and sectors around the stamp's centre."""

from functools import lru_cache
from itertools import pairwise, product
from math import ceil

import numpy as np
from numba import float32, uint32
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Floats, Pixels
from lensspark.imaging.jit import BATCH, as_batch, kernel
from lensspark.imaging.packs import count_packs, read_row
from lensspark.imaging.simd import LANES, VECTOR, full, multiply_add, store

_FINEST_RING = 1 / 64  # Of the radius. Stamps larger than 128 px are taken to have finer pixels.
_STRIDE = 16  # Pixels this far apart seldom share a sample, so no addition waits for the last.


@lru_cache(maxsize=32)
def ring_edges(side: int, growth: float) -> tuple[float, ...]:
    """Radii in pixels, from 0 to the edge of a stamp `side` pixels across.

    A ring is about a pixel wide, or `growth` times its inner radius where that is more.
    """
    radius, edges = side / 2, [0.0]
    while edges[-1] < radius:
        edges.append(edges[-1] + max(1, _FINEST_RING * radius, growth * edges[-1]))
    return tuple(edge * radius / edges[-1] for edge in edges)


def resample(images: Pixels, edges: tuple[float, ...], sectors: int) -> Floats:
    """The mean of images (n, band, y, x) in each sector of each ring.

    It is shaped (band, pack, ring, sector, lane); see `packs.py`. Sectors run from x towards y.
    """
    n, bands, height, width = images.shape
    packs, rings = count_packs(n), len(edges) - 1
    grids = np.empty((bands, packs, rings * sectors, LANES), np.float32)
    _add_shares(as_batch(images), *_plan_shares(height, width, edges, sectors), grids)
    return grids.reshape(bands, packs, rings, sectors, LANES)


@lru_cache(maxsize=32)
def _plan_shares(
    height: int, width: int, edges: tuple[float, ...], sectors: int
) -> tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.uint32], Floats]:
    """Pixels' shares in samples, row by row: where each row starts; then x, sample and share."""
    y, x, sample, share = np.concatenate(
        [
            _interpolate(_spread_points(ring, *radii, sectors), height, width)
            for ring, radii in enumerate(pairwise(edges))
        ],
        axis=1,
    )
    axes = height, _STRIDE, width, (len(edges) - 1) * sectors
    keys = np.ravel_multi_index(tuple(np.array([y, x % _STRIDE, x, sample], int)), axes)
    keys, repeats = np.unique(keys, return_inverse=True)
    y, _, x, sample = np.array(np.unravel_index(keys, axes), np.uint32)
    starts = np.searchsorted(y, np.arange(height + 1)).astype(np.uint32)
    return starts, x, sample, np.bincount(repeats, share).astype(np.float32)


def _spread_points(ring: int, inner: float, outer: float, sectors: int) -> NDArray[np.float64]:
    """Points at most a pixel apart over a ring, as rows: y and x from the centre, sample, share."""
    across, along = ceil(outer - inner), ceil(np.pi * (inner + outer) / sectors)
    step_across, step_along = np.indices((across, sectors * along)).reshape(2, -1)
    radius = inner + (step_across + 0.5) / across * (outer - inner)
    angle = (step_along + 0.5) / along * 2 * np.pi / sectors
    sample = ring * sectors + step_along // along
    share = np.full(sample.size, 1 / (across * along))
    return np.array([radius * np.sin(angle), radius * np.cos(angle), sample, share])


def _interpolate(points: NDArray[np.float64], height: int, width: int) -> NDArray[np.float64]:
    """Divide each point's share bilinearly among the four pixels around it."""
    last = np.array([[height - 1], [width - 1]])
    position, (sample, share) = points[:2] + last / 2, points[2:]
    parts = []
    for corner in product((0, 1), repeat=2):
        pixel = np.floor(position) + np.reshape(corner, (2, 1))
        nearness = (1 - np.abs(position - pixel)).prod(axis=0)
        parts.append([*np.clip(pixel, 0, last), sample, share * nearness])
    return np.concatenate(parts, axis=1)


@kernel(BATCH, uint32[::1], uint32[::1], uint32[::1], float32[::1], float32[:, :, :, ::1])
def _add_shares(
    images: Floats,
    starts: NDArray[np.uint32],
    columns: NDArray[np.uint32],
    samples: NDArray[np.uint32],
    shares: Floats,
    out: Floats,
) -> None:
    _, bands, height, width = images.shape
    row, grid = np.empty(width + LANES, VECTOR), np.empty(out.shape[2], VECTOR)
    for pack in range(out.shape[1]):
        for band in range(bands):
            for sample in range(grid.size):
                grid[sample] = full(0)
            for y in range(height):
                read_row(images, pack, band, y, row)
                for i in range(starts[y], starts[y + 1]):
                    grid[samples[i]] = multiply_add(row[columns[i]], shares[i], grid[samples[i]])
            for sample in range(grid.size):
                store(out, (band, pack, sample, 0), grid[sample])
