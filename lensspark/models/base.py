"""The model interface, and the card that describes a model."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Final, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xxhash import xxh64

from lensspark.errors import InputError, Unusable
from lensspark.imaging.cutouts import Cutouts, Layout, Pixels
from lensspark.imaging.missing import Screened
from lensspark.models.inputs import Preprocessing
from lensspark.models.seen import Seen
from lensspark.settings import Settings

FORMAT_VERSION: Final = 1
GPU_BATCHES_IN_FLIGHT = 2

Logits: TypeAlias = NDArray[np.float64]
Tensors: TypeAlias = Mapping[str, NDArray[Any]]


class Card(Settings):
    """All of a model but its weights.

    Attributes:
        kind: The family of model, which says how to read `architecture` and the weights.
        input: The expected pixels and their preprocessing.
        architecture: What turns preprocessed pixels into a logit.
        training: Settings, data and hold-out metrics, for the record. Scoring never reads it.
    """

    format_version: Literal[1] = FORMAT_VERSION
    kind: str
    input: Preprocessing
    architecture: dict[str, Any]
    training: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)


class Hardware(Settings):
    """Where and how a network runs. Linear models take no notice.

    Attributes:
        device: "auto" takes a GPU if there is one; "gpu" insists on it.
        precision: "fast" is float16 on a GPU and int16 on a CPU.
        gpu: Which of the visible GPUs, counted round if there are fewer.
    """

    device: Literal["auto", "cpu", "gpu"] = "auto"
    precision: Literal["fast", "float32"] = "fast"
    gpu: int = 0


class Model(ABC):
    """Something that maps a batch of cutouts to logits."""

    def __init__(self, card: Card, tensors: Tensors, hardware: Hardware | None = None) -> None:
        self.card, self.tensors, self.hardware = card, tensors, hardware or Hardware()

    def on(self, device: str | None = None, precision: str | None = None) -> Self:
        """The same model, with these parts of its `Hardware` changed."""
        given = {"device": device, "precision": precision}
        changes = {name: value for name, value in given.items() if value is not None}
        hardware = Hardware.parse(dict(self.hardware) | changes, "the hardware options")
        return self if hardware == self.hardware else type(self)(self.card, self.tensors, hardware)

    @property
    def uses_gpu(self) -> bool:
        """Whether it would score on a GPU in this process."""
        return False

    def check(self, layout: Layout) -> None:
        """Raise Unusable unless it can score cutouts of this layout."""
        self.card.input.check(layout)

    def find_faults(self, cutouts: Screened) -> dict[int, Unusable]:
        """By row, why cutouts that passed `check` get no score: blank, or of low coverage."""
        return self.card.input.find_faults(cutouts)

    @abstractmethod
    def logits(self, cutouts: Cutouts, rotations: int) -> Logits:
        """Log-odds of a lens, shaped (n,), averaged over 1 or 4 quarter turns.

        The cutouts' layout has passed `check`.
        """

    def predict(self, pixels: ArrayLike, rotations: int = 4) -> NDArray[np.float64]:
        """Scores from 0 to 1, shaped (n,), or NaN if blank or of low coverage. Needs no Spark.

        Args:
            pixels: Raw stamps shaped (n, band, y, x). The band axis of a one-band model, or the
                first axis for a single stamp, may be left out.
            rotations: 4 to average over quarter turns, or 1.
        """
        check_rotations(rotations)
        stamps = self._as_batch(np.asarray(pixels))
        layout = Layout(stamps.shape[1:], stamps.dtype.name, zero_point=self.card.input.zero_point)
        self.check(layout)
        cutouts = Screened.of(Cutouts(stamps, layout))
        scores = sigmoid(self.logits(cutouts, rotations))
        scores[list(self.find_faults(cutouts))] = np.nan
        return scores

    @cached_property
    def fingerprint(self) -> str:
        """Sixteen hex digits that change with anything that changes a score row."""
        described = self.card.model_dump(mode="json", exclude={"training"}, exclude_none=True)
        return hash_tensors(self.tensors, json.dumps(described, sort_keys=True))

    @cached_property
    def seen(self) -> Seen:
        return Seen(self.tensors)

    def __repr__(self) -> str:
        shape = " × ".join(map(str, self.card.input.shape))
        return f"<{self.card.kind} model {self.fingerprint}: {shape} px>"

    def _as_batch(self, pixels: Pixels) -> Pixels:
        if pixels.ndim not in (2, 3, 4) or pixels.dtype.kind not in "fiu":
            raise InputError(
                f"pixels must be numbers shaped (n, band, y, x), not {pixels.dtype} {pixels.shape}"
            )
        if pixels.ndim == 3 and self.card.input.band_count == 1:
            pixels = pixels[:, None]
        return np.asarray(pixels[(None,) * (4 - pixels.ndim)], dtype=pixels.dtype.name)


def within(tensors: Tensors, prefix: str) -> Tensors:
    """The tensors whose names start with `prefix`, without it."""
    return {name[len(prefix) :]: tensors[name] for name in tensors if name.startswith(prefix)}


def hash_tensors(tensors: Tensors, text: str = "") -> str:
    digest = xxh64(text.encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def sigmoid(logits: Logits) -> NDArray[np.float64]:
    with np.errstate(over="ignore"):
        scores: NDArray[np.float64] = 1 / (1 + np.exp(-logits))
    return scores


def check_rotations(rotations: int) -> None:
    if rotations not in (1, 4):
        raise InputError(f"rotations is {rotations}; it must be 1 or 4")
