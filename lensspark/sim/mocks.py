"""Whole mock cutouts. Each depends on its survey, seed and index, and on nothing else."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.random import Generator

from lensspark.errors import InputError
from lensspark.imaging.cutouts import Cutouts, Floats
from lensspark.sim.arcs import draw_arc
from lensspark.sim.light import FLUX, NO_LIGHT, Profiles, magnitude, microjansky, shifted
from lensspark.sim.morphology import KINDS
from lensspark.sim.observing import Observation, draw_observation
from lensspark.sim.populations import draw_deflector, draw_galaxy, draw_neighbours, draw_satellites
from lensspark.sim.survey import MockSurvey
from lensspark.sim.truth import Row, Truth, describe_mass, truth_columns

_DEFLECTOR_ATTEMPTS = 25


class Stream(IntEnum):
    """Independent random streams, so that another telescope sees the same sky."""

    SYSTEM = 0
    NEIGHBOURS = 1
    TELESCOPE = 2
    FIELD = 3
    PAINT = 4

    def generator(self, *keys: int) -> Generator:
        """The stream for these integers, which may be negative, as hashes are."""
        words = np.array([self, *(int(key) % 2**64 for key in keys)], np.uint64)
        return np.random.default_rng(words.view(np.uint32))


@dataclass(frozen=True)
class System:
    """A central galaxy's profiles, and noiseless images in µJy a pixel: unlensed light, and arc."""

    galaxy: Profiles
    foreground: Floats
    arc: Floats | None
    truth: Row


def draw_mocks(survey: MockSurvey, seed: int, indices: Iterable[int]) -> tuple[Cutouts, Truth]:
    """The mocks with these indices, sky-subtracted and in the survey's units, with their truth."""
    indices = list(indices)
    pixels = np.empty((len(indices), *survey.layout.shape), np.float32)
    width, rows = survey.size * survey.pixel_scale, []
    for cutout, index in zip(pixels, indices, strict=True):
        telescope = Stream.TELESCOPE.generator(seed, index)
        observation = draw_observation(survey, telescope)
        others = draw_neighbours(survey.neighbours, width, Stream.NEIGHBOURS.generator(seed, index))
        system = draw_system(survey, seed, index, observation, others)
        image = system.foreground if system.arc is None else system.foreground + system.arc
        cutout[0] = (image + observation.noise(image, telescope)) / microjansky(survey.zero_point)
        rows.append(system.truth)
    return Cutouts(pixels, survey.layout), truth_columns(rows)


def is_lens(index: int, share: float) -> bool:
    """Lenses are evenly spaced among the indices, so any run of them has its share."""
    return math.floor((index + 1) * share) > math.floor(index * share)


def draw_system(
    survey: MockSurvey, seed: int, index: int, observation: Observation, neighbours: Profiles
) -> System:
    """The lens or non-lens with this index. A deflector that shows no arc is drawn again."""
    rng = Stream.SYSTEM.generator(seed, index)
    lensed = is_lens(index, survey.lens_share)
    kind = "elliptical" if lensed else _draw_kind(survey, rng)
    for _ in range(_DEFLECTOR_ATTEMPTS):
        deflector = draw_deflector(survey, rng)
        galaxy = draw_galaxy(deflector, survey, rng)
        body = KINDS[kind](galaxy, rng)
        group = np.vstack([body, draw_satellites(galaxy, survey.neighbours.satellites, rng)])
        light = shifted(group, deflector.x, deflector.y) if survey.deflectors.light else NO_LIGHT
        foreground = observation.see_galaxies(np.vstack([light, neighbours]), survey.size)
        truth = {
            "label": int(lensed),
            "kind": "lens" if lensed else kind,
            "galaxy_magnitude": magnitude(body[:, FLUX].sum()),
            "seeing": observation.seeing,
            **(describe_mass(deflector) if kind == "elliptical" else {}),
        }
        if not lensed:
            return System(light, foreground, None, truth)
        if found := draw_arc(survey, deflector, observation, foreground, rng):
            arc, lensing = found
            return System(light, foreground, arc, truth | lensing)
    raise InputError(
        f"visibility: no arc reaches {survey.visibility}; lower these limits, "
        "or brighten sources.magnitude"
    )


def _draw_kind(survey: MockSurvey, rng: Generator) -> str:
    kinds, weights = zip(*survey.non_lenses, strict=True)
    bounds = np.cumsum(weights)
    return str(kinds[np.searchsorted(bounds, rng.random() * bounds[-1], side="right")])
