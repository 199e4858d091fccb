"""The same noisy lenses on one thread, beside lenstronomy.

lenstronomy's models are built before the clock starts, and it traces as many rays a pixel as we do
before we refine steep places. Arcs alone are thus at equal sampling or finer. A lens galaxy we
subdivide only near its centre, where lenstronomy subdivides every pixel.
"""

from functools import cache, partial

import numpy as np

from benchmarks.lenstronomy_model import image_model, light_arguments, mass_arguments
from benchmarks.timing import Ratio, best_of
from lensspark.sim.light import NO_LIGHT, sersic_brightness
from lensspark.sim.morphology import elliptical
from lensspark.sim.observing import draw_observation
from lensspark.sim.populations import draw_deflector, draw_galaxy
from lensspark.sim.rendering import rays_per_pixel
from lensspark.sim.sources import draw_source
from lensspark.sim.survey import MockSurvey

SURVEYS = ("hst", "lsst10", "euclid-vis")
LENSES, TARGET = 16, 5


def measure() -> list[Ratio]:
    """Seconds for each image, with and without the lens galaxy's light."""
    return [_measure(name, lit) for name in SURVEYS for lit in (False, True)]


def _measure(name: str, lit: bool) -> Ratio:
    survey, rng = MockSurvey.load(name), np.random.default_rng(0)
    observation, size = draw_observation(survey, rng), survey.size
    scenes = [_draw_scene(survey, lit, rng) for _ in range(LENSES)]
    rays = rays_per_pixel(survey.pixel_scale)
    model = cache(partial(image_model, size, survey.pixel_scale, observation.psf, rays))
    calls = [
        partial(
            model(len(galaxy), len(source)).image,
            kwargs_lens=mass_arguments(lens),
            kwargs_source=light_arguments(source),
            kwargs_lens_light=light_arguments(galaxy),
            lens_light_add=lit,
            point_source_add=False,
        )
        for lens, source, galaxy in scenes
    ]

    def ours():
        for lens, source, galaxy in scenes:
            image = observation.see_arcs(lens, partial(sersic_brightness, source), size)
            if lit:
                image += observation.see_galaxies(galaxy, size)
            image += observation.noise(image, rng)

    def theirs():
        for call in calls:
            image = call()
            variance = observation.sky_noise**2 + np.abs(image) / observation.electrons
            image += np.sqrt(variance) * rng.standard_normal(image.shape)

    work = f"Simulate {'arc and galaxy' if lit else 'arc'}, {name}, {size} px"
    return Ratio(work, "lenstronomy", best_of(ours) / LENSES, best_of(theirs) / LENSES, TARGET)


def _draw_scene(survey, lit, rng):
    """A lens, with the Sérsic profiles of its source and of its galaxy."""
    deflector = draw_deflector(survey, rng)
    lens = deflector.lens(z_source=2.0)
    (source,) = draw_source(survey.sources, lens, rng).brightness.args
    galaxy = elliptical(draw_galaxy(deflector, survey, rng), rng)
    return lens, source, galaxy if lit else NO_LIGHT
