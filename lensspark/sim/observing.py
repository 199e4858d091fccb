"""The telescope: the seeing and depth of one observation, and the noise that it adds."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import float32
from numpy.random import Generator

from lensspark.imaging.cutouts import Floats
from lensspark.sim.light import Profiles, microjansky
from lensspark.sim.mass import Lens
from lensspark.sim.psf import convolve, psf_kernel
from lensspark.sim.rendering import Brightness, render_arcs, render_galaxies
from lensspark.sim.survey import MockSurvey

_MANY_ELECTRONS = 100  # Above this a Poisson count is drawn as a normal one, which is far faster.
_NEGLIGIBLE = 0.01  # Galaxies are followed out to this share of the noise.


@dataclass(frozen=True)
class Observation:
    """How one patch of sky was observed. Images are in µJy a pixel.

    Attributes:
        pixel_scale: Arcseconds.
        seeing: The PSF's FWHM in arcseconds; NaN for a supplied PSF.
        psf: Its kernel.
        electrons: Electrons collected from 1 µJy.
        sky: Electrons from the sky in a pixel.
        read_variance: Of a pixel, over all exposures, in electrons².
        correlation: Of the noise in adjacent pixels, which resampling leaves.
    """

    pixel_scale: float
    seeing: float
    psf: Floats
    electrons: float
    sky: float
    read_variance: float
    correlation: float

    @property
    def sky_noise(self) -> float:
        """The standard deviation of blank sky before resampling, which governs a source's S/N."""
        return math.sqrt(self.sky + self.read_variance) / self.electrons

    @property
    def pixel_noise(self) -> float:
        """The standard deviation of blank sky in the final image."""
        return self.sky_noise * float(np.linalg.norm(_resampling_kernel(self.correlation)))

    def with_pixel_noise(self, noise: float) -> Self:
        """The same exposure under whatever sky gives the noise measured in a real image."""
        variance = (self.sky + self.read_variance) * (noise / self.pixel_noise) ** 2
        return replace(self, sky=variance, read_variance=0.0)

    def see_galaxies(self, profiles: Profiles, size: int) -> Floats:
        """The noiseless image. It is rendered with a border, whose light the PSF brings in."""
        padded, floor = size + len(self.psf) - 1, _NEGLIGIBLE * self.sky_noise
        return convolve(render_galaxies(profiles, padded, self.pixel_scale, floor), self.psf)

    def see_arcs(self, lens: Lens, source: Brightness, size: int) -> Floats:
        """The noiseless image of a lensed source."""
        padded = size + len(self.psf) - 1
        return convolve(render_arcs(lens, source, padded, self.pixel_scale), self.psf)

    def noise(self, image: Floats, rng: Generator) -> Floats:
        """Poisson noise of `image` and the sky, with read noise."""
        counts = self._counts(image)
        if self.sky >= _MANY_ELECTRONS:
            counts += self.sky + self.read_variance
            return self._resampled(_normal_errors(counts, rng))
        counts += self.sky
        readings = rng.normal(rng.poisson(counts), math.sqrt(self.read_variance))
        return self._resampled((readings - counts).astype(float32))

    def photon_noise(self, image: Floats, rng: Generator) -> Floats:
        """The noise that `image` adds to pixels that already hold the sky's."""
        return self._resampled(_normal_errors(self._counts(image), rng))

    def _counts(self, image: Floats) -> Floats:
        """Electrons in each pixel, with the border that resampling will take off."""
        counts = image * float32(self.electrons)
        np.maximum(counts, 0, out=counts)
        return np.pad(counts, 1, mode="edge") if self.correlation else counts

    def _resampled(self, electrons: Floats) -> Floats:
        """In µJy, and shared between neighbouring pixels as in a mosaic."""
        electrons /= self.electrons
        if self.correlation:
            return convolve(electrons, _resampling_kernel(self.correlation))
        return electrons


def _normal_errors(variance: Floats, rng: Generator) -> Floats:
    errors = rng.standard_normal(variance.shape, float32)
    errors *= np.sqrt(variance)
    return errors


def _resampling_kernel(correlation: float) -> Floats:
    """Weights (t, 1, t) along each axis correlate neighbours by 2t / (1 + 2t²)."""
    t = correlation / (1 + math.sqrt(1 - 2 * correlation**2))
    taps = np.array([t, 1, t], float32) / float32(1 + 2 * t)
    return taps[:, None] * taps


def draw_observation(survey: MockSurvey, rng: Generator, seeing: float = math.nan) -> Observation:
    """Draw the seeing, unless it is given, and the sky; then stack the exposures.

    `alike` exposures share one draw. Otherwise each has its own: `best` keeps only the sharpest,
    and `worst` adds them all at the seeing of the least sharp.
    """
    exposures = survey.exposures
    draws = 1 if exposures.stack == "alike" else exposures.count
    widths = rng.lognormal(0, survey.psf.scatter, draws)
    skies = microjansky(rng.normal(exposures.sky, exposures.sky_scatter, draws))
    if exposures.stack == "best":
        count, width, sky = 1, widths.min(), skies[widths.argmin()]
    else:
        count, width, sky = exposures.count, widths.max(), skies.mean()
    if survey.psf.file or survey.psf.fwhm is None:
        seeing = math.nan
    elif math.isnan(seeing):
        seeing = survey.psf.fwhm * float(width)
    electrons = count * exposures.seconds * exposures.gain / microjansky(survey.zero_point)
    return Observation(
        pixel_scale=survey.pixel_scale,
        seeing=seeing,
        psf=psf_kernel(survey.psf, seeing, survey.pixel_scale),
        electrons=electrons,
        sky=float(sky) * survey.pixel_scale**2 * electrons,
        read_variance=count * exposures.read_noise**2,
        correlation=exposures.correlation,
    )
