"""A batch of cutouts, and the description that its pixels share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Pixels: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float32]
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Layout:
    """What a cutout's bytes mean. None stands for what its source did not state.

    Attributes:
        shape: (band, y, x).
        dtype: NumPy's name for the pixel type, such as "float32". Bytes are little-endian.
        bands: One name for each band.
        pixel_scale: Arcseconds per pixel.
        zero_point: For each band, the AB magnitude of a source whose pixels sum to 1.
    """

    shape: tuple[int, int, int]
    dtype: str
    bands: tuple[str, ...] | None = None
    pixel_scale: float | None = None
    zero_point: tuple[float, ...] | None = None

    @property
    def nbytes(self) -> int:
        """The size of one cutout."""
        bands, height, width = self.shape
        return bands * height * width * np.dtype(self.dtype).itemsize

    @property
    def is_stretched(self) -> bool:
        """Whether the pixels are 8-bit display values, not fluxes."""
        return self.dtype == "uint8"


@dataclass(frozen=True)
class Cutouts:
    """Pixels shaped (n, band, y, x), with their layout."""

    pixels: Pixels
    layout: Layout

    def take(self, rows: slice | NDArray[Any]) -> Self:
        """Some of them."""
        return replace(self, pixels=self.pixels[rows])


def if_all_known(values: Sequence[_Value | None]) -> tuple[_Value, ...] | None:
    """A layout states a fact for every band, or for none."""
    known = tuple(value for value in values if value is not None)
    return known if len(known) == len(values) else None


def crop_centre(pixels: Pixels, size: int) -> Pixels:
    """A view of the central `size` × `size` pixels of an array shaped (..., y, x)."""
    top, left = ((length - size) // 2 for length in pixels.shape[-2:])
    return pixels[..., top : top + size, left : left + size]
