"""A mock tile: many systems on one sky, with one PSF and continuous noise."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Floats
from lensspark.sim.light import NO_LIGHT, microjansky, shifted
from lensspark.sim.mocks import Stream, draw_system
from lensspark.sim.observing import draw_observation
from lensspark.sim.populations import draw_neighbours
from lensspark.sim.survey import MockSurvey
from lensspark.sim.truth import Truth, truth_columns

_CELL = 1.3  # Cutout widths. Each system's cutout lies at random within its own square cell.


@dataclass(frozen=True)
class Field:
    """A square image in the survey's units, and each system's 0-based column `x` and row `y`."""

    image: Floats
    x: NDArray[np.float64]
    y: NDArray[np.float64]
    truth: Truth


def draw_field(survey: MockSurvey, seed: int, indices: Iterable[int]) -> Field:
    """A tile that holds the systems with these indices, each far enough inside to be cut whole."""
    indices = list(indices)
    rng = Stream.FIELD.generator(seed, *indices)
    observation = draw_observation(survey, rng)
    across, cell = max(math.ceil(math.sqrt(len(indices))), 1), math.ceil(_CELL * survey.size)
    side, scale = across * cell, survey.pixel_scale
    cells = np.column_stack(np.divmod(rng.permutation(across**2)[: len(indices)], across))
    corners = cells * cell + rng.integers(1, cell - survey.size, cells.shape)
    y, x = (corners + (survey.size - 1) / 2).T

    image = np.zeros((side, side), np.float32)
    profiles, rows = [draw_neighbours(survey.neighbours, side * scale, rng)], []
    for index, (top, left) in zip(indices, corners, strict=True):
        system = draw_system(survey, seed, index, observation, NO_LIGHT)
        to_centre = (survey.size - side) / 2
        profiles.append(
            shifted(system.galaxy, (left + to_centre) * scale, (top + to_centre) * scale)
        )
        if system.arc is not None:
            image[top : top + survey.size, left : left + survey.size] = system.arc
        rows.append(system.truth)
    image += observation.see_galaxies(np.vstack(profiles), side)
    image += observation.noise(image, rng)
    return Field(image / microjansky(survey.zero_point), x, y, truth_columns(rows))
