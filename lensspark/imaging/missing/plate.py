"""The smoothest surface through weighted pixels, over any patch of a grid."""

import numpy as np
from numpy.typing import NDArray

from lensspark.imaging.jit import allocating, subroutine

Numbers = NDArray[np.float64]
Links = NDArray[np.uint32]

_STIFFNESS = 112  # The diagonal of −∇⁶ on a grid.
_MOST_STEPS = 400


@allocating
def link(patch: NDArray[np.bool_]) -> Links:
    """The four neighbours of each pixel of a patch, as (pixel, 4). It stands in for any outside."""
    ys, xs = np.nonzero(patch)
    numbers = np.full((patch.shape[0] + 2, patch.shape[1] + 2), -1)
    for pixel in range(ys.size):
        numbers[ys[pixel] + 1, xs[pixel] + 1] = pixel
    links = np.empty((ys.size, 4), np.uint32)
    for pixel in range(ys.size):
        for side, (down, right) in enumerate(((0, 1), (2, 1), (1, 0), (1, 2))):
            other = numbers[ys[pixel] + down, xs[pixel] + right]
            links[pixel, side] = other if other >= 0 else pixel
    return links


@subroutine
def _curve(values: Numbers, links: Links, out: Numbers) -> None:
    """Minus the Laplacian."""
    for pixel in range(values.size):
        a, b, c, d = links[pixel, 0], links[pixel, 1], links[pixel, 2], links[pixel, 3]
        out[pixel] = 4 * values[pixel] - (values[a] + values[b]) - (values[c] + values[d])


@subroutine
def _resist(values: Numbers, links: Links, scratch: Numbers, out: Numbers) -> None:
    _curve(values, links, out)
    _curve(out, links, scratch)
    _curve(scratch, links, out)


@allocating
def fit_plate(targets: Numbers, weights: Numbers, links: Links, tolerance: float) -> Numbers:
    """Minimise Σ weight × (plate − target)² + Σ |∇ ∇² plate|², by conjugate gradients.

    Curvature is free and only its change costs, so a dome is continued as a dome.
    """
    plate, scratch, force = targets.copy(), np.empty_like(targets), np.empty_like(targets)
    _resist(plate, links, scratch, force)
    residual, scale = -force, 1 / (weights + _STIFFNESS)
    way = residual * scale
    error = (residual * way).sum()
    for _ in range(_MOST_STEPS):
        if error <= tolerance**2:
            break
        _resist(way, links, scratch, force)
        work = 0.0
        for pixel in range(plate.size):
            force[pixel] += weights[pixel] * way[pixel]
            work += way[pixel] * force[pixel]
        step, last, error = error / work, error, 0.0
        for pixel in range(plate.size):
            plate[pixel] += step * way[pixel]
            residual[pixel] -= step * force[pixel]
            error += residual[pixel] ** 2 * scale[pixel]
        for pixel in range(plate.size):
            way[pixel] = residual[pixel] * scale[pixel] + error / last * way[pixel]
    return plate
