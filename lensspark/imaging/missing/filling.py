"""Filling holes so that they look like the rest of their stamp.

A smooth plate is laid through the pixels around a hole, on a scale on which a galaxy's slopes meet
in a peak. It keeps to bright pixels and averages over noisy ones. Far from any measured pixel, a
model of the central galaxy takes over. Noise is added, since a smooth patch is a feature too.
"""

import numpy as np
from numba import boolean, float32
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Floats, Pixels
from lensspark.imaging.jit import allocating, inlined, kernel
from lensspark.imaging.missing.galaxy import fit_galaxy
from lensspark.imaging.missing.plate import fit_plate, link
from lensspark.imaging.missing.scanning import Mask

_REACH = 4  # Pixels on either side of a hole's edge that the plate covers.
_POWER = 0.5
_SKY_WEIGHT, _MOST_WEIGHT = 0.5, 1e4  # Of a pixel, against the plate's stiffness.
_NOISE_SIGMAS = 2  # Pixels up to this bright weigh alike, or the noise would lift the plate.
_TOLERANCE = 3e-3
_OVERSHOOT = 4  # No fill exceeds the brightest pixel around by more than this factor.
_NOISE = np.random.RandomState(0).standard_normal(10_007)  # NumPy never changes this stream.
_NOISE_NEAR_EDGE = 0.7  # The plate carries the rest over from the measured pixels.
_SAMPLE = 1000


def fill_holes(pixels: Pixels, mask: Mask) -> Pixels:
    """A copy of `pixels` (n, band, y, x) with new values where `mask` is set.

    8-bit pictures stay so, and all else becomes float32. A band with nothing left becomes zeros.
    """
    with np.errstate(over="ignore"):
        filled = pixels.astype(np.float32, order="C")
    _fill_planes(filled, np.array(mask, order="C"))
    return np.rint(filled).clip(0, 255).astype(np.uint8) if pixels.dtype == np.uint8 else filled


@allocating
def _sky_and_noise(plane: Floats, mask: Mask) -> tuple[float, float, float]:
    """The sky, its noise, and a unit for light: the noise, where there is any."""
    height, width = plane.shape
    stride = 1 + (mask.size - mask.sum()) // _SAMPLE
    levels, steps, count, pairs = np.empty(mask.size), np.empty(mask.size), 0, 0
    for y in range(height):
        for x in range(y % stride, width, stride):
            if not mask[y, x]:
                levels[count] = plane[y, x]
                count += 1
                # Slopes cancel in this difference. It skips the next pixel, which shares noise.
                if min(y, x) >= 2 and not (mask[y, x - 2] or mask[y - 2, x] or mask[y - 2, x - 2]):
                    across = plane[y, x - 2] + plane[y - 2, x]
                    steps[pairs] = abs(plane[y, x] + plane[y - 2, x - 2] - across)
                    pairs += 1
    if not count:
        return 0.0, 0.0, 1.0
    noise = np.sort(steps[:pairs])[pairs // 2] / 1.349 if pairs else 0.0
    sky = np.sort(levels[:count])[count * 16 // 100] + noise  # A galaxy may fill half the stamp.
    return sky, noise, noise or np.abs(levels[:count] - sky).mean() or 1.0


@allocating
def _distances(start: Mask) -> NDArray[np.int32]:
    """How many steps, diagonal ones too, each pixel is from the nearest in `start`."""
    height, width = start.shape
    steps = np.full((height + 2, width + 2), height + width, np.int32)
    for y in range(height):
        for x in range(width):
            before = min(steps[y, x], steps[y, x + 1], steps[y, x + 2], steps[y + 1, x])
            steps[y + 1, x + 1] = 0 if start[y, x] else before + 1
    for y in range(height, 0, -1):
        for x in range(width, 0, -1):
            after = min(steps[y + 1, x + 1], steps[y + 1, x], steps[y + 1, x - 1], steps[y, x + 1])
            steps[y, x] = min(steps[y, x], after + 1)
    return steps[1:-1, 1:-1]


@inlined
def _compress(light: float) -> float:
    """From the arcsinh of a flux to about 1 − flux^−½, in which a seeing disc is a parabola."""
    return float(np.sign(light) * -np.expm1(-_POWER * abs(light)))


@inlined
def _expand(height: float, ceiling: float) -> float:
    return float(np.sign(height) * -np.log1p(-min(abs(height), ceiling)) / _POWER)


@allocating
def _fill(plane: Floats, mask: Mask) -> None:
    sky, noise, unit = _sky_and_noise(plane, mask)
    is_deep = _distances(~mask) > _REACH
    light = np.full(plane.shape, np.nan)  # arcsinh((pixel − sky) / unit)
    if is_deep.any():
        light = fit_galaxy(np.where(mask, np.nan, np.arcsinh((plane - sky) / unit)))
    is_modelled = is_deep & np.isfinite(light)

    patch = _distances(mask & ~is_modelled) <= _REACH
    ys, xs = np.nonzero(patch)
    targets, weights, highest = np.zeros(ys.size), np.zeros(ys.size), 0.0
    for pixel in range(ys.size):
        at = ys[pixel], xs[pixel]
        if is_modelled[at] or not mask[at]:
            value = light[at] if mask[at] else np.arcsinh((plane[at] - sky) / unit)
            excess = 0.0 if mask[at] else max(np.sinh(value) - _NOISE_SIGMAS, 0)
            targets[pixel], highest = _compress(value), max(value, highest)
            weights[pixel] = min(_SKY_WEIGHT * (1 + excess**2), _MOST_WEIGHT)
    ceiling = _compress(highest + np.log(_OVERSHOOT))
    plate = fit_plate(targets, weights, link(patch), _TOLERANCE * (1 - ceiling))
    for pixel in range(ys.size):
        light[ys[pixel], xs[pixel]] = _expand(plate[pixel], ceiling)

    draw = mask.sum() ** 2
    for at, is_missing in np.ndenumerate(mask):
        if is_missing:
            draw += 1
            grain = _NOISE[draw % _NOISE.size] * (1 if is_deep[at] else _NOISE_NEAR_EDGE)
            plane[at] = sky + unit * np.sinh(light[at]) + noise * grain


@kernel(float32[:, :, :, ::1], boolean[:, :, :, ::1])
def _fill_planes(batch: Floats, mask: Mask) -> None:
    for stamp in range(batch.shape[0]):
        for band in range(batch.shape[1]):
            if mask[stamp, band].any():
                _fill(batch[stamp, band], mask[stamp, band])
