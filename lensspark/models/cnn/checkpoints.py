"""A fine-tuning's state after an epoch, kept so that it can resume. Nothing is pickled."""

import json
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from lensspark.console import note
from lensspark.errors import InputError
from lensspark.models.base import Tensors, hash_tensors
from lensspark.saving import replacing
from lensspark.stores import AnyPath

_PARTS = ("latest", "best", "optimiser")


@dataclass
class Checkpoint:
    """Where a fine-tuning stands.

    Attributes:
        key: Text that changes with the settings, the objects or the first weights.
        history: The losses of each finished epoch.
        latest, best: The network's state after the last epoch, and after the best one.
    """

    key: str
    history: list[dict[str, float]] = field(default_factory=list)
    latest: Tensors = field(default_factory=dict)
    best: Tensors = field(default_factory=dict)
    optimiser: Tensors = field(default_factory=dict)

    def save(self, file: AnyPath) -> None:
        record = json.dumps({"key": self.key, "history": self.history}).encode()
        tensors = {"record": np.frombuffer(record, np.uint8)}
        for part in _PARTS:
            tensors |= {f"{part}/{name}": array for name, array in getattr(self, part).items()}
        with replacing(file) as draft:
            safetensors.numpy.save_file(tensors | {"digest": _digest(tensors)}, draft)

    @classmethod
    def resume(cls, file: AnyPath | None, key: str) -> Self:
        """What `file` holds, if that is of this same fine-tuning; else an empty checkpoint."""
        if file is None or not file.exists():
            return cls(key)
        try:
            tensors = safetensors.numpy.load(file.read_bytes())
            is_whole = np.array_equal(tensors.pop("digest"), _digest(tensors))
        except (SafetensorError, KeyError):
            is_whole = False
        if not is_whole:
            raise InputError(
                f"the checkpoint {file} is damaged; delete it to train from the start. Any earlier "
                "model in --out is untouched"
            )
        checkpoint = cls(**json.loads(tensors.pop("record").tobytes()))
        if checkpoint.key != key:
            note(f"{file} is of other settings or objects, so training starts afresh")
            return cls(key)
        for path, array in tensors.items():
            part, _, name = path.partition("/")
            getattr(checkpoint, part)[name] = array
        return checkpoint


def _digest(tensors: Tensors) -> np.typing.NDArray[np.uint8]:
    return np.frombuffer(hash_tensors(tensors).encode(), np.uint8)
