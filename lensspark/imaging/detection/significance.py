"""From an image's bands to one map of how far each pixel stands above the noise."""

import math
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np
import sep
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Floats, Pixels
from lensspark.imaging.missing import find_missing
from lensspark.imaging.sky_grid import Doubles

Places: TypeAlias = NDArray[np.complex128]
"""Positions in pixels, as x + iy, so that a turn about a centre is a product."""

_MESH = 128  # Pixels: the side of the boxes in which the sky's level and noise are measured.
_LAG = 3  # In every other pixel: far enough for the noise to be independent.
_LEAST_NOISE = 1e-7  # Of the brightest pixel, for an image that was made with no noise.
_MAD_TO_SIGMA = 1.4826
_WHITE_BEAM = 4 * np.pi  # That of smoothed noise that had no correlation before.
_LEAST_SHARE = 0.8
_BRIGHT_SIGMAS = 10
_GAP_REACHES = (1, 2, 3, 5, 8)
_NEARBY = np.add.outer(np.arange(-15, 16, 3), 1j * np.arange(-15, 16, 3)).ravel()


@dataclass(frozen=True)
class Significance:
    """An image made ready for detection. Its maps are 0 in gaps that no object spans.

    Attributes:
        bands: Each band less its sky, in the image's units, shaped (band, y, x).
        is_missing: Shaped as `bands`.
        sigmas: The sum of the smoothed bands, in standard deviations of its noise, shaped (y, x).
        sharp: The same without the smoothing, in any unit, for positions and sizes.
    """

    bands: Floats
    is_missing: NDArray[np.bool_]
    sigmas: Floats
    sharp: Floats

    @classmethod
    def of(cls, pixels: Floats) -> Self:
        """`pixels` is shaped (band, y, x), and is overwritten."""
        is_missing = find_missing(pixels[None]).mask[0]
        if len(pixels) == 1:
            return cls(pixels, is_missing, _normalise(pixels[0], is_missing[0])[0], pixels[0])
        sigmas, sharp = np.zeros((2, *pixels.shape[1:]), np.float32)
        for band, gaps in zip(pixels, is_missing, strict=True):
            smooth, noise = _normalise(band, gaps)
            sigmas += smooth
            sharp += band / noise
        sigmas /= np.sqrt((~is_missing).sum(0, np.float32).clip(1))
        return cls(pixels, is_missing, sigmas, sharp)

    def beam(self) -> float:
        """The pixels in one independent patch of the noise in `sigmas`, taken as a Gaussian."""
        steps = np.abs(np.diff(self.sigmas[::16]))
        steps = steps[steps > 0]
        spread = _MAD_TO_SIGMA * float(np.median(steps)) if steps.size else 1
        return float(np.clip(2 * np.pi / spread**2, _WHITE_BEAM, 16 * _WHITE_BEAM))

    def noise_near(self, places: Places) -> Doubles:
        """The noise in `sigmas` around these places: over 1 in a patch that is shallow.

        It is measured below the sky's level, where sources have no say.
        """
        dips = np.minimum(sample(self.sigmas, places[:, None] + _NEARBY), 0, dtype=float)
        variance = np.square(dips).sum(1) / np.count_nonzero(dips, 1).clip(1)
        return np.asarray(np.sqrt(variance).clip(1))


def sample(image: Pixels, places: Places) -> Pixels:
    """The pixel of `image` (y, x) that is nearest to each place."""
    height, width = image.shape
    x, y = (np.rint(axis).astype(np.intp) for axis in (places.real, places.imag))
    return np.asarray(image[y.clip(0, height - 1), x.clip(0, width - 1)])


def _normalise(band: Floats, is_missing: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Take the sky from `band`. Gives it smoothed and in units of the noise, and that noise."""
    has_gaps = is_missing.any()
    if has_gaps:
        band[is_missing] = 0
    smooth = _smooth(band)
    if has_gaps:  # Scattered bad pixels must not spread, or little of the sky would be left.
        share = _smooth((~is_missing).astype(np.float32))
        smooth /= np.where(share > _LEAST_SHARE, share, np.nan)
    level, noise = _measure_sky(smooth)
    band -= level
    if has_gaps:
        band[is_missing] = 0
        _bridge_gaps(band, is_missing, _BRIGHT_SIGMAS * noise)
        smooth = _smooth(band)
    else:
        smooth -= level
    smooth /= noise
    return smooth, noise


def _bridge_gaps(band: Floats, is_missing: NDArray[np.bool_], bright: Floats) -> None:
    """Fill the gaps between `bright` pixels, so that a masked core or column splits no galaxy."""
    y, x = np.nonzero(is_missing & _grow(band > bright, _GAP_REACHES[-1]))
    fill = np.zeros(len(y), np.float32)
    for reach in _GAP_REACHES:
        for dy, dx in ((0, reach), (reach, 0)):
            ends = [sample(band, x + way * dx + 1j * (y + way * dy)) for way in (1, -1)]
            fill = np.maximum(fill, np.minimum(*ends))
    band[y, x] = np.where(fill > bright[y, x], fill, 0)


def _measure_sky(smooth: Floats) -> tuple[Floats, Floats]:
    """The level and noise at each pixel. After smoothing, the noise includes its correlation."""
    sparse = smooth[::2, ::2].copy()  # Neighbouring pixels now tell much the same.
    level = _fit_mesh(sparse, "back")
    # The spread of the pixels themselves would count a crowd, or a star's halo, as noise.
    padded = np.pad(sparse, ((0, 0), (_LAG, _LAG)), constant_values=np.nan)
    curvature = padded[:, : -2 * _LAG] + padded[:, 2 * _LAG :] - 2 * sparse
    noise = _fit_mesh(curvature, "rms") / np.float32(np.sqrt(6))
    # Between its nodes, the spline swings far too low where the depth changes.
    y, x = (slice(min(_MESH // 4, length // 2), None, _MESH // 2) for length in noise.shape)
    rounding = _LEAST_NOISE * np.fmax.reduce(sparse, None, initial=1e-20)
    noise = noise.clip(max(0.9 * noise[y, x].min(), rounding))
    height, width = smooth.shape
    level, noise = (each.repeat(2, 1)[:, :width].repeat(2, 0)[:height] for each in (level, noise))
    return level, noise


def _fit_mesh(sparse: Floats, moment: Literal["back", "rms"]) -> Floats:
    """sep's map of the clipped level or spread."""
    # sep takes a narrower last box for a whole one, and so misplaces a sloping sky at the edge.
    high, wide = (math.ceil(side / math.ceil(side / (_MESH // 2))) for side in sparse.shape)
    is_masked = np.isnan(sparse)
    mesh = sep.Background(sparse, mask=is_masked, bw=wide, bh=high)
    if (mesh.globalback, mesh.globalrms) == (0, 1) and not is_masked.all():
        # That is its answer when no box is half full, as on a sliver of coverage.
        data = sparse[None, ~is_masked]
        mesh = sep.Background(data, bw=data.size, bh=1)
        return np.full_like(sparse, getattr(mesh, f"global{moment}"))
    return np.asarray(getattr(mesh, moment)())


def _smooth(image: Floats) -> Floats:
    """Convolved with the 5 × 5 binomial kernel, which is a Gaussian with a σ of one pixel."""
    image = np.pad(image, 2, "symmetric")
    for _ in range(4):
        image = image[1:] + image[:-1]
        image = image[:, 1:] + image[:, :-1]
    image /= 256
    return image


def _grow(mask: NDArray[np.bool_], pixels: int) -> NDArray[np.bool_]:
    """As SciPy's binary dilation by a square, in a tenth of the time."""
    mask = np.pad(mask, pixels)
    for _ in range(2 * pixels):
        mask = mask[1:] | mask[:-1]
        mask = mask[:, 1:] | mask[:, :-1]
    return mask
