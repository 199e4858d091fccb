"""The arrays beside a stack of images that have a row for each object, as Arrow columns."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from lensspark.imaging.containers import Array
from lensspark.imaging.cutouts import Pixels
from lensspark.imaging.stack_axes import leaf

_MAX_LIST_LENGTH = 64
_SINGULARS = {f"{name}s": name for name in ("id", "objid", "object_id", "name", "label", "dec")}
_SINGULARS |= {"ras": "ra", "filenames": "filename"}
_SPLITS = {"train", "training", "test", "val", "valid", "validation"}


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def name_siblings(
    arrays: Mapping[str, Array], image: str, title: str, others: Sequence[str]
) -> dict[str, str]:
    """For each column, the array that it is.

    Args:
        image: The array of images.
        title: What that is called. Beside `x_train`, `y_train` or `train_labels` is `label`.
        others: Further arrays of images, whose own groups and splits are left out.
    """
    own, count = set(words_of(title)), arrays[image].shape[0]
    group = image.rpartition("/")[0]
    foreign = tuple(f"{g}/" for name in others if (g := name.rpartition("/")[0]) not in ("", group))
    columns: dict[str, str] = {}
    for name, array in arrays.items():
        words = words_of(leaf(name))
        is_column = array.shape[:1] == (count,) and array.dtype.kind in "biufSUO"
        is_short = len(array.shape) <= 2 and 0 < np.prod(array.shape[1:]) <= _MAX_LIST_LENGTH
        is_foreign = name.startswith(foreign) or (own & _SPLITS and set(words) & _SPLITS - own)
        if not (is_column and is_short) or is_foreign or name == image:
            continue
        bare = "_".join(word for word in words if word not in own or word == "object")
        if bare == "y" and "x" in own:
            bare = "label"
        bare = _SINGULARS.get(bare, bare)
        is_role = bare in _SINGULARS.values() and array.shape[1:] in ((), (1,))
        column = bare if is_role and bare not in arrays else leaf(name)
        if not is_role and column.lower() in _SINGULARS.values():
            column = f"{column}_list"
        columns[name if column in columns else column] = name
    return columns


def as_column(values: Pixels) -> pa.Array:
    """From an array shaped (n,) or (n, 1); or (n, k), which gives lists."""
    flat = values.ravel()
    if flat.dtype.kind in "SO":
        column = pa.array([text.decode(errors="replace") for text in flat.tolist()], pa.string())
    else:
        column = pa.array(flat.astype(flat.dtype.newbyteorder("=")))
    if len(flat) == len(values):
        return column
    return pa.FixedSizeListArray.from_arrays(column, values.shape[1]).cast(pa.list_(column.type))
