"""Models as folders (a JSON card and safetensors weights), and as bytes for the workers."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from os import PathLike
from typing import Self, TypeAlias

import safetensors.numpy
from safetensors import SafetensorError

from lensspark.errors import InputError
from lensspark.models.base import FORMAT_VERSION, Card, Hardware, Model
from lensspark.models.kinds import build_model
from lensspark.saving import replacing
from lensspark.stores import AnyPath, PathName, any_path

ModelLike: TypeAlias = Model | str | PathLike[str]

CARD = "card.json"
CHECKPOINT = "checkpoint.safetensors"


def load_model(
    model: Model | PathName, device: str | None = None, precision: str | None = None
) -> Model:
    """Open the model that `train` wrote to a folder or URI. Needs neither Spark nor Java.

    Args:
        device: For a network, "auto" (the default), "cpu" or "gpu".
        precision: For a network, "fast" (the default) or "float32".
    """
    return (model if isinstance(model, Model) else _read(model)).on(device, precision)


def model_or_fingerprint(model: ModelLike | None) -> Model | str | None:
    """The model, loaded. Text that names no folder is the start of a fingerprint."""
    if isinstance(model, str) and not any_path(model).exists():
        return model
    return None if model is None else load_model(model)


def fingerprint_of(model: ModelLike | None) -> str | None:
    """The fingerprint of a model or its folder. Text that names no folder stays as it is."""
    found = model_or_fingerprint(model)
    return found.fingerprint if isinstance(found, Model) else found


def _read(model: PathName) -> Model:
    folder = any_path(model)
    if not (folder / CARD).is_file():
        raise InputError(f"{model} is not a model: it has no {CARD}; give the --out of `train`")
    try:
        values = json.loads((folder / CARD).read_bytes())
        if values["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"{model} has model format {values['format_version']}, and this lensspark reads "
                f"{FORMAT_VERSION}; upgrade lensspark"
            )
        fingerprint = values.pop("fingerprint")
        weights = (folder / _weights_name(fingerprint)).read_bytes()
        loaded = build_model(
            Card.parse(values, str(folder / CARD)), safetensors.numpy.load(weights)
        )
    except (OSError, KeyError, TypeError, json.JSONDecodeError, SafetensorError) as error:
        raise InputError(f"{model} is damaged ({error!r}); restore it or train it again") from None
    if loaded.fingerprint != fingerprint:
        raise InputError(f"{model} has changed since it was trained; restore it or train it again")
    return loaded


def check_model_folder(folder: AnyPath) -> None:
    """Refuse to save over anything but an empty folder or an earlier model."""
    if folder.exists() and not (folder / CARD).is_file():
        ours = (_weights_name("*"), CHECKPOINT, CARD)
        leftovers = {
            path for name in ours for each in (name, f".{name}.*") for path in folder.glob(each)
        }
        if folder.is_file() or set(folder.iterdir()) - leftovers:
            raise InputError(f"{folder} exists and is not a model; choose another --out")


def save_model(model: Model, folder: AnyPath) -> None:
    """Write `model`. An earlier one in `folder` stays whole until the new card replaces its own."""
    check_model_folder(folder)
    weights = folder / _weights_name(model.fingerprint)
    with replacing(weights) as draft:
        draft.write_bytes(safetensors.numpy.save(dict(model.tensors)))
    card = {"fingerprint": model.fingerprint, **model.card.model_dump(mode="json")}
    with replacing(folder / CARD) as draft:
        draft.write_text(json.dumps(card, indent=2) + "\n")
    for earlier in {*folder.glob(_weights_name("*")), *folder.glob(CHECKPOINT)} - {weights}:
        earlier.unlink()


@dataclass(frozen=True)
class Parcel:
    """A model on its way to the workers, each of which builds it once for all its tasks.

    Attributes:
        find_gpu: Tells, in a worker, which GPU its present task should use.
    """

    fingerprint: str
    hardware: Hardware
    card: Card = field(compare=False)
    weights: bytes = field(compare=False, repr=False)
    find_gpu: Callable[[], int] = field(default=int, compare=False)

    @classmethod
    def of(cls, model: Model) -> Self:
        weights = safetensors.numpy.save(dict(model.tensors))
        return cls(model.fingerprint, model.hardware, model.card, weights)

    @property
    def may_use_gpu(self) -> bool:
        return self.card.kind != "linear" and self.hardware.device != "cpu"

    def open(self) -> Model:
        return _open_parcel(self, self.find_gpu() if self.may_use_gpu else 0)


@lru_cache(maxsize=4)
def _open_parcel(parcel: Parcel, gpu: int) -> Model:
    hardware = parcel.hardware.model_copy(update={"gpu": gpu})
    return build_model(parcel.card, safetensors.numpy.load(parcel.weights), hardware)


def _weights_name(fingerprint: str) -> str:
    return f"weights-{fingerprint}.safetensors"
