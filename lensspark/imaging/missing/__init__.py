"""Pixels that hold no measurement: NaN, infinities, sentinel values and zero fill."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Cutouts, Floats, Pixels
from lensspark.imaging.jit import as_batch
from lensspark.imaging.missing.scanning import Mask, find_suspects, judge_suspects


@dataclass(frozen=True)
class Missing:
    """What a batch of stamps lacks.

    Attributes:
        mask: (n, band, y, x): True where a pixel is missing.
        counts: (n, band): how many are.
        varies: (n, band): whether the others hold two different values.
    """

    mask: Mask
    counts: NDArray[np.intp]
    varies: Mask

    @property
    def share(self) -> Floats:
        """The share of each stamp's pixels that is missing, shaped (n,)."""
        shares: Floats = self.counts.sum(axis=1) / np.prod(self.mask.shape[1:])
        return shares.astype(np.float32)

    @property
    def is_blank(self) -> Mask:
        """Whether no band of a stamp varies, shaped (n,)."""
        return np.logical_not(self.varies.any(axis=1))


@dataclass(frozen=True)
class Screened(Cutouts):
    """Cutouts whose missing pixels are known, so that no later step looks for them again."""

    missing: Missing

    @classmethod
    def of(cls, cutouts: Cutouts) -> "Screened":
        if isinstance(cutouts, Screened):
            return cutouts
        return cls(cutouts.pixels, cutouts.layout, find_missing(cutouts.pixels))

    def take(self, rows: slice | NDArray[Any]) -> Self:
        missing = self.missing
        part = Missing(missing.mask[rows], missing.counts[rows], missing.varies[rows])
        return replace(self, pixels=self.pixels[rows], missing=part)


def find_missing(pixels: Pixels) -> Missing:
    """Judge each band of each stamp in `pixels` (n, band, y, x) by its own values alone.

    In a colour picture a zero is a colour: only black pixels and whole bands can be missing.
    """
    if pixels.dtype == np.uint8 and pixels.shape[1] > 1:
        return _find_in_pictures(pixels)
    planes = pixels.shape[:2]
    found = Missing(np.zeros(pixels.shape, bool), np.zeros(planes, np.intp), np.empty(planes, bool))
    batch, suspects = as_batch(pixels), np.empty((*planes, 2), bool)
    find_suspects(batch, suspects, found.varies)
    if suspects.any():
        judge_suspects(batch, suspects, found.mask, found.counts, found.varies)
    return found


def _find_in_pictures(pixels: Pixels) -> Missing:
    grey = find_missing(pixels.max(axis=1, keepdims=True))
    low, high = pixels.min(axis=(2, 3)), pixels.max(axis=(2, 3))
    mask = np.zeros(pixels.shape, bool)
    holed = np.flatnonzero(grey.counts)
    mask[holed] = grey.mask[holed]
    low[holed] = pixels[holed].min(axis=(2, 3), where=~mask[holed], initial=255)
    mask[high == 0] = True
    return Missing(mask, np.where(high == 0, np.prod(pixels.shape[2:]), grey.counts), low < high)
