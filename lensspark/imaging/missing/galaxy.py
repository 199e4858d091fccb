"""A smooth model of a stamp's central galaxy, to continue it where much is missing."""

import numpy as np

from lensspark.imaging.jit import allocating, subroutine
from lensspark.imaging.missing.plate import Numbers

_REWEIGHTINGS = 4
_LEAST_DEVIATION = 0.1
_ROUNDNESS = 0.02  # Keeps the galaxy round where too little of a ring is left to tell.


@subroutine
def _solve(sums: Numbers) -> tuple[float, float, float]:
    """Solve a ring's normal equations (3, 4), in place."""
    for i in (1, 2):
        sums[i, i] += _ROUNDNESS * sums[0, 0]
    for i in range(3):
        for other in range(3):
            factor = 0.0 if other == i else sums[other, i] / sums[i, i]
            for j in range(4):
                sums[other, j] -= factor * sums[i, j]
    return sums[0, 3] / sums[0, 0], sums[1, 3] / sums[1, 1], sums[2, 3] / sums[2, 2]


@allocating
def fit_galaxy(light: Numbers) -> Numbers:
    """Fit a + b cos 2θ + c sin 2θ in each ring about the middle of `light` (y, x), which has NaNs.

    The fit is of least absolute deviation, which arcs and neighbours hardly move. A ring with no
    pixel left repeats the one within it, and is NaN if there is none.
    """
    height, width = light.shape
    rings, turns = np.empty(light.shape, np.intp), np.empty(light.shape, np.complex128)
    for y, x in np.ndindex(height, width):
        place = complex(x - (width - 1) / 2, y - (height - 1) / 2)
        square = place.real**2 + place.imag**2
        rings[y, x], turns[y, x] = np.sqrt(square), place * place * (1 / max(square, 0.1))
    model, fits = np.full(light.shape, np.nan), np.full((height + width, 3), np.nan)
    for _ in range(_REWEIGHTINGS):
        sums = np.zeros((len(fits), 3, 4))
        for at, value in np.ndenumerate(light):
            if np.isfinite(value):
                deviation = 1.0 if np.isnan(model[at]) else abs(value - model[at])
                weight = 1 / max(deviation, _LEAST_DEVIATION)
                terms = 1.0, turns[at].real, turns[at].imag, value
                for i in range(3):
                    for j in range(4):
                        sums[rings[at], i, j] += weight * terms[i] * terms[j]
        for ring in range(len(fits)):
            if sums[ring, 0, 0]:
                fits[ring, 0], fits[ring, 1], fits[ring, 2] = _solve(sums[ring])
            elif ring:
                for i in range(3):
                    fits[ring, i] = fits[ring - 1, i]
        for at in np.ndindex(height, width):
            fit = fits[rings[at]]
            model[at] = fit[0] + fit[1] * turns[at].real + fit[2] * turns[at].imag
    return model
