"""Telling stars from galaxies, with no model of the PSF: by the stars' common shape."""

import numpy as np
import sep
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Floats
from lensspark.imaging.sky_grid import Doubles

_LOCUS_SNR = 60
_SURE_SNR = 25  # Below it, noise would put compact galaxies among the stars.
_LEAST_AXIS_RATIO = 0.7
_LEAST_STARS = 5
_LOCUS_WIDTH = 0.08


def find_stars(
    image: Floats, x: Doubles, y: Doubles, radius: Doubles, axis_ratio: Doubles, snr: Doubles
) -> NDArray[np.bool_]:
    """Which objects of `image` (y, x) are surely stars. Lengths are in pixels.

    Where the stars are too few to show the PSF, none is.
    """
    is_bright, is_round = snr > _LOCUS_SNR, axis_ratio > _LEAST_AXIS_RATIO
    if np.count_nonzero(is_bright) < _LEAST_STARS:
        return np.zeros(len(x), bool)
    core = max(1.5, float(np.sort(radius[is_bright])[_LEAST_STARS // 2]))
    inner, outer = (sep.sum_circle(image, x, y, each, subpix=0)[0] for each in (core, 2 * core))
    with np.errstate(all="ignore"):
        spread = np.log(outer / inner)  # It grows about as the logarithm of an object's size.
    is_star = is_round & (snr > _SURE_SNR) & (spread < _locus_end(np.sort(spread[is_bright])))
    # The faintest galaxies are as small as stars, but only stars stay so when they are bright.
    return np.asarray(is_star & (snr[is_star] > 3 * _LOCUS_SNR).any())


def _locus_end(spreads: Doubles) -> float:
    """Of these sorted spreads, where the stars' end; −inf if no group looks like stars.

    Stars are a tight group with hardly anything sharper, a gap after it, and galaxies beyond.
    """
    sharper = np.arange(len(spreads))
    ends, gap_ends = (np.searchsorted(spreads, spreads + n * _LOCUS_WIDTH) for n in (1, 2))
    members, in_gap, beyond = ends - sharper, gap_ends - ends, len(spreads) - gap_ends
    is_locus = (members >= _LEAST_STARS) & (sharper <= 1 + members / 8)
    is_locus &= (in_gap <= members / 3) & (beyond >= np.maximum(members / 2, _LEAST_STARS))
    if not is_locus.any():
        return -np.inf
    first = int(np.argmax(members * is_locus))
    return float(np.median(spreads[first : ends[first]]) + _LOCUS_WIDTH / 2)
