"""How much neighbouring pixels differ: a measure of noise that needs no level of the sky."""

import numpy as np

from lensspark.imaging.cutouts import Floats
from lensspark.imaging.jit import inlined, subroutine
from lensspark.imaging.simd import (
    LANES,
    Vector,
    count_true,
    full,
    load,
    split_exponent,
    sum_of_lanes,
    where,
)

_STEP_PER_SIGMA = 0.75  # The geometric mean of the difference between two draws of unit noise.


@inlined
def _read(plane: Floats, y: int, x: int, ignored: float) -> Vector:
    values = load(plane, (y, x))
    return where(values == 0, np.nan, where(values == ignored, np.nan, values))


@subroutine
def measure_grain(plane: Floats, ignored: float, stride: int) -> tuple[float, float]:
    """The noise σ of a plane (y, x), and the chance that a pixel equals its neighbour.

    Both come from every `stride`-th row, less pixels that are NaN, zero or equal to `ignored`. σ is
    a geometric mean, which sources hardly move. It is 0 if no two neighbours differ.
    """
    height, width = plane.shape
    octaves, steps, ties = full(0), 0, 0
    for y in range(0, height - 1, stride):
        for x in range(0, width - 1, LANES):
            here = _read(plane, y, x, ignored)
            for there in (_read(plane, y, x + 1, ignored), _read(plane, y + 1, x, ignored)):
                step = abs(there - here)
                octaves += where(step > 0, split_exponent(step)[1], 0)
                steps += count_true(step > 0)
                ties += count_true(step == 0)
    sigma = 2 ** (sum_of_lanes(octaves) / steps) / _STEP_PER_SIGMA if steps else 0.0
    return sigma, (ties + 1) / (steps + ties + 1)
