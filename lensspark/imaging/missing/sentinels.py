"""Values such as −9999 and 1e30, which pipelines write where they have no measurement.

A sentinel is a plane's lowest or highest value, and a wide gap parts it from all the others. Real
extremes, a saturated core among them, have neighbours that lead up to them.
"""

import numpy as np

from lensspark.imaging.cutouts import Floats
from lensspark.imaging.jit import inlined, subroutine
from lensspark.imaging.missing.grain import measure_grain
from lensspark.imaging.simd import (
    LANES,
    at_least,
    count_true,
    full,
    highest_lane,
    load,
    store,
    where,
)

_NINES = np.array(
    [9, 99, 999, 9999, 99999, 999999, 9999999, 99.9, 99.99, 999.9, 999.99, 9999.9], "f4"
)
_TENS = (10.0 ** np.arange(9)).astype(np.float32)
_TYPE_LIMITS = np.array([32767, 32768, 65535], np.float32)
_HUGE = 1e9  # From here on any value may be one, such as the largest of a type.
_LEAST_POSITIVE = 999

_GAP_SIGMAS = 6
_RESCALED_DEPTH = 3  # In converted fluxes a sentinel is not round, but it dwarfs the peak.
_RESCALED_GAP_SIGMAS = 100
_SHARPEST_STAR = 20  # No real peak is this many times as bright as the next pixel.


@inlined
def _is_among(size: float, values: Floats) -> bool:
    found = False
    for value in values:
        found |= size == value
    return found


@subroutine
def _is_customary(value: float) -> bool:
    size = abs(value)
    is_listed = size >= _HUGE or _is_among(size, _NINES) or _is_among(size, _TYPE_LIMITS)
    if value < 0:
        return is_listed or _is_among(size, _TENS)
    return is_listed and size >= _LEAST_POSITIVE


@subroutine
def may_hold_sentinels(low: float, high: float) -> bool:
    """A quick test of a plane's range, which most clean planes fail."""
    return _is_customary(low) or _is_customary(high) or -low > _RESCALED_DEPTH * high


@subroutine
def _furthest(plane: Floats, sign: float, limit: float) -> float:
    """The largest of `sign` × pixel that is below `limit`, or 0 if that is more."""
    furthest = full(0)
    for y in range(plane.shape[0]):
        for x in range(0, plane.shape[1], LANES):
            sizes = load(plane, (y, x)) * sign
            furthest = at_least(where(sizes < limit, sizes, 0), furthest)
    return float(highest_lane(furthest))


@subroutine
def _is_sentinel(plane: Floats, sign: float, size: float) -> bool:
    """Whether the plane's extreme, which is `sign` × `size`, is one."""
    is_customary = _is_customary(sign * size)
    if not (is_customary or (sign < 0 and size > _RESCALED_DEPTH * _furthest(plane, 1, np.inf))):
        return False
    runner_up = _furthest(plane, sign, size)
    sigma, _ = measure_grain(plane, sign * size, 1)
    gap = size - runner_up
    if not is_customary:
        return gap > _RESCALED_GAP_SIGMAS * sigma > 0 and size > _SHARPEST_STAR * runner_up
    if sign < 0:
        # With a step of 1 and hardly any noise, −1 is the next value after 0.
        return gap > _GAP_SIGMAS * (sigma or 1)
    if _is_among(size, _NINES):
        return gap > max(runner_up, _GAP_SIGMAS * sigma)
    return size > _SHARPEST_STAR * max(runner_up, sigma) and (sigma > 0 or size >= _HUGE)


@subroutine
def drop_sentinels(plane: Floats) -> int:
    """Set the sentinels of a plane (y, x) to NaN, and count them."""
    dropped = 0
    for sign in (1.0, -1.0):
        size = _furthest(plane, sign, np.inf)
        while size and _is_sentinel(plane, sign, size):
            for y in range(plane.shape[0]):
                for x in range(0, plane.shape[1], LANES):
                    values = load(plane, (y, x))
                    is_sentinel = values == sign * size
                    store(plane, (y, x), where(is_sentinel, np.nan, values))
                    dropped += count_true(is_sentinel)
            size = _furthest(plane, sign, np.inf)
    return dropped
