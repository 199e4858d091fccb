"""YAML 1.2, in which `no` is a word, `1e-3` a number, and a repeated key a mistake."""

from importlib.resources.abc import Traversable
from itertools import chain
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from lensspark.errors import InputError
from lensspark.stores import AnyPath

_MAX_BYTES = 1 << 20


def load_file(file: Traversable | AnyPath, name: str) -> dict[str, Any]:
    """The mapping in `file`. `name` is what the user called it."""
    with file.open("rb") as stream:
        content = stream.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise InputError(f"{name} is over 1 MB, the limit for settings; check the path")
    values = load_text(content, name)
    if not isinstance(values, dict):
        raise InputError(f"{name} must hold `key: value` lines")
    return values


def load_text(text: str | bytes, origin: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    try:
        root = yaml.compose(text)
        if root is None or _fits(root):
            return root and yaml.constructor.construct_document(root)
    except (YAMLError, RecursionError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = str(getattr(error, "problem", error)).partition("\n")[0]
        raise InputError(
            f"{origin}{f', line {mark.line + 1}' if mark else ''} is not valid YAML: {problem}. "
            "Save it as UTF-8, give each key once, indent with spaces rather than tabs, and put "
            "text that has a backslash or colon in single quotes"
        ) from None
    raise InputError(
        f"{origin} is over 1 MB, the limit for settings, once its aliases are written out; "
        "nest fewer of them, and none within itself"
    )


def _fits(root: Node) -> bool:
    """Whether a document is within the limit, counting what an alias names each time it is used."""
    size, waiting = 0, [root]
    while waiting and size <= _MAX_BYTES:
        node = waiting.pop()
        size += len(node.value)
        if not isinstance(node, ScalarNode):
            waiting += chain(*node.value) if isinstance(node, MappingNode) else node.value
    return size <= _MAX_BYTES
