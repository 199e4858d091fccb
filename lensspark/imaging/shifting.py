"""Cropping stamps about a point that is whole pixels from their middle."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Pixels, crop_centre


def crop_around(pixels: Pixels, offsets: NDArray[np.intp], size: int) -> Pixels:
    """As `crop_centre`, but about `offsets` (n, 2): y and x in pixels.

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
