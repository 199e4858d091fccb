"""Two models in turn: a cheap one sees every stamp, and passes its best to a costly one."""

import math
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from lensspark.errors import InputError, Unusable
from lensspark.imaging.cutouts import Cutouts, Layout
from lensspark.imaging.missing import Screened
from lensspark.models.base import Card, Logits, Model, Tensors, sigmoid, within
from lensspark.models.config import TrainingConfig
from lensspark.models.seen import combine
from lensspark.settings import Settings

# What is passed scores at least this logit, and what is stopped scores less.
STOPPED_BELOW = -50.0


class CascadeConfig(TrainingConfig):
    """`conf/models/cascade.yml` explains each key."""

    first: str = "polar-hog"
    second: str = "cnn"
    keep: float = Field(0.99, gt=0, lt=1)
    accept: float = Field(0.5, ge=0, lt=1)
    validation: float = Field(0.25, gt=0, lt=1)

    def is_found(self, second: Logits, labels: NDArray[np.integer]) -> NDArray[np.bool_]:
        """Which objects are the second model's lenses: true ones that it accepts."""
        found: NDArray[np.bool_] = (labels == 1) & (sigmoid(second) >= self.accept)
        return found

    def choose_threshold(self, first: Logits) -> float:
        """From the first model's logits for the second's lenses, in validation data.

        A new lens falls below the k-th lowest of n with probability k / (n + 1), so the share kept
        is `keep` or more on average, however few there are.
        """
        rank = math.floor((1 - self.keep) * (len(first) + 1) + 1e-9)
        if not rank:
            needed = math.ceil(self.keep / (1 - self.keep) - 1e-9)
            raise InputError(
                f"keeping {self.keep:.1%} of the lenses needs {needed:,} that the second model "
                f"finds and neither trained on, and there are {len(first):,}; add lenses, such as "
                "mocks, or lower `keep`"
            )
        return float(np.sort(first)[rank - 1])


class _Architecture(Settings):
    first: Card
    second: Card
    threshold: float


class CascadeModel(Model):
    """Its tensors are its members', after `first.` and `second.`, and all that they have seen."""

    @classmethod
    def assemble(cls, first: Model, second: Model, threshold: float, seen: Tensors) -> Self:
        """`seen` records the objects that chose the `threshold`, a logit of the first model."""
        members = {"first": first, "second": second}
        cards = {
            name: each.card.model_dump(mode="json", exclude={"training"}, exclude_none=True)
            for name, each in members.items()
        }
        tensors = {
            f"{name}.{key}": array
            for name in members
            for key, array in members[name].tensors.items()
        }
        card = Card(
            kind="cascade",
            input=second.card.input,
            architecture=cards | {"threshold": threshold},
            training={name: each.card.training for name, each in members.items()},
        )
        return cls(card, tensors | combine([first.tensors, second.tensors, seen]), second.hardware)

    @cached_property
    def first(self) -> Model:
        return self._member("first", self._architecture.first)

    @cached_property
    def second(self) -> Model:
        return self._member("second", self._architecture.second)

    @property
    def threshold(self) -> float:
        return self._architecture.threshold

    @property
    def uses_gpu(self) -> bool:
        return self.first.uses_gpu | self.second.uses_gpu

    def check(self, layout: Layout) -> None:
        self.first.check(layout)
        self.second.check(layout)

    def find_faults(self, cutouts: Screened) -> dict[int, Unusable]:
        return self.first.find_faults(cutouts) | self.second.find_faults(cutouts)

    def logits(self, cutouts: Cutouts, rotations: int) -> Logits:
        margins = self.first.logits(cutouts, rotations) - self.threshold
        logits = np.nextafter(STOPPED_BELOW + margins, -np.inf)
        if (passed := margins >= 0).any():
            second = self.second.logits(cutouts.take(passed), rotations)
            logits[passed] = np.maximum(second, STOPPED_BELOW)
        return logits

    @cached_property
    def _architecture(self) -> _Architecture:
        return _Architecture.parse(self.card.architecture, "the model card")

    def _member(self, name: str, card: Card) -> Model:
        from lensspark.models.kinds import build_model  # which imports this module

        return build_model(card, within(self.tensors, f"{name}."), self.hardware)
