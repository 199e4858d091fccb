"""A descriptor followed by logistic regression: the model of Avestruz et al. (arXiv:1704.02322)."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt, SerializeAsAny, field_validator

from lensspark.imaging.cutouts import Cutouts, Floats, Layout
from lensspark.imaging.descriptor import Descriptor
from lensspark.imaging.hog import Hog
from lensspark.imaging.polar_hog import PolarHog
from lensspark.imaging.radial_profile import RadialProfile
from lensspark.imaging.simd import LANES
from lensspark.models.base import Card, Hardware, Logits, Model, Tensors
from lensspark.models.config import PixelConfig
from lensspark.models.inputs import MAX_OFFSET, Preprocessing
from lensspark.settings import Settings, suggest

# Stretched pixels should still be in the cache when the descriptor reads them.
_CHUNK_BYTES = 3 << 19


_DESCRIPTORS: dict[str, type[Descriptor]] = {
    "hog": Hog,
    "polar-hog": PolarHog,
    "radial-profile": RadialProfile,
}


class LinearArchitecture(Settings):
    descriptor: SerializeAsAny[Descriptor] = Hog()

    @field_validator("descriptor", mode="before")
    @classmethod
    def _choose_kind(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        kind = str(values.get("kind", "hog"))
        if kind not in _DESCRIPTORS:
            raise ValueError(f"unknown kind {kind!r}; {suggest(kind, _DESCRIPTORS)}")
        return _DESCRIPTORS[kind].parse(values, kind)


class LinearConfig(LinearArchitecture, PixelConfig):
    """How to train a linear model. `conf/models/hog.yml` explains each key."""

    C: PositiveFloat = 1.0
    rotations: Literal[1, 4] = 4
    max_iterations: PositiveInt = 300
    tolerance: PositiveFloat = 1e-6
    grid: dict[str, list[Any]] = {}  # noqa: RUF012 (pydantic copies defaults)
    folds: int = Field(5, ge=2)

    @property
    def feature_settings(self) -> str:
        """Text that is equal for configs that differ only in how they fit their features."""
        shaping = {"descriptor", "stretch", "size", "max_offset", "rotations"}
        return self.model_dump_json(include=shaping)

    def _fit_input(self, layouts: Sequence[Layout], side: int) -> Preprocessing:
        return super()._fit_input(layouts, self.descriptor.crop(side))


class LinearModel(Model):
    """Its tensors are `weights`, one for each feature, and `intercept`."""

    def __init__(self, card: Card, tensors: Tensors, hardware: Hardware | None = None) -> None:
        super().__init__(card, tensors, hardware)
        self.descriptor = LinearArchitecture.parse(card.architecture, "the model card").descriptor
        self._input = card.input
        # Of the models trained with no centring, only polar HOG takes an offset for an arc.
        if card.input.max_offset is None and isinstance(self.descriptor, PolarHog):
            self._input = card.input.model_copy(update={"max_offset": MAX_OFFSET})
        self._projectors: dict[int, Callable[[Floats], Logits]] = {}

    @classmethod
    def assemble(
        cls,
        config: LinearConfig,
        preprocessing: Preprocessing,
        weights: NDArray[np.float64],
        intercept: float,
        seen: Tensors,
    ) -> Self:
        """A model from its fitted coefficients, and what `remember` made of its training set."""
        card = Card(
            kind="linear",
            input=preprocessing,
            architecture={"descriptor": config.descriptor.model_dump(mode="json")},
            training={"settings": config.model_dump(mode="json")},
        )
        fitted = {
            "weights": weights.astype(np.float32),
            "intercept": np.array([intercept], np.float32),
        }
        return cls(card, {**fitted, **seen})

    def logits(self, cutouts: Cutouts, rotations: int) -> Logits:
        expected = self._input
        if rotations not in self._projectors:
            weights = self.tensors["weights"]
            self._projectors[rotations] = self.descriptor.projector(
                weights, expected.shape, rotations
            )
        project = self._projectors[rotations]
        parts = [project(chunk) for chunk in preprocess_in_chunks(expected, cutouts)]
        return np.concatenate([np.empty(0), *parts]) + float(self.tensors["intercept"][0])


def preprocess_in_chunks(preprocessing: Preprocessing, cutouts: Cutouts) -> Iterator[Floats]:
    """Model input, a cache-sized run of cutouts at a time."""
    stamp_bytes = 4 * math.prod(preprocessing.shape)
    step = LANES * max(1, _CHUNK_BYTES // (LANES * stamp_bytes))
    for start in range(0, len(cutouts.pixels), step):
        yield preprocessing.apply(cutouts.take(slice(start, start + step)))
