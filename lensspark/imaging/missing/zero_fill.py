"""Telling zeros that stand for "no data" from zeros that were measured.

Zeros are judged in runs, along columns and along rows. A run is fill if it is a *pit*, with bright
pixels at both ends, or if it is longer than the noise could make it. Where no pixel is negative,
zero may also be a clipped or noiseless sky, so long runs must look like the edge of the coverage.
"""

import numpy as np
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Floats
from lensspark.imaging.jit import allocating, inlined, subroutine
from lensspark.imaging.missing.grain import measure_grain
from lensspark.imaging.simd import (
    LANES,
    at_least,
    at_most,
    count_true,
    full,
    highest_lane,
    load,
    lowest_lane,
    registers,
    store,
    transpose,
    where,
)
from lensspark.imaging.sky import NOISELESS

_CHANCE = 1e-8  # A run is too long if noise would start one at a given pixel this seldom.
_SAMPLE = 1500  # Pixels that measure the noise.
_PIT_SIGMAS = 5
_PIT_COUNTS = 16  # Where this many photons are expected, none is too few.
_PIT_OF_PEAK = 1e-3
_WIDEST_PIT = 16
_PEDESTAL_SIGMAS = 4
_LEAST_BORDER = 0.1

_START, _LENGTH, _LINE, _BEFORE, _AFTER = range(5)


@subroutine
def _survey(plane: Floats) -> tuple[int, float, float, float]:
    """How many pixels are neither zero nor NaN; the least size among them; the plane's range."""
    lit, faintest, low, high = 0, full(np.inf), full(0), full(0)
    for y in range(plane.shape[0]):
        for x in range(0, plane.shape[1], LANES):
            values = load(plane, (y, x))
            lit += count_true(abs(values) > 0)
            faintest = at_most(where(values == 0, np.inf, abs(values)), faintest)
            low, high = at_most(values, low), at_least(values, high)
    return lit, lowest_lane(faintest), lowest_lane(low), highest_lane(high)


@subroutine
def _turn(plane: Floats, out: Floats) -> None:
    height, width = plane.shape
    for y in range(0, height, LANES):
        for x in range(0, width, LANES):
            tile = registers(LANES)
            for lane in range(LANES):
                tile[lane] = load(plane, (min(y + lane, height - 1), x))
            transpose(tile)
            for lane in range(min(LANES, width - x)):
                store(out, (x + lane, y), tile[lane])


@subroutine
def _is_suspect(plane: Floats, too_long: float, pit_rim: float) -> bool:
    """Whether any column has a long run or a pit. It spares most planes the listing of runs."""
    height, width = plane.shape
    longest = rim = full(0)
    for strip in range(0, width, LANES):
        x = max(min(strip, width - LANES), 0)
        length = before = full(0)
        for y in range(height):
            values = load(plane, (y, x))
            rim = at_least(where(length > 0, at_most(before, values), 0), rim)
            length, before = where(values == 0, length + 1, 0), where(values == 0, before, values)
            longest = at_least(length, longest)
    return bool(highest_lane(longest) >= too_long or highest_lane(rim) > pit_rim)


@allocating
def _list_runs(plane: Floats) -> Floats:
    """The runs of zeros along rows, as (run, 5). An end is NaN where no measured pixel is there."""
    height, width = plane.shape
    runs, count = np.empty((height * (width // 2 + 1), 5), np.float32), 0
    for y in range(height):
        start = 0
        for x in range(width + 1):
            if x < width and plane[y, x] == 0:
                continue
            if x > start:
                run = runs[count]
                run[_START], run[_LENGTH], run[_LINE] = start, x - start, y
                run[_BEFORE] = plane[y, start - 1] if start else np.nan
                run[_AFTER] = plane[y, x] if x < width else np.nan
                count += 1
            start = x + 1
    return runs[:count]


@inlined
def _too_long(persistence: float) -> float:
    """The least length of fill, if one measured zero follows another with this chance."""
    return float(np.log(_CHANCE) / np.log(min(persistence, 0.999)))


@allocating
def _find_long(runs: Floats, persistence: float, is_sparse: bool) -> NDArray[np.bool_]:
    lengths = runs[:, _LENGTH]
    if is_sparse:  # Much of the sky may be zero. The runs between lit pixels say how much.
        inner = lengths[np.isfinite(runs[:, _BEFORE] + runs[:, _AFTER])]
        persistence = max(persistence, 1 - (inner.size + 1) / (inner.sum() + 1))
    return lengths >= _too_long(persistence)


@allocating
def _paint(runs: Floats, out: NDArray[np.bool_]) -> None:
    for run in runs:
        out[int(run[_LINE]), int(run[_START]) : int(run[_START] + run[_LENGTH])] = True


@allocating
def _ends_abruptly(plane: Floats, fill: NDArray[np.bool_]) -> bool:
    """Whether ordinary pixels line the fill. A black sky is lined with the faintest."""
    values = plane.ravel()
    lit = np.sort(values[np.abs(values) > 0])
    faint = lit[lit.size // 4]
    votes = 0
    for y in range(1, plane.shape[0] - 1):
        for x in range(1, plane.shape[1] - 1):
            is_beside = fill[y - 1, x] or fill[y + 1, x] or fill[y, x - 1] or fill[y, x + 1]
            if is_beside and abs(plane[y, x]) > 0:
                votes += 1 if plane[y, x] > faint else -1
    return votes > 0


@allocating
def _leaves_border(fill: NDArray[np.bool_]) -> bool:
    """Whether the rest reaches the stamp's border, which a lone galaxy does not."""
    border = np.concatenate((fill[0], fill[-1], fill[:, 0], fill[:, -1]))
    return bool(border.mean() < 1 - _LEAST_BORDER)


@allocating
def _is_pit(runs: Floats, rim: float) -> NDArray[np.bool_]:
    lengths = runs[:, _LENGTH]
    rims = np.where(lengths > 1, rim, 2 * rim)  # One zero is weaker evidence than several.
    return (runs[:, _BEFORE] > rims) & (runs[:, _AFTER] > rims) & (lengths <= _WIDEST_PIT)


@subroutine
def _drop_zeros(plane: Floats, fill: NDArray[np.bool_]) -> int:
    dropped = 0
    for y in range(plane.shape[0]):
        for x in range(plane.shape[1]):
            if fill[y, x] and plane[y, x] == 0:
                plane[y, x] = np.nan
                dropped += 1
    return dropped


@allocating
def drop_zero_fill(plane: Floats, turned: Floats) -> int:
    """Set the zero fill of a plane (y, x) to NaN, and count it. `turned` (x, y) is scratch."""
    lit, faintest, low, peak = _survey(plane)
    if not lit:
        return _drop_zeros(plane, np.ones(plane.shape, np.bool_))
    sigma, tie_chance = measure_grain(plane, 0.0, 1 + lit // _SAMPLE)
    if not sigma:
        return 0
    straddles_zero = -low > max(sigma / 2, NOISELESS * peak)
    has_pedestal = not straddles_zero and faintest > _PEDESTAL_SIGMAS * sigma
    if has_pedestal:
        persistence = _CHANCE / 2
    else:
        persistence = min(2 * tie_chance, 0.5) if straddles_zero else 0.5
    rim = max(_PIT_SIGMAS * sigma, _PIT_COUNTS * min(faintest, sigma), _PIT_OF_PEAK * peak)

    _turn(plane, turned)
    too_long = _too_long(persistence)
    if not (_is_suspect(plane, too_long, rim) or _is_suspect(turned, too_long, rim)):
        return 0

    across, down = _list_runs(plane), _list_runs(turned)
    is_sparse = persistence == 0.5
    fill = np.zeros(plane.shape, np.bool_)
    _paint(across[_find_long(across, persistence, is_sparse)], fill)
    _paint(down[_find_long(down, persistence, is_sparse)], fill.T)
    if is_sparse and not (_leaves_border(fill) and _ends_abruptly(plane, fill)):
        fill[:] = False
    _paint(across[_is_pit(across, rim)], fill)
    _paint(down[_is_pit(down, rim)], fill.T)
    return _drop_zeros(plane, fill)
