"""The kinds of central galaxy, each a table of Sérsic profiles around the origin.

The look-alikes take the magnitude that a lens galaxy would have had, so that brightness does not
give them away. Arms, rings and tails are chains of knots, which makes them as clumpy as arcs are.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from lensspark.sim.light import Profiles, microjansky, sersics, shifted
from lensspark.sim.populations import Galaxy, typical_radius

_Values: TypeAlias = NDArray[np.float64]
_ORDINARY_MAGNITUDES = (20.5, 23.5)
_KNOTS = 24  # Along an arm or a tail; a ring has twice as many.


def elliptical(galaxy: Galaxy, _: Generator) -> Profiles:
    return _part(galaxy, 1, galaxy.radius, galaxy.sersic_index)


def spiral(galaxy: Galaxy, rng: Generator) -> Profiles:
    """A bulge, a disc and two or three logarithmic arms, r ∝ exp(φ tan pitch)."""
    radius = float(np.clip(1.3 * galaxy.radius, 0.7, 2.2))
    bulge, arms = rng.uniform(0.05, 0.3), rng.uniform(0.12, 0.35)
    count = 2 if rng.random() < 0.75 else 3
    winding = rng.choice([-1, 1]) / math.tan(math.radians(rng.uniform(12, 32)))
    phase = rng.uniform(0, 2 * math.pi)
    parts = [_part(galaxy, bulge, 0.2 * radius, 2), _part(galaxy, 1 - bulge - arms, radius, 1)]
    for arm, share in enumerate(arms * rng.dirichlet([8] * count)):
        r = np.geomspace(0.45, rng.uniform(1.3, 2), _KNOTS)
        azimuth = phase + 2 * math.pi * arm / count + winding * np.log(r)
        parts.append(_knots(galaxy, share, radius * r, azimuth, 0.15 * radius, rng))
    return np.vstack(parts)


def ring(galaxy: Galaxy, rng: Generator) -> Profiles:
    """A bulge and a bar inside a ring of about an Einstein ring's size."""
    radius = float(np.clip(galaxy.radius * rng.uniform(1.2, 2.2), 0.8, 3))
    share, bar = rng.uniform(0.15, 0.45), rng.uniform(0.01, 0.2)
    azimuth = np.linspace(0, 2 * math.pi, 2 * _KNOTS, endpoint=False)
    barred = replace(galaxy, axis_ratio=0.3, angle=rng.uniform(0, math.pi))
    parts = [
        _part(galaxy, 0.8 - share - bar, 0.25 * radius, 2.5),
        _part(galaxy, 0.2, 0.8 * radius, 1),
        _part(barred, bar, 0.3 * radius, 0.6),
        _knots(galaxy, share, radius, azimuth, radius * rng.uniform(0.1, 0.2), rng),
    ]
    return np.vstack(parts)


def merger(galaxy: Galaxy, rng: Generator) -> Profiles:
    """Two close galaxies, each trailing a tidal tail."""
    distance, direction = rng.uniform(0.7, 2.5), rng.uniform(0, 2 * math.pi)
    minor, tails, spin = rng.uniform(0.15, 0.5), rng.uniform(0.05, 0.3), rng.choice([-1, 1])
    along = np.linspace(0, 1, _KNOTS)
    pair = []
    for share, side in ((1 - minor, direction + math.pi), (minor, direction)):
        one = replace(galaxy, axis_ratio=rng.uniform(0.45, 1), angle=rng.uniform(0, math.pi))
        body = _part(one, share * (1 - tails), galaxy.radius * share**0.5, rng.uniform(1, 4))
        r = distance * (0.3 + rng.uniform(0.6, 1.4) * along)
        azimuth = side - one.angle + spin * rng.uniform(1, 2.8) * along**0.7
        tail = _knots(one, share * tails, r, azimuth, 0.18 * distance, rng)
        pair.append(np.vstack([body, tail]))
    offset = distance * math.cos(direction), distance * math.sin(direction)
    return np.vstack([pair[0], shifted(pair[1], *offset)])


def edge_on(galaxy: Galaxy, rng: Generator) -> Profiles:
    """A thin disc with a rounder bulge."""
    bulge = rng.uniform(0.05, 0.4)
    disc = replace(galaxy, axis_ratio=rng.uniform(0.12, 0.3))
    radius = 0.7 * galaxy.radius
    parts = [
        _part(disc, 1 - bulge, radius, rng.uniform(0.7, 1.2)),
        _part(replace(galaxy, axis_ratio=0.6), bulge, 0.4 * radius, 2),
    ]
    return np.vstack(parts)


def ordinary(galaxy: Galaxy, rng: Generator) -> Profiles:
    """A small, faint galaxy, as most of a catalogue's objects are."""
    magnitude = rng.uniform(*_ORDINARY_MAGNITUDES)
    radius = float(typical_radius(magnitude)) * rng.lognormal(0, 0.4)
    small = replace(galaxy, magnitude=magnitude, axis_ratio=rng.uniform(0.3, 1))
    return _part(small, 1, radius, rng.uniform(0.7, 3))


KINDS: dict[str, Callable[[Galaxy, Generator], Profiles]] = {
    kind.__name__: kind for kind in (elliptical, spiral, ring, merger, edge_on, ordinary)
}


def _part(galaxy: Galaxy, share: float, radius: float, index: float) -> Profiles:
    flux = share * microjansky(galaxy.magnitude)
    return sersics(flux, radius, index, galaxy.axis_ratio, galaxy.angle)


def _knots(
    galaxy: Galaxy, share: float, r: _Values | float, azimuth: _Values, width: float, rng: Generator
) -> Profiles:
    """Clumps of uneven brightness along a curve in the plane of the galaxy's tilted disc."""
    weights = rng.lognormal(0, 0.5, azimuth.size)
    r = r + rng.normal(0, 0.25 * width, azimuth.size)
    tilt = math.sqrt(galaxy.axis_ratio)
    place = r * (np.cos(azimuth) / tilt + 1j * np.sin(azimuth) * tilt) * np.exp(1j * galaxy.angle)
    flux = share * microjansky(galaxy.magnitude) * weights / weights.sum()
    radius = width * rng.uniform(0.7, 1.3, azimuth.size)
    return sersics(flux, radius, 0.7, galaxy.axis_ratio, galaxy.angle, place.real, place.imag)
