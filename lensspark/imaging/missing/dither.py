"""Zero fill that fpack's quantisation has blurred.

Unless told to keep zeros, it stores them like any value, so they read back as anything within half
a step of zero. Only the file knows the step, so the zeros are restored as it is read.
"""

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Pixels

_HALF_STEP = 0.501  # With room for rounding.
_CHANCE = 1e-9  # A run is too long if noise would start one at a given pixel this seldom.
_SHORTEST = 12
_PEDESTAL_STEPS = 20


def read_rows(hdu: fits.CompImageHDU, plane: tuple[int, ...], rows: range) -> Pixels:
    """Rows (y, x) of the plane with this index on the leading axes, with zero fill restored."""
    pixels: Pixels = hdu.section[(*plane, slice(rows.start, rows.stop))]
    table = hdu.compressed_data
    if pixels.dtype.kind != "f" or "ZSCALE" not in table.names:
        return pixels
    *depths, height, width = tile_shape = hdu.tile_shape
    steps = np.reshape(table["ZSCALE"], -(-np.array(hdu.shape) // tile_shape))
    steps = steps[tuple(index // depth for index, depth in zip(plane, depths, strict=True))]
    steps = steps[np.arange(rows.start, rows.stop) // height].astype(pixels.dtype)
    if steps.shape[1] > 1:
        steps = steps.repeat(width, 1)[:, : pixels.shape[1]]

    is_near = np.abs(pixels) <= _HALF_STEP * steps
    suspects = np.flatnonzero(_run_starts(is_near, _SHORTEST).any(1))
    # Each row of tiles is judged alone, so that the result is the same for any strips.
    for top in np.unique((suspects + rows.start) // height) * height - rows.start:
        part = slice(max(top, 0), top + height)
        _restore_zeros(pixels[part], is_near[part], steps[part])
    return pixels


def _restore_zeros(pixels: Pixels, is_near: NDArray[np.bool_], steps: Pixels) -> None:
    """Zero the runs of `is_near` that are longer than the other pixels' noise could make them."""
    has_noise = (pixels < -steps).any()
    if not has_noise and (~is_near & (pixels < _PEDESTAL_STEPS * steps)).any():
        return  # The light fades into a black sky, as in a noiseless mock.
    is_rest = ~_in_runs(is_near, _SHORTEST) & ~np.isnan(pixels)
    chance = is_near & is_rest
    near, pairs = np.count_nonzero(chance), np.count_nonzero(_run_starts(chance, 2))
    # How often one follows another. Few pairs tell that poorly, so twice their share is a floor.
    persistence = max(pairs / (near + 1), 2 * (near + 1) / (np.count_nonzero(is_rest) + 2))
    if persistence < 1:
        too_long = int(np.ceil(np.log(_CHANCE) / np.log(persistence)))
        pixels[_in_runs(is_near, max(too_long, _SHORTEST))] = 0


def _run_starts(mask: NDArray[np.bool_], length: int) -> NDArray[np.bool_]:
    """Where `length` pixels in a row are all set, by the first of them."""
    for shift in _shifts(length):
        mask = mask[:, shift:] & mask[:, :-shift]
    return mask


def _in_runs(mask: NDArray[np.bool_], length: int) -> NDArray[np.bool_]:
    """The pixels of `mask` (y, x) that lie in runs of at least `length` along a row."""
    starts, runs = _run_starts(mask, length), np.zeros_like(mask)
    runs[:, : starts.shape[1]] = starts
    for shift in _shifts(length):
        runs[:, shift:] |= runs[:, :-shift]
    return runs


def _shifts(length: int) -> list[int]:
    """Doubling shifts that widen a window from one pixel to `length`."""
    return [min(1 << n, length - (1 << n)) for n in range((length - 1).bit_length())]
