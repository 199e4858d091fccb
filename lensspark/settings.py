"""Settings as users write them: YAML files, presets shipped in `conf/`, and KEY=VALUE overrides."""

import difflib
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from lensspark.errors import InputError
from lensspark.stores import PathName, any_path, canonical, scheme
from lensspark.yaml_files import load_file, load_text

Overrides: TypeAlias = Mapping[str, Any] | Iterable[str] | None

# The keys that are looked up before a class of settings has checked them.
_READ_BY_NAME = ("extends", "kind", "backbone", "ingest", "simulation")


class Settings(BaseModel):
    """An immutable group of settings that takes keys in any letter case, and no unknown ones."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        for key in (values := _respelled(values, cls.model_fields)):
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}; {suggest(str(key), cls.model_fields)}")
        return values

    @classmethod
    def parse(cls, values: Any, origin: str) -> Self:
        """Validate `values`, naming `origin` and each wrong key in the error."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = "; ".join(_describe_fault(fault) for fault in error.errors())
            raise InputError(f"{origin}: {faults}") from None


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A remedy for a name that is not among `choices`: the nearest one, else the list."""
    names = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(wrong.lower(), names, n=1):
        return f"did you mean {names[nearest[0]]!r}?"
    return f"choose from {', '.join(list(names.values())[:30])}"


def read_yaml(
    name: PathName, presets: str | None = None, _heirs: tuple[str, ...] = ()
) -> dict[str, Any]:
    """Read the YAML file `name`, or the preset of that name in `conf/<presets>/`.

    Its values are laid over those of the preset, or of the file beside it, that it `extends`.
    """
    values = _read_one(name, presets)
    if (parent := values.pop("extends", None)) is None:
        return values
    beside = any_path(parent) if scheme(str(parent)) else any_path(name).parent / str(parent)
    beside = any_path(canonical(beside))  # A bucket does not follow `..` itself.
    parent = str(beside if Path(str(parent)).suffix and beside.is_file() else parent)
    if parent in _heirs:
        raise InputError(f"{name}: `extends: {parent}` goes round in a circle; remove it")
    return dict(merge(read_yaml(parent, presets, (*_heirs, parent)), values))


def merge(base: Any, changes: Any) -> Any:
    """`changes` laid over `base`, section by section."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    changes = _respelled(changes, base)
    return base | {key: merge(base.get(key), value) for key, value in changes.items()}


def _respelled(values: Mapping[Any, Any], usual: Iterable[Any]) -> dict[Any, Any]:
    """`values`, with each key in the letter case that it has among `usual`."""
    spellings = {str(key).lower(): key for key in usual}
    result = {}
    for key, value in values.items():
        if (spelling := spellings.get(str(key).lower(), key)) in result:
            raise InputError(f"the key {key!r} is given twice, in two letter cases; keep one")
        result[spelling] = value
    return result


def _read_one(name: PathName, presets: str | None) -> dict[str, Any]:
    folder = files("lensspark").joinpath("conf").joinpath(presets).iterdir() if presets else ()
    shipped = {preset.name.removesuffix(".yml"): preset for preset in folder}
    file = shipped.get(str(name), any_path(name))
    if not file.is_file():
        remedy = suggest(str(name), sorted(shipped)) if shipped else "check the path"
        raise InputError(f"{name}: no such file{' or preset' if shipped else ''}; {remedy}")
    values = load_file(file, str(name))
    try:
        return _respelled(values, _READ_BY_NAME)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def override(values: Mapping[str, Any], overrides: Overrides) -> dict[str, Any]:
    """`values` with dotted keys changed, from a mapping or from "KEY=VALUE" strings."""
    overrides = [overrides] if isinstance(overrides, str) else overrides or ()
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_split_pair, overrides)
    result = dict(values)
    for key, value in pairs:
        head, _, rest = key.partition(".")
        (head,) = _respelled({head: None}, result)
        section = result.get(head)
        result[head] = (
            override(section if isinstance(section, Mapping) else {}, {rest: value})
            if rest
            else merge(section, value)
        )
    return result


def combinations(choices: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Every way to take one value for each key, the last key changing fastest."""
    if empty := [key for key, values in choices.items() if not values]:
        raise InputError(f"{empty[0]} lists no values to try")
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def _split_pair(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text}: write it as KEY=VALUE")
    return key.strip(), load_text(value, f"--set {key}")


def _describe_fault(fault: Mapping[str, Any]) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "value_error":
        reason = str(fault["ctx"]["error"])
    elif fault["type"] == "missing":
        reason = "a value is required"
    else:
        reason = f"{fault['msg'].lower()}, not {reprlib.repr(fault['input'])}"
    return f"{key}: {reason}" if key else reason
