"""A descriptor followed by logistic regression: the model of Avestruz et al. (arXiv:1704.02322)."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from lensspark.imaging.cutouts import Cutouts, Floats, Layout
from lensspark.imaging.hog import Hog
from lensspark.imaging.simd import LANES
from lensspark.imaging.stretch import Stretch
from lensspark.models.base import Card, Logits, Model, Tensors
from lensspark.models.inputs import Preprocessing
from lensspark.settings import Settings

# Stretched pixels should still be in the cache when the descriptor reads them.
_CHUNK_BYTES = 3 << 19


class LinearArchitecture(Settings):
    descriptor: Hog = Hog()


class LinearConfig(LinearArchitecture):
    """How to train a linear model. `conf/models/hog.yml` explains each key."""

    stretch: Stretch | None = None
    size: PositiveInt | None = None
    C: PositiveFloat = 1.0
    class_weight: Literal["balanced", "equal"] = "balanced"
    rotations: Literal[1, 4] = 4
    holdout: float = Field(0.2, ge=0, lt=1)
    neighbour_radius: float = Field(10.0, ge=0, le=3600)
    seed: int = Field(0, ge=0)
    max_iterations: PositiveInt = 300
    tolerance: PositiveFloat = 1e-6

    def preprocessing(self, layouts: Sequence[Layout]) -> Preprocessing:
        """The model's input for training data of these layouts. Refuses settings that cannot fit."""
        side = self.size or min(min(layout.shape[1:]) for layout in layouts)
        self.descriptor.length((1, side, side))
        return Preprocessing.fitted_to(layouts, self.descriptor.crop(side), self.stretch)


class LinearModel(Model):
    """Its tensors are `weights`, one for each feature, and `intercept`."""

    def __init__(self, card: Card, tensors: Tensors) -> None:
        super().__init__(card, tensors)
        self.descriptor = LinearArchitecture.parse(card.architecture, "the model card").descriptor
        self._projectors: dict[int, Callable[[Floats], Logits]] = {}

    def logits(self, cutouts: Cutouts, rotations: int) -> Logits:
        expected = self.card.input
        if rotations not in self._projectors:
            shape = (expected.band_count, expected.size, expected.size)
            weights = self.tensors["weights"]
            self._projectors[rotations] = self.descriptor.projector(weights, shape, rotations)
        project = self._projectors[rotations]
        parts = [project(chunk) for chunk in preprocess_in_chunks(expected, cutouts)]
        return np.concatenate([np.empty(0), *parts]) + float(self.tensors["intercept"][0])


def preprocess_in_chunks(preprocessing: Preprocessing, cutouts: Cutouts) -> Iterator[Floats]:
    """Model input, a cache-sized run of cutouts at a time."""
    stamp_bytes = 4 * preprocessing.band_count * preprocessing.size**2
    step = LANES * max(1, _CHUNK_BYTES // (LANES * stamp_bytes))
    for start in range(0, len(cutouts.pixels), step):
        yield preprocessing.apply(Cutouts(cutouts.pixels[start : start + step], cutouts.layout))
