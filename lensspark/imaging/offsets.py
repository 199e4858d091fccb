"""Finding the stamps that a catalogue's error has put off their galaxy.

A stamp counts as centred unless the middle has no peak of its own, and the light is far more
symmetric about a peak nearby. An arc or a neighbour beside a centred galaxy fails both tests.
"""

from math import ceil, floor

import numpy as np
from numba import float64, intp
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Floats, Pixels
from lensspark.imaging.jit import BATCH, allocating, as_batch, inlined, kernel, subroutine
from lensspark.imaging.missing.grain import measure_grain
from lensspark.imaging.simd import (
    LANES,
    Vector,
    at_least,
    at_most,
    full,
    highest_lane,
    load,
    lowest_lane,
    store,
)

Offsets = NDArray[np.intp]

_CENTRED = 1.6  # Pixels. Rounding and a good catalogue's errors stay within it.
_NOISE_STRIDE = 3
_PEAK_SIGMAS = 8
_DIP_SIGMAS = 3  # The light falls this much between two objects.
_FAINTEST_GALAXY = 0.25  # Of the highest peak, which may be an arc.
_ASYMMETRY_RATIO = 0.7


def find_offsets(pixels: Pixels, reach: float) -> Offsets:
    """Where the galaxies of finite stamps (n, band, y, x) lie, in whole pixels from the middle.

    It is shaped (n, 2), for y and x, and is zero unless a galaxy is clearly off centre, by at most
    `reach` pixels.
    """
    offsets = np.zeros((len(pixels), 2), np.intp)
    if reach > _CENTRED:
        top, left = (max(side // 2 - ceil(2 * reach) - 2, 0) for side in pixels.shape[2:])
        window = pixels[:, :, top : pixels.shape[2] - top, left : pixels.shape[3] - left]
        _find(as_batch(window), reach, offsets)
    return offsets


@inlined
def _sum_bands(stamp: Floats, y: int, x: int) -> Vector:
    light = load(stamp, (0, y, x))
    for band in range(1, len(stamp)):
        light += load(stamp, (band, y, x))
    return light


@inlined
def _range(stamp: Floats, radius: float) -> tuple[float, float]:
    """That of the bands' sum within `radius` of the middle on each axis, widened to include 0."""
    _, height, width = stamp.shape
    top, left = max(ceil((height - 1) / 2 - radius), 0), max(ceil((width - 1) / 2 - radius), 0)
    box = stamp[:, top : height - top, left : width - left]
    low = high = full(0)
    for y in range(box.shape[1]):
        for x in range(0, box.shape[2], LANES):
            light = _sum_bands(box, y, x)
            low, high = at_most(light, low), at_least(light, high)
    return lowest_lane(low), highest_lane(high)


@subroutine
def _smooth(light: Floats, out: Floats) -> None:
    """Convolve with (1, 2, 1) / 4 along both axes. `out` lacks the outermost pixels."""
    for y in range(out.shape[0]):
        for x in range(0, out.shape[1], LANES):
            total = full(0)
            for row, weight in ((y, 1 / 16), (y + 1, 1 / 8), (y + 2, 1 / 16)):
                sides = load(light, (row, x)) + load(light, (row, x + 2))
                total += (sides + 2 * load(light, (row, x + 1))) * weight
            store(out, (y, x), total)


@inlined
def _is_peak(light: Floats, y: int, x: int) -> bool:
    highest = light[y, x]
    for row in range(y - 1, y + 2):
        highest = max(highest, light[row, x - 1], light[row, x], light[row, x + 1])
    return bool(light[y, x] == highest)


@allocating
def _find_peaks(light: Floats, radius: float) -> tuple[list[tuple[float, int, int]], float]:
    """The (height, y, x) of each peak within `radius` of the middle; and the lowest light there."""
    height, width = light.shape
    peaks, lowest = [(0.0, 0, 0)][:0], np.inf
    top = max(ceil((height - 1) / 2 - radius), 1)
    for y in range(top, height - top):
        chord = np.sqrt(max(radius**2 - (y - (height - 1) / 2) ** 2, 0))
        left = max(ceil((width - 1) / 2 - chord), 1)
        for x in range(left, width - left):
            value = light[y, x]
            lowest = min(value, lowest)
            if value >= max(light[y, x - 1], light[y, x + 1]) and _is_peak(light, y, x):
                peaks.append((np.float64(value), y, x))
    return peaks, lowest


@inlined
def _distance(light: Floats, y: float, x: float) -> float:
    return float(np.sqrt((y - (len(light) - 1) / 2) ** 2 + (x - (light.shape[1] - 1) / 2) ** 2))


@inlined
def _vertex(before: float, here: float, after: float) -> float:
    """Where a parabola through a peak and its neighbours is highest, from −½ to ½."""
    return (after - before) / max(2 * (2 * here - before - after), 1e-37)


@subroutine
def _dip(light: Floats, y: int, x: int, to_y: int, to_x: int) -> float:
    """How far the light falls on the straight way from one pixel to another."""
    steps, lowest = max(abs(to_y - y), abs(to_x - x)), light[y, x]
    for step in range(1, steps):
        down, right = round((to_y - y) * step / steps), round((to_x - x) * step / steps)
        lowest = min(light[y + down, x + right], lowest)
    return float(light[y, x] - lowest)


@subroutine
def _asymmetry_about(light: Floats, twice_y: int, twice_x: int, radius: float, sky: float) -> float:
    """The share of the light that a half turn moves: that within `radius`, plus within half."""
    height, width = light.shape
    moved = total = inner_moved = inner_total = 0.0
    for y in range(max(ceil(twice_y / 2 - radius), twice_y - height + 1, 0), twice_y // 2 + 1):
        room = radius**2 - (y - twice_y / 2) ** 2
        first = max(ceil(twice_x / 2 - np.sqrt(max(room, 0))), twice_x - width + 1, 0)
        weight = 0.5 if 2 * y == twice_y else 1.0
        for x in range(first, twice_x - first + 1):
            here, opposite = light[y, x], light[twice_y - y, twice_x - x]
            change, both = weight * abs(here - opposite), weight * (here + opposite - 2 * sky)
            moved, total = moved + change, total + both
            if (2 * y - twice_y) ** 2 + (2 * x - twice_x) ** 2 <= radius**2:
                inner_moved, inner_total = inner_moved + change, inner_total + both
    return moved / abs(total) + inner_moved / abs(inner_total)


@subroutine
def _asymmetry_near(light: Floats, y: float, x: float, radius: float, sky: float) -> float:
    """The least asymmetry about the whole and half pixels that surround a point."""
    least = np.inf
    for twice_y in range(floor(2 * y - 0.01), ceil(2 * y + 0.01) + 1):
        for twice_x in range(floor(2 * x - 0.01), ceil(2 * x + 0.01) + 1):
            least = min(least, _asymmetry_about(light, twice_y, twice_x, radius, sky))
    return least


@allocating
def _offset(stamp: Floats, reach: float, span: float) -> tuple[int, int]:
    """That of a stamp whose light within `reach` covers a range of `span` at most."""
    _, rows, columns = stamp.shape
    summed = np.empty((rows, columns), np.float32)
    for y in range(rows):
        for x in range(0, columns, LANES):
            store(summed, (y, x), _sum_bands(stamp, y, x))
    sigma, _ = measure_grain(summed, 0.0, _NOISE_STRIDE)
    if span <= _PEAK_SIGMAS * sigma:
        return 0, 0
    height, width = rows - 2, columns - 2
    light = np.empty((height, width), np.float32)
    _smooth(summed, light)
    peaks, sky = _find_peaks(light, reach)
    if not peaks:
        return 0, 0
    highest, top_y, top_x = max(peaks)
    if _distance(light, top_y, top_x) < _CENTRED:
        return 0, 0
    for _, y, x in peaks:
        is_central = _distance(light, y, x) < _CENTRED
        if is_central and _dip(light, y, x, top_y, top_x) > _DIP_SIGMAS * sigma:
            return 0, 0

    middle_y, middle_x = (height - 1) / 2, (width - 1) / 2
    least = _ASYMMETRY_RATIO * _asymmetry_near(light, middle_y, middle_x, reach, sky)
    offset = 0, 0
    for value, y, x in peaks:
        if value - sky > max(_PEAK_SIGMAS * sigma, _FAINTEST_GALAXY * (highest - sky)):
            peak_y = y + _vertex(light[y - 1, x], value, light[y + 1, x])
            peak_x = x + _vertex(light[y, x - 1], value, light[y, x + 1])
            asymmetry = _asymmetry_near(light, peak_y, peak_x, reach, sky)
            if asymmetry < least:
                is_far = _distance(light, peak_y, peak_x) >= _CENTRED
                least = asymmetry
                offset = (round(peak_y - middle_y), round(peak_x - middle_x)) if is_far else (0, 0)
    return offset


@kernel(BATCH, float64, intp[:, ::1])
def _find(batch: Floats, reach: float, offsets: Offsets) -> None:
    for stamp in range(len(batch)):
        low, high = _range(batch[stamp], reach)
        if not 0 < high == _range(batch[stamp], _CENTRED)[1]:
            offsets[stamp, 0], offsets[stamp, 1] = _offset(batch[stamp], reach, high - low)
