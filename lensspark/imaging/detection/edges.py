"""How objects lie to the edge of the coverage: the image's border, or where its data end."""

import numpy as np
from numpy.typing import NDArray

from lensspark.imaging.detection.grouping import Mask
from lensspark.imaging.detection.significance import Places, Significance, sample

STEPS = np.array([0, 1, -1, 1j, -1j, 1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
FULL_CLEARANCE = 48

_CLEARANCES = np.array([3, 6, 12, 24, FULL_CLEARANCE])
_AROUND = np.add.outer(np.arange(-2, 3), 1j * np.arange(-2, 3)).ravel()
_OUTWARDS = np.outer(STEPS[1:], np.arange(1, 13))  # A narrower gap is a flaw, not an edge.


def measure_clearance(image: Significance, peaks: Places) -> NDArray[np.intp]:
    """About how many pixels the data reach on all sides of each peak, up to `FULL_CLEARANCE`."""
    has_data = _has_data(image, peaks[:, None, None] + np.outer(_CLEARANCES, STEPS))
    return np.asarray(np.max(_CLEARANCES * np.cumprod(has_data.all(2), 1), 1))


def rises_to_edge(image: Significance, peaks: Places) -> Mask:
    """Whether the brightest pixel around each peak is the last of the coverage, as on a wing.

    It is sought before smoothing, which moves a peak that is near an edge by a pixel or two.
    """
    around = peaks[:, None] + _AROUND
    light = np.where(_has_data(image, around), sample(image.sharp, around), -np.inf)
    brightest = peaks + _AROUND[light.argmax(1)]
    goes_on = np.asarray(_has_data(image, brightest[:, None, None] + _OUTWARDS).any(2))
    return np.asarray(~goes_on.all(1))


def _has_data(image: Significance, places: Places) -> Mask:
    x, y = (np.rint(axis).astype(np.intp) for axis in (places.real, places.imag))
    height, width = image.sigmas.shape
    is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return np.asarray(is_inside & ~image.is_missing[:, y * is_inside, x * is_inside].all(0))
