"""The training settings that every kind of model has."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from lensspark.errors import InputError, Unusable
from lensspark.imaging.cutouts import Layout
from lensspark.imaging.stretch import Stretch
from lensspark.models.inputs import MAX_OFFSET, Preprocessing
from lensspark.settings import Settings


class TrainingConfig(Settings):
    """Which objects a model is fitted to. `conf/models/hog.yml` explains each key."""

    holdout: float = Field(0.2, ge=0, lt=1)
    neighbour_radius: float = Field(10.0, ge=0, le=3600)
    seed: int = Field(0, ge=0)
    weights: tuple[PositiveFloat, ...] = ()
    repeats: tuple[PositiveInt, ...] = ()


class PixelConfig(TrainingConfig):
    """The settings of a model that learns from pixels, not from other models."""

    stretch: Stretch | None = None
    size: PositiveInt | None = None
    max_offset: NonNegativeFloat = MAX_OFFSET
    class_weight: Literal["balanced", "equal"] = "balanced"

    def preprocessing(self, layouts: Sequence[Layout]) -> Preprocessing:
        """The model's input for training data of these layouts. Refuses what cannot fit."""
        side = self.size or min(min(layout.shape[1:]) for layout in layouts)
        fitted = self._fit_input(layouts, side)
        preprocessing = fitted.model_copy(update={"max_offset": self.max_offset})
        try:
            for layout in layouts:
                preprocessing.check(layout)
        except Unusable as fault:
            raise InputError(f"the training images do not all fit one model: {fault}") from None
        return preprocessing

    def _fit_input(self, layouts: Sequence[Layout], side: int) -> Preprocessing:
        return Preprocessing.fitted_to(layouts, side, self.stretch)
