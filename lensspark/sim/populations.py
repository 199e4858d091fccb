"""Massive ellipticals, and the objects that share their line of sight."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from lensspark.sim import cosmology
from lensspark.sim.light import Profiles, microjansky, sersics
from lensspark.sim.mass import Lens
from lensspark.sim.survey import MockSurvey, Neighbours

# An old stellar population: rest wavelength in nm, and AB magnitude relative to the r band.
_OLD_STARS = np.array(
    [(200, 5.5), (280, 4.0), (355, 2.5), (390, 1.9), (415, 1.25), (470, 0.75), (620, 0.0),
     (750, -0.38), (900, -0.65), (1250, -0.9), (1650, -1.0), (2200, -0.7)]
).T  # fmt: skip
_COUNT_SLOPE = 0.33  # Of log10 N(<m) against m, for faint galaxies.
_STAR_RADIUS = 0.03  # Arcseconds: a point, to any PSF here.


@dataclass(frozen=True)
class Deflector:
    """A galaxy's mass, which becomes a `Lens` once a source stands behind it."""

    velocity_dispersion: float
    redshift: float
    axis_ratio: float
    angle: float
    x: float
    y: float
    shear: float
    shear_angle: float

    def lens(self, z_source: float) -> Lens:
        radius = cosmology.einstein_radius(self.velocity_dispersion, self.redshift, z_source)
        shear_1 = self.shear * math.cos(2 * self.shear_angle)
        shear_2 = self.shear * math.sin(2 * self.shear_angle)
        return Lens(radius, self.axis_ratio, self.angle, self.x, self.y, shear_1, shear_2)


@dataclass(frozen=True)
class Galaxy:
    """A galaxy's light as a whole: apparent magnitude, half-light radius and shape."""

    magnitude: float
    radius: float
    sersic_index: float
    axis_ratio: float
    angle: float


def draw_deflector(survey: MockSurvey, rng: Generator) -> Deflector:
    """A mass with flat priors over the survey's ranges."""
    prior = survey.deflectors
    return Deflector(
        velocity_dispersion=rng.uniform(*prior.velocity_dispersion),
        redshift=rng.uniform(*prior.redshift),
        axis_ratio=rng.uniform(*prior.axis_ratio),
        angle=rng.uniform(0, math.pi),
        x=rng.uniform(-prior.off_centre, prior.off_centre),
        y=rng.uniform(-prior.off_centre, prior.off_centre),
        shear=rng.uniform(*prior.shear),
        shear_angle=rng.uniform(0, math.pi),
    )


def draw_galaxy(deflector: Deflector, survey: MockSurvey, rng: Generator) -> Galaxy:
    """The light of an elliptical with this mass, from the Faber-Jackson and size relations."""
    z = deflector.redshift
    absolute = -22.0 - 6.25 * math.log10(deflector.velocity_dispersion / 250) + rng.normal(0, 0.4)
    kiloparsecs = survey.deflectors.radius_kpc * 10 ** (
        -0.24 * (absolute + 22) + rng.normal(0, 0.12)
    )
    colour = float(np.interp(survey.wavelength / (1 + z), *_OLD_STARS))
    k_correction, youth = colour - 2.5 * math.log10(1 + z), -0.85 * z
    return Galaxy(
        magnitude=absolute + youth + cosmology.distance_modulus(z) + k_correction,
        radius=kiloparsecs * cosmology.arcsec_per_kpc(z),
        sersic_index=rng.uniform(*survey.deflectors.sersic_index),
        axis_ratio=deflector.axis_ratio,
        angle=deflector.angle + math.radians(rng.normal(0, survey.deflectors.misalignment)),
    )


def draw_satellites(galaxy: Galaxy, mean_count: float, rng: Generator) -> Profiles:
    """Smaller ellipticals 1″ to 6″ from a galaxy at the origin, 1.5 to 5 magnitudes fainter."""
    count = rng.poisson(mean_count)
    share = 10 ** (-0.4 * rng.uniform(1.5, 5, count))
    distance, azimuth = rng.uniform(1, 6, count), rng.uniform(0, 2 * math.pi, count)
    return sersics(
        flux=share * microjansky(galaxy.magnitude),
        radius=galaxy.radius * np.sqrt(share) * rng.uniform(0.5, 1.2, count),
        index=rng.uniform(1, 4, count),
        axis_ratio=rng.uniform(0.5, 1, count),
        angle=rng.uniform(0, math.pi, count),
        x=distance * np.cos(azimuth),
        y=distance * np.sin(azimuth),
    )


def typical_radius(magnitude: NDArray[np.float64] | float) -> NDArray[np.float64]:
    """A field galaxy's median half-light radius in arcseconds."""
    return np.asarray(0.27 * 10 ** (-0.12 * (magnitude - 24)))


def draw_neighbours(neighbours: Neighbours, width: float, rng: Generator) -> Profiles:
    """Unrelated objects, at random in and just around a square `width` arcseconds wide.

    They are drawn from the centre outwards, so a wider square adds objects and changes none.
    """
    reach = width / math.sqrt(2) + 2
    expected = neighbours.density * math.pi * (reach / 60) ** 2
    draws = rng.random((int(expected + 6 * math.sqrt(expected)) + 6, 8))
    enclosed = np.cumsum(-np.log1p(-draws[:, 0]))
    inside = enclosed < expected
    azimuth, rank, size, index, axis_ratio, angle, nature = draws[inside, 1:].T
    distance = reach * np.sqrt(enclosed[inside] / expected)
    brightest, faintest = neighbours.magnitude
    rarest = 10 ** (_COUNT_SLOPE * (brightest - faintest))
    magnitude = faintest + np.log10(rarest + rank * (1 - rarest)) / _COUNT_SLOPE
    is_star = nature < neighbours.stars
    return sersics(
        flux=microjansky(magnitude),
        radius=np.where(is_star, _STAR_RADIUS, typical_radius(magnitude) * 3 ** (size - 0.5)),
        index=np.where(is_star, 0.5, 0.7 + 3.3 * index**4),  # Most are discs.
        axis_ratio=np.where(is_star, 1, 0.25 + 0.75 * axis_ratio),
        angle=math.pi * angle,
        x=distance * np.cos(2 * math.pi * azimuth),
        y=distance * np.sin(2 * math.pi * azimuth),
    )
