"""What painting needs to know of a real cutout: its noise, its galaxy's shape and its bands."""

import math
import re
from typing import NamedTuple

import numpy as np

from lensspark.imaging.cutouts import Floats, Pixels
from lensspark.imaging.missing import find_missing

_WAVELENGTHS = {  # nm
    "u": 360, "g": 480, "r": 620, "i": 760, "z": 890, "y": 1020, "j": 1300, "h": 1700,
    "k": 2200, "ks": 2150, "vis": 720,
}  # fmt: skip
_WINDOW = (
    0.8  # Arcseconds: the σ of the Gaussian weight, which keeps neighbours out of the moments.
)
_FLATTEST = 0.3


class Shape(NamedTuple):
    """A galaxy's centre in arcseconds from the cutout's, its axis ratio, and its angle."""

    x: float
    y: float
    axis_ratio: float
    angle: float


def band_wavelength(name: str) -> float | None:
    """In nm, for names such as `g`, `DES_R`, `NIR-Y`, `VIS` and `F814W`; None for others."""
    for word in reversed(re.split(r"[^a-z0-9]+", name.lower())):
        if word in _WAVELENGTHS:
            return _WAVELENGTHS[word]
        if match := re.fullmatch(r"f(\d{3})(w|m|lp)", word):
            number = int(match[1])
            return number if number > 210 else 10 * number  # Infrared filters count in 10 nm.
    return None


def mask_unseen(host: Pixels) -> Floats:
    """A float32 copy of a host (band, y, x), with NaN for its missing pixels."""
    return np.where(find_missing(host[None]).mask[0], np.nan, host).astype(np.float32)


def measure_noise(image: Floats, correlation: float) -> float:
    """The standard deviation of a pixel's noise, or 0 if the image shows none.

    It comes from differences along both axes at once, which cancel a smooth galaxy even where it
    fills the cutout, and which scale noise by 2 (1 − correlation).
    """
    differences = np.abs(np.diff(np.diff(image, axis=0), axis=1))
    differences = differences[differences > 0]  # Leaves out NaN, and areas filled with a constant.
    return 1.4826 * float(np.median(differences)) / (2 - 2 * correlation) if differences.size else 0


def measure_sky(image: Floats, noise: float) -> float:
    """The background's level, from the faintest tenth of the pixels."""
    seen = image[np.isfinite(image)]
    return float(np.quantile(seen, 0.1)) + 1.28 * noise if seen.size else 0


def measure_shape(image: Floats, psf: Floats, scale: float) -> Shape:
    """The central galaxy's shape from weighted second moments, less those of the PSF."""
    light = np.maximum(np.nan_to_num(image), 0)
    window = max(_WINDOW / scale, 2)
    x = y = 0.0
    for _ in range(3):  # A narrow window stays on the central galaxy while it finds the peak.
        x, y, _, _ = _moments(light, x, y, window / 2)
    _, _, size, elongation = _moments(light, x, y, window)
    _, _, blur, _ = _moments(psf, 0, 0, window)
    # A Gaussian window shrinks moments; undo that, as if the galaxy too were Gaussian.
    major, minor, blurred = (
        moment / max(1 - moment / window**2, 0.1)
        for moment in ((size + abs(elongation)) / 2, (size - abs(elongation)) / 2, blur / 2)
    )
    ratio = math.sqrt(max(minor - blurred, 0) / (major - blurred)) if major > blurred else 1
    return Shape(x * scale, y * scale, max(ratio, _FLATTEST), float(np.angle(elongation)) / 2)


def _moments(
    image: Floats, x: float, y: float, window: float
) -> tuple[float, float, float, complex]:
    """In pixels, within a Gaussian at (x, y): the centroid, ⟨x² + y²⟩ and ⟨(x + iy)²⟩."""
    rows, columns = (np.arange(length) - (length - 1) / 2 for length in image.shape)
    offsets = (columns - x) + 1j * (rows - y)[:, None]
    squared = offsets.real**2 + offsets.imag**2
    weights = image * np.exp(-0.5 * squared / window**2)
    weights /= weights.sum() or 1
    shift = (weights * offsets).sum()
    return x + shift.real, y + shift.imag, (weights * squared).sum(), (weights * offsets**2).sum()
