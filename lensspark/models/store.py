"""Models as folders (a JSON card and safetensors weights), and as bytes for the workers."""

import json
from dataclasses import dataclass, field
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Self, TypeAlias

import safetensors.numpy
from safetensors import SafetensorError

from lensspark.errors import InputError
from lensspark.models.base import FORMAT_VERSION, Card, Model
from lensspark.models.linear import LinearModel

ModelLike: TypeAlias = Model | str | PathLike[str]

CARD = "card.json"
_KINDS = {"linear": LinearModel}


def load_model(model: ModelLike) -> Model:
    """Open the model in a folder that `train` wrote. Needs neither Spark nor Java."""
    if isinstance(model, Model):
        return model
    folder = Path(model).expanduser()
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
        loaded = _build(Card.parse(values, str(folder / CARD)), weights)
    except (OSError, KeyError, TypeError, json.JSONDecodeError, SafetensorError) as error:
        raise InputError(f"{model} is damaged ({error!r}); restore it or train it again") from None
    if loaded.fingerprint != fingerprint:
        raise InputError(f"{model} has changed since it was trained; restore it or train it again")
    return loaded


def check_model_folder(folder: Path) -> None:
    """Refuse to save over anything but an empty folder or an earlier model."""
    if folder.exists() and not (folder / CARD).is_file():
        leftovers = {*folder.glob(_weights_name("*")), folder / f".{CARD}"}
        if folder.is_file() or set(folder.iterdir()) - leftovers:
            raise InputError(f"{folder} exists and is not a model; choose another --out")


def save_model(model: Model, folder: Path) -> None:
    """Write `model`. An earlier one in `folder` stays whole until the new card replaces its own."""
    check_model_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    weights, draft = folder / _weights_name(model.fingerprint), folder / f".{CARD}"
    draft.write_bytes(safetensors.numpy.save(dict(model.tensors)))
    draft.replace(weights)
    card = {"fingerprint": model.fingerprint, **model.card.model_dump(mode="json")}
    draft.write_text(json.dumps(card, indent=2) + "\n")
    draft.replace(folder / CARD)
    for earlier in set(folder.glob(_weights_name("*"))) - {weights}:
        earlier.unlink()


@dataclass(frozen=True)
class Parcel:
    """A model on its way to the workers, each of which builds it once for all its tasks."""

    fingerprint: str
    card: str = field(compare=False)
    weights: bytes = field(compare=False)

    @classmethod
    def of(cls, model: Model) -> Self:
        weights = safetensors.numpy.save(dict(model.tensors))
        return cls(model.fingerprint, model.card.model_dump_json(), weights)

    def open(self) -> Model:
        return _open_parcel(self)


@lru_cache(maxsize=4)
def _open_parcel(parcel: Parcel) -> Model:
    return _build(Card.model_validate_json(parcel.card), parcel.weights)


def _build(card: Card, weights: bytes) -> Model:
    return _KINDS[card.kind](card, safetensors.numpy.load(weights))


def _weights_name(fingerprint: str) -> str:
    return f"weights-{fingerprint}.safetensors"
