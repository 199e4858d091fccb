"""Cutouts as pictures for people to look at."""

import base64
import io
from typing import TypeAlias

import numpy as np
import PIL.Image
import pyarrow as pa
from numpy.typing import NDArray

from lensspark.imaging.arrow import unpack
from lensspark.imaging.cutouts import Cutouts, Floats
from lensspark.imaging.missing import find_missing
from lensspark.imaging.stretch import Stretch

Picture: TypeAlias = NDArray[np.uint8]

# Each is a (gain, power) on the usual picture, so a page need hold only that one.
STRETCHES = {"usual": (1.0, 1.0), "faint": (1.7, 1.0), "core": (1.0, 2.2)}

_ARCSINH = Stretch(softening=2)
_BLACK = -0.6  # 1.3 σ below the sky, so that its grain shows.
_DIMMEST_WHITE = 3.0  # 20 σ, so that an empty stamp stays dark.
_WHITE_PERCENTILE = 99.85


def render(cutouts: Cutouts, stretch: str = "usual") -> Picture:
    """Pictures shaped (n, y, x) for one band and (n, y, x, 3) for more, with the top row first.

    Fluxes get an arcsinh stretch in units of each band's noise, with their first row at the bottom
    as in FITS, and their bands run from blue to red. Missing pixels look like flat sky. 8-bit
    pixels are shown as they are.
    """
    if cutouts.layout.is_stretched:
        is_as_saved = cutouts.layout.shape[0] in (1, 3)
        shown = cutouts.pixels if is_as_saved else _channels(cutouts.pixels).astype(np.uint8)
    else:
        measured = np.where(find_missing(cutouts.pixels).mask, np.nan, cutouts.pixels)
        levels = _channels(_ARCSINH.apply(measured))[:, :, ::-1]
        peaks = np.percentile(levels, _WHITE_PERCENTILE, axis=(2, 3), keepdims=True)
        peaks = np.maximum(peaks, _DIMMEST_WHITE).astype(np.float32)
        # Halfway to its own peak, so that a shallow band shows its arcs and a colour remains.
        span = np.sqrt(peaks * peaks.max(axis=1, keepdims=True)) - _BLACK
        shown = np.clip((levels - _BLACK) * (255 / span) + 0.5, 0, 255).astype(np.uint8)
    toned = tone_curve(stretch)[shown]
    return toned[:, 0] if toned.shape[1] == 1 else toned.transpose(0, 2, 3, 1)


def render_column(images: pa.Array, stretch: str = "usual") -> list[Picture | None]:
    """A picture for each value of an `image` column, or None where it has no usable pixels."""
    pictures: dict[int, Picture] = {}
    for rows, cutouts in unpack(images):
        if isinstance(cutouts, Cutouts):
            pictures.update(zip(rows.tolist(), render(cutouts, stretch), strict=True))
    return [pictures.get(row) for row in range(len(images))]


def tone_curve(stretch: str) -> Picture:
    """What each of the usual picture's 256 levels becomes under one of `STRETCHES`."""
    gain, power = STRETCHES[stretch]
    levels: Picture = np.rint(255 * np.linspace(0, gain, 256).clip(0, 1) ** power).astype(np.uint8)
    return levels


def png(picture: Picture, side: int | None = None) -> bytes:
    """One picture as a PNG file, resampled so that its longer edge has `side` pixels if given."""
    image = PIL.Image.fromarray(np.ascontiguousarray(picture))
    if side:
        width, height = (max(1, side * edge // max(image.size)) for edge in image.size)
        image = image.resize((width, height), PIL.Image.Resampling.BICUBIC)
    image.save(stream := io.BytesIO(), "PNG", compress_level=1)  # sky noise hardly compresses
    return stream.getvalue()


def data_uri(picture: Picture) -> str:
    """One picture as the `src` of an HTML image."""
    return f"data:image/png;base64,{base64.b64encode(png(picture)).decode()}"


def _channels(bands: Floats) -> Floats:
    """Bands (n, band, y, x) from blue to red, as one grey channel or as red, green and blue."""
    if bands.shape[1] == 1:
        return bands
    first, last = bands[:, :1], bands[:, 1:]
    thirds = [first, bands, last] if bands.shape[1] == 2 else np.array_split(bands, 3, axis=1)
    return np.stack([third.mean(axis=1, dtype=np.float32) for third in thirds[::-1]], axis=1)
