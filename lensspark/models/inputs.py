"""What a model expects of its pixels, and the one preprocessing that training and scoring share."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from lensspark.errors import Status, Unusable
from lensspark.imaging.bands import band_key
from lensspark.imaging.cutouts import Cutouts, Floats, Layout, Pixels
from lensspark.imaging.jit import as_batch
from lensspark.imaging.missing import Screened
from lensspark.imaging.missing.coverage import find_faults
from lensspark.imaging.missing.filling import fill_holes
from lensspark.imaging.offsets import find_offsets
from lensspark.imaging.shifting import crop_around
from lensspark.imaging.stretch import Stretch
from lensspark.settings import Settings

_SCALE_TOLERANCE = 0.01
MAX_OFFSET = 1.25  # Arcseconds: an error of 1″, with room for rounding to pixels.
_FINE_SCALE = 0.1  # Arcseconds per pixel, for stamps that state none.
_MAX_OFFSET_OF_SIZE = 1 / 6


class Preprocessing(Settings):
    """From cutouts to model input: choose bands, fill holes, centre, crop, calibrate, stretch.

    Attributes:
        band_count: How many bands the model takes.
        bands: Their names, in order, where the training data stated them.
        size: The side of the central square that the model sees, in pixels.
        pixel_scale: Arcseconds per pixel.
        zero_point: For each band, the AB zero point in which a flux-dependent stretch is given.
        eight_bit: Whether pixels are 8-bit display values rather than fluxes.
        max_offset: Arcseconds from the middle within which a galaxy is sought.
            Models from lensspark 0.1.0 have none.
    """

    band_count: PositiveInt
    bands: tuple[str, ...] | None = None
    size: PositiveInt
    pixel_scale: float | None = None
    zero_point: tuple[float, ...] | None = None
    eight_bit: bool = False
    stretch: Stretch
    max_offset: NonNegativeFloat | None = None

    @classmethod
    def fitted_to(cls, layouts: Sequence[Layout], size: int, stretch: Stretch | None) -> Self:
        """The preprocessing for training data of these layouts, taking each fact where stated."""
        fewest = min(layout.shape[0] for layout in layouts)
        alike = [layout for layout in layouts if layout.shape[0] == fewest]
        stretch = stretch or default_stretch(alike[0])
        zero_point = next((each.zero_point for each in alike if each.zero_point), None)
        return cls(
            band_count=fewest,
            bands=next((each.bands for each in alike if each.bands), None),
            size=size,
            pixel_scale=next((each.pixel_scale for each in layouts if each.pixel_scale), None),
            zero_point=zero_point if stretch.depends_on_flux_unit else None,
            eight_bit=alike[0].is_stretched,
            stretch=stretch,
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        """The model input's (band, y, x)."""
        return self.band_count, self.size, self.size

    def check(self, layout: Layout) -> None:
        """Raise Unusable unless cutouts of this layout convert exactly to the model's input."""
        self._choose_bands(layout)
        _, height, width = layout.shape
        if min(height, width) < self.size:
            raise Unusable(
                Status.WRONG_SHAPE,
                f"the model needs at least {self.size} × {self.size} px, not {height} × {width}",
            )
        ours, theirs = self.pixel_scale, layout.pixel_scale
        if ours and theirs and not math.isclose(ours, theirs, rel_tol=_SCALE_TOLERANCE):
            raise Unusable(
                Status.WRONG_SCALE, f"the model needs {ours:g} arcsec per pixel, not {theirs:g}"
            )
        if layout.is_stretched != self.eight_bit:
            needed = "8-bit (uint8) pictures" if self.eight_bit else "fluxes"
            raise Unusable(
                Status.WRONG_SCALE, f"the model needs {needed}, not {layout.dtype} pixels"
            )
        if self.zero_point and not layout.zero_point:
            raise Unusable(
                Status.WRONG_SCALE,
                "the model's stretch needs a zero point, and the pixels have none",
            )

    def find_faults(self, cutouts: Screened) -> dict[int, Unusable]:
        """By row, why the bands and the square that the model sees are too poor to score."""
        return find_faults(cutouts, self._choose_bands(cutouts.layout), self.size)

    def apply(self, cutouts: Cutouts) -> Floats:
        """Model input shaped (n, band_count, size, size), from cutouts that passed `check`."""
        return self.stretch.apply(self.select(cutouts))

    def select(self, cutouts: Cutouts) -> Pixels:
        """All of `apply` but the stretch, which a network leaves to its device."""
        layout = cutouts.layout
        chosen, reach = self._choose_bands(layout), self._reach(layout)
        # The margin holds what a shift brings into view. It keeps the middle where it is.
        pixels = without_holes(cutouts, chosen, self.size + 2 * math.ceil(reach))
        pixels = crop_around(pixels, find_offsets(pixels, reach), self.size)
        if self.zero_point and layout.zero_point:
            offset = np.subtract(self.zero_point, np.take(layout.zero_point, chosen))
            if offset.any():
                pixels = pixels * (10 ** (0.4 * offset)).astype(np.float32)[:, None, None]
        return pixels

    def _reach(self, layout: Layout) -> float:
        """How far a stamp may be shifted, in pixels."""
        scale = self.pixel_scale or layout.pixel_scale or _FINE_SCALE
        return min((self.max_offset or 0) / scale, self.size * _MAX_OFFSET_OF_SIZE)

    def _choose_bands(self, layout: Layout) -> list[int]:
        if self.bands and layout.bands:
            offered = [band_key(name) for name in layout.bands]
            if all(band_key(name) in offered for name in self.bands):
                return [offered.index(band_key(name)) for name in self.bands]
        elif layout.shape[0] == self.band_count:
            return list(range(self.band_count))
        needed = _describe_bands(self.bands, self.band_count)
        found = _describe_bands(layout.bands, layout.shape[0])
        raise Unusable(Status.MISSING_BAND, f"the model needs {needed}, not {found}")


def without_holes(
    cutouts: Cutouts, bands: list[int] | None = None, size: int | None = None
) -> Pixels:
    """These bands of at most `size` central pixels, with missing ones filled in a copy."""
    screened = Screened.of(cutouts)
    every = list(range(cutouts.layout.shape[0]))
    chosen = slice(None) if bands in (None, every) else bands
    top, left = (max((side - size) // 2, 0) if size else 0 for side in cutouts.layout.shape[1:])
    area = ..., slice(top, -top or None), slice(left, -left or None)
    pixels = cutouts.pixels[area][:, chosen]
    pixels = pixels if cutouts.layout.is_stretched else as_batch(pixels)
    holed = np.flatnonzero(screened.missing.counts[:, chosen].any(axis=1))
    if holed.size:
        pixels = pixels.copy()
        pixels[holed] = fill_holes(pixels[holed], screened.missing.mask[area][holed][:, chosen])
    return pixels


def default_stretch(layout: Layout) -> Stretch:
    """Arcsinh in units of the noise for fluxes; nothing for pictures that are stretched already."""
    return Stretch(kind="none") if layout.is_stretched else Stretch()


def _describe_bands(names: tuple[str, ...] | None, count: int) -> str:
    noun = "band" if count == 1 else "bands"
    return f"{noun} {', '.join(names)}" if names else f"{count} {noun}"
