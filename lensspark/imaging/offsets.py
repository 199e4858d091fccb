"""Finding the stamps that a catalogue's error has put off their galaxy.

A stamp counts as centred unless the middle has no peak of its own, and the light is far more
symmetric about a peak nearby. An arc or a neighbour beside a centred galaxy fails both tests.
"""

from functools import lru_cache
from math import ceil, floor

import numpy as np
from numba import float64, intp
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Floats, Pixels, crop_centre
from lensspark.imaging.jit import BATCH, allocating, as_batch, inlined, kernel, subroutine
from lensspark.imaging.missing.grain import measure_grain
from lensspark.imaging.simd import LANES, at_least, full, highest_lane, load

Offsets = NDArray[np.intp]

_CENTRED = 2.0  # Pixels. Rounding and a good catalogue's errors stay within it.
_PEAK_SIGMAS = 8
_DIP_SIGMAS = 3  # The light falls this much between two objects.
_FAINTEST_GALAXY = 0.25  # Of the highest peak, which may be an arc.
_ASYMMETRY_RATIO = 0.6


def find_offsets(pixels: Pixels, reach: float) -> Offsets:
    """Where the galaxies of finite stamps (n, band, y, x) lie, in whole pixels from the middle.

    It is shaped (n, 2), for y and x, and is zero unless a galaxy is clearly off centre, by at most
    `reach` pixels.
    """
    offsets = np.zeros((len(pixels), 2), np.intp)
    if reach > _CENTRED:
        top, left = (max(side // 2 - ceil(2 * reach) - 1, 0) for side in pixels.shape[2:])
        window = pixels[:, :, top : pixels.shape[2] - top, left : pixels.shape[3] - left]
        _find(as_batch(window), reach, offsets)
    return offsets


def crop_around(pixels: Pixels, offsets: Offsets, size: int) -> Pixels:
    """As `crop_centre`, but about `offsets`.

    Pixels beyond a stamp's edge are taken from the far side of its galaxy, which looks the same.
    """
    cropped = crop_centre(pixels, size)
    if offsets.any():
        cropped = cropped.copy()
        for stamp in np.flatnonzero(offsets.any(axis=1)):
            sources = _sources(*pixels.shape[2:], *offsets[stamp].tolist(), size)
            cropped[stamp] = pixels[stamp].reshape(pixels.shape[1], -1).take(sources, axis=1)
    return cropped


@lru_cache(maxsize=512)
def _sources(height: int, width: int, down: int, right: int, size: int) -> NDArray[np.int32]:
    """Where each pixel (y, x) of a shifted crop lies in the flattened stamp."""
    sides, offset = np.reshape([height, width], (2, 1, 1)), np.reshape([down, right], (2, 1, 1))
    places = np.indices((size, size)) + (sides - size) // 2 + offset
    is_beyond = ((places < 0) | (places >= sides)).any(axis=0)
    places = np.where(is_beyond, sides - 1 + 2 * offset - places, places)
    y, x = sides - 1 - abs(sides - 1 - abs(places))  # Two corners are beyond it on both sides.
    sources: NDArray[np.int32] = (y * width + x).astype(np.int32)
    return sources


@inlined
def _brightest(batch: Floats, stamp: int, radius: float) -> float:
    """The highest sum over bands in a square that reaches `radius` pixels from the middle."""
    _, bands, height, width = batch.shape
    top, left = max(ceil((height - 1) / 2 - radius), 0), max(ceil((width - 1) / 2 - radius), 0)
    box = batch[stamp, :, top : height - top, left : width - left]
    highest = full(0)
    for y in range(box.shape[1]):
        for x in range(0, box.shape[2], LANES):
            light = load(box, (0, y, x))
            for band in range(1, bands):
                light += load(box, (band, y, x))
            highest = at_least(light, highest)
    return float(highest_lane(highest))


@subroutine
def _smooth(light: Floats, out: Floats) -> None:
    """Convolve with (1, 2, 1) / 4 along both axes. The outermost pixels stay as they are."""
    height, width = light.shape
    for y in range(height):
        above, row, below = light[max(y - 1, 0)], light[y], light[min(y + 1, height - 1)]
        before = here = above[0] + 2 * row[0] + below[0]
        for x in range(width):
            right = min(x + 1, width - 1)
            after = above[right] + 2 * row[right] + below[right]
            out[y, x] = (before + 2 * here + after) / 16
            before, here = here, after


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
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            if _distance(light, y, x) <= radius:
                lowest = min(light[y, x], lowest)
                if _is_peak(light, y, x):
                    peaks.append((np.float64(light[y, x]), y, x))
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
def _offset(stamp: Floats, reach: float) -> tuple[int, int]:
    bands, height, width = stamp.shape
    summed, light = np.zeros((height, width), np.float32), np.empty((height, width), np.float32)
    for band, y, x in np.ndindex(bands, height, width):
        summed[y, x] += stamp[band, y, x]
    _smooth(summed, light)
    peaks, sky = _find_peaks(light, reach)
    if not peaks:
        return 0, 0
    highest, top_y, top_x = max(peaks)
    if _distance(light, top_y, top_x) < _CENTRED:
        return 0, 0
    sigma, _ = measure_grain(summed, 0.0, 2)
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
        if not 0 < _brightest(batch, stamp, reach) == _brightest(batch, stamp, 1.5):
            offsets[stamp, 0], offsets[stamp, 1] = _offset(batch[stamp], reach)
