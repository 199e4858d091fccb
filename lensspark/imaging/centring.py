"""Moving each stamp's galaxy to its exact centre.

A cutout is centred to half a pixel at best. Measured from there, a smooth galaxy looks lopsided.
"""

from math import ceil, floor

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
    at_least,
    at_most,
    full,
    load,
    multiply_add,
    store,
    where,
)

_WINDOW = 4  # Its radius in pixels: enough to average the noise, and too little to reach an arc.
_STEPS = 6
_OVERSHOOT = 1.6  # A window's centroid lies only part of the way to a broad galaxy's peak.


def find_centres(images: Pixels, limit: float) -> Floats:
    """The peak of light near the middle of images (n, band, y, x), as (n, 2): y and x in pixels.

    It is counted from the middle, and at most `limit` from it along each axis. A window climbs
    there by steps, each towards the centroid of the squared light within it, summed over bands.
    """
    n, _, height, width = images.shape
    top, left = (max(side // 2 - ceil(limit + _WINDOW), 0) for side in (height, width))
    centres = np.empty((2, count_packs(n) * LANES), np.float32)
    _climb(as_batch(images[:, :, top : height - top, left : width - left]), limit, centres)
    return centres.T[:n]


def recentre(images: Pixels, limit: float) -> Floats:
    """Images (n, band, y, x), shifted bilinearly to `find_centres`. Their edge pixels repeat."""
    batch = as_batch(images)
    shifted = np.empty(batch.shape, np.float32)
    _shift(batch, find_centres(batch, limit), ceil(limit) + 1, shifted)
    return shifted


@subroutine
def _read_light(box: Floats, pack: int, row: Vectors, light: Vectors) -> None:
    height, width = light.shape
    for y in range(height):
        for x in range(width):
            light[y, x] = full(0)
        for band in range(box.shape[1]):
            read_row(box, pack, band, y, row)
            for x in range(width):
                light[y, x] += row[x]
        for x in range(width):
            light[y, x] *= at_least(light[y, x], 0)


@inlined
def _window(pixel: int, side: int, centre: Vector) -> tuple[Vector, Vector]:
    """A pixel's weight along one axis, and that times its distance from `centre`."""
    distance = pixel - (side - 1) / 2 - centre
    root = at_least(1 - distance * distance * (1 / _WINDOW**2), 0)
    return root * root, root * root * distance


@subroutine
def _way_to_centroid(
    light: Vectors, centre_y: Vector, centre_x: Vector, columns: Vectors
) -> tuple[Vector, Vector]:
    height, width = light.shape
    for x in range(width):
        columns[x, 0], columns[x, 1] = _window(x, width, centre_x)
    total = moment_y = moment_x = full(0)
    for y in range(height):
        row_total = row_moment = full(0)
        for x in range(width):
            row_total += light[y, x] * columns[x, 0]
            row_moment += light[y, x] * columns[x, 1]
        weight, lever = _window(y, height, centre_y)
        total += row_total * weight
        moment_y += row_total * lever
        moment_x += row_moment * weight
    return where(total > 0, moment_y / total, 0), where(total > 0, moment_x / total, 0)


@kernel(BATCH, float32, float32[:, ::1])
def _climb(box: Floats, limit: float, out: Floats) -> None:
    _, _, height, width = box.shape
    light, row = np.empty((height, width), VECTOR), np.empty(width + LANES, VECTOR)
    columns = np.empty((width, 2), VECTOR)
    for pack in range(out.shape[1] // LANES):
        _read_light(box, pack, row, light)
        y = x = full(0)
        for _ in range(_STEPS):
            way_y, way_x = _way_to_centroid(light, y, x, columns)
            y = at_most(at_least(y + _OVERSHOOT * way_y, -limit), limit)
            x = at_most(at_least(x + _OVERSHOOT * way_x, -limit), limit)
        store(out, (0, pack * LANES), y)
        store(out, (1, pack * LANES), x)


@subroutine
def _shift_along_y(plane: Floats, shift: float, rim: int, out: Floats) -> None:
    """Fill `out`, which is wider than `plane` by a `rim` of repeated pixels on either side."""
    height, width = plane.shape
    whole, fraction = floor(shift), full(shift - floor(shift))
    for y in range(height):
        first, second = min(max(y + whole, 0), height - 1), min(max(y + whole + 1, 0), height - 1)
        for x in range(0, width, LANES):
            start, end = load(plane, (first, x)), load(plane, (second, x))
            store(out, (y, rim + x), multiply_add(end - start, fraction, start))
    for x in range(rim):
        for y in range(height):
            out[y, x], out[y, rim + width + x] = out[y, rim], out[y, rim + width - 1]


@subroutine
def _shift_along_x(plane: Floats, shift: float, out: Floats) -> None:
    height, width = out.shape
    whole, fraction = floor(shift), full(shift - floor(shift))
    for y in range(height):
        for x in range(0, width, LANES):
            start, end = load(plane, (y, x + whole)), load(plane, (y, x + whole + 1))
            store(out, (y, x), multiply_add(end - start, fraction, start))


@kernel(BATCH, float32[:, :], intp, float32[:, :, :, ::1])
def _shift(images: Floats, centres: Floats, rim: int, out: Floats) -> None:
    n, bands, height, width = images.shape
    padded = np.zeros((height, width + 2 * rim + LANES), np.float32)
    for stamp in range(n):
        for band in range(bands):
            _shift_along_y(images[stamp, band], centres[stamp, 0], rim, padded)
            _shift_along_x(padded, rim + np.float64(centres[stamp, 1]), out[stamp, band])
