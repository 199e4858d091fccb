"""Background galaxies, and where they stand behind their lens."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from lensspark.sim.light import Profiles, microjansky, sersic_brightness, sersics, shifted
from lensspark.sim.mass import Lens, caustic_point
from lensspark.sim.real_sources import read_galaxies
from lensspark.sim.rendering import Brightness
from lensspark.sim.survey import Sources


@dataclass(frozen=True)
class Source:
    """An unlensed galaxy. `id` is a real one's HDU number."""

    brightness: Brightness
    magnitude: float
    radius: float
    id: int | None = None


def draw_source(
    sources: Sources, lens: Lens, rng: Generator, ids: Sequence[int] | None = None
) -> Source:
    """Sérsic clumps, or, if the survey names a file of them, a real galaxy from among `ids`."""
    magnitude = rng.uniform(*sources.magnitude)
    smallest, largest = sources.radius
    radius = smallest * (largest / smallest) ** rng.random()
    flux, angle = microjansky(magnitude), rng.uniform(0, 2 * math.pi)
    x, y = _draw_position(sources, lens, rng)
    if sources.images is None:
        profiles = shifted(_draw_clumps(sources, flux, radius, angle, rng), x, y)
        return Source(partial(sersic_brightness, profiles), magnitude, radius)
    galaxies = read_galaxies(sources.images)
    chosen = int(rng.choice(list(galaxies) if ids is None else ids))
    brightness = partial(galaxies[chosen].brightness, flux, radius, angle, x, y)
    return Source(brightness, magnitude, radius, chosen)


def _draw_position(sources: Sources, lens: Lens, rng: Generator) -> tuple[float, float]:
    """Anywhere in the `box`; without one, inside the tangential caustic or within its margin."""
    if sources.box is not None:
        half = sources.box / 2
        return lens.x + rng.uniform(-half, half), lens.y + rng.uniform(-half, half)
    x, y = caustic_point(lens, rng.uniform(0, 2 * math.pi))
    depth = math.sqrt(rng.random())
    stray = sources.caustic_margin * lens.einstein_radius * math.sqrt(rng.random())
    direction = rng.uniform(0, 2 * math.pi)
    return (
        lens.x + depth * (x - lens.x) + stray * math.cos(direction),
        lens.y + depth * (y - lens.y) + stray * math.sin(direction),
    )


def _draw_clumps(
    sources: Sources, flux: float, radius: float, angle: float, rng: Generator
) -> Profiles:
    """A main body at the origin, with smaller and fainter clumps about a radius from it."""
    count = int(rng.integers(*sources.components, endpoint=True))
    weights, sizes = rng.uniform(0.1, 0.5, count), rng.uniform(0.3, 0.6, count)
    x, y = rng.normal(0, 0.8 * radius, (2, count))
    weights[0], sizes[0], x[0], y[0] = 1, 1, 0, 0
    return sersics(
        flux=flux * weights / weights.sum(),
        radius=np.maximum(radius * sizes, min(radius, 0.04)),
        index=rng.uniform(*sources.sersic_index, count),
        axis_ratio=rng.uniform(*sources.axis_ratio, count),
        angle=angle + rng.normal(0, 0.5, count),
        x=x,
        y=y,
    )
