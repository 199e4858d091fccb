"""Stamps of nearly one shape. A cutout service rounds each object's box to whole pixels."""

from dataclasses import replace

import numpy as np

from lensspark.imaging.cutouts import Cutouts

_ROUNDING_PIXELS = 2


def fit_to_shape(cutouts: Cutouts, shape: tuple[int, ...] | None) -> tuple[Cutouts, bool]:
    """`cutouts` in `shape` (band, y, x), if they nearly are; and whether NaN was added for that."""
    layout, pixels = cutouts.layout, cutouts.pixels
    if not shape or layout.shape == shape or layout.shape[0] != shape[0]:
        return cutouts, False
    excess = np.subtract(layout.shape[1:], shape[1:])
    is_short = bool(excess.min() < 0)
    # As floats, display values would be taken for fluxes.
    if np.abs(excess).max() > _ROUNDING_PIXELS or (is_short and layout.is_stretched):
        return cutouts, False
    top, left = excess.clip(min=0) // 2
    pixels = pixels[..., top : top + shape[1], left : left + shape[2]]
    if is_short:
        margins = [(lack // 2, lack - lack // 2) for lack in (-excess).clip(min=0)]
        floats = pixels.astype(np.result_type(pixels, np.float32))
        pixels = np.pad(floats, [(0, 0), (0, 0), *margins], constant_values=np.nan)
    return Cutouts(
        pixels, replace(layout, shape=pixels.shape[1:], dtype=pixels.dtype.name)
    ), is_short
