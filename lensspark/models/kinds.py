"""The kinds of model: for each, its training settings and its class."""

from lensspark.errors import InputError
from lensspark.models.base import Card, Hardware, Model, Tensors
from lensspark.models.cascade import CascadeConfig, CascadeModel
from lensspark.models.cnn.config import CnnConfig
from lensspark.models.cnn.model import CnnModel
from lensspark.models.config import TrainingConfig
from lensspark.models.linear import LinearConfig, LinearModel
from lensspark.settings import Overrides, override, read_yaml, suggest
from lensspark.stores import PathName

_KINDS: dict[str, tuple[type[TrainingConfig], type[Model]]] = {
    "linear": (LinearConfig, LinearModel),
    "cnn": (CnnConfig, CnnModel),
    "cascade": (CascadeConfig, CascadeModel),
}


def load_config(name: PathName, overrides: Overrides = ()) -> TrainingConfig:
    """The preset or file `name`, with some settings changed."""
    values = override(read_yaml(name, "models"), overrides)
    kind = str(values.pop("kind", "cnn" if "backbone" in values else "linear"))
    if kind not in _KINDS:
        raise InputError(f"model {name}: unknown kind {kind!r}; {suggest(kind, _KINDS)}")
    return _KINDS[kind][0].parse(values, f"model {name}")


def build_model(card: Card, tensors: Tensors, hardware: Hardware | None = None) -> Model:
    if card.kind not in _KINDS:
        raise InputError(f"this lensspark knows no {card.kind!r} model; upgrade lensspark")
    return _KINDS[card.kind][1](card, tensors, hardware)
