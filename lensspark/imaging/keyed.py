"""Files that keep each object under its own key, as `J0123` or `J0123/image`."""

from collections import ChainMap, defaultdict
from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from lensspark.imaging.attributes import Attributes
from lensspark.imaging.containers import Array
from lensspark.imaging.cutouts import Pixels
from lensspark.imaging.pictures import MAX_BANDS
from lensspark.imaging.stack_axes import Holds, image_arrays, judge_shape, leaf


def stack_keyed(arrays: dict[str, Array]) -> dict[str, Array]:
    """As one stack with the keys for ids, if there are more such images than could be bands.

    Other files, and those whose objects differ in shape, are given back as they are.
    """
    images = image_arrays(arrays)
    keys = sorted({name.rpartition("/")[0] for name in images})
    columns: dict[str, list[Array]] = defaultdict(list)
    if len(keys) > MAX_BANDS:
        groups = set(keys)
        for name in sorted(arrays, key=lambda name: name.rpartition("/")[0]):
            if name.rpartition("/")[0] in groups:
                columns[leaf(name)].append(arrays[name])
    else:
        keys = sorted(images)
        columns["images"] = [arrays[name] for name in keys]
    ids = np.array([leaf(key) for key in keys] if len(set(map(leaf, keys))) == len(keys) else keys)
    stacked = {
        name: Array(
            (len(keys), *parts[0].shape),
            parts[0].dtype,
            partial(read_parts, parts),
            attributes=cache(partial(_shared, parts)),
        )
        for name, parts in columns.items()
        if len(parts) == len(keys) > MAX_BANDS and len({part.shape for part in parts}) == 1
    }
    found = image_arrays(stacked)
    if not found or any(judge_shape(stacked[n].shape[1:], None) == Holds.OBJECTS for n in found):
        return arrays
    return {"id": Array(ids.shape, ids.dtype, lambda start, stop: ids[start:stop])} | stacked


def _shared(parts: Sequence[Array]) -> Attributes:
    """The attributes on which all of `parts` agree."""
    first, *others = (ChainMap(*map(dict, part.attributes())) for part in parts)
    return [
        {k: v for k, v in first.items() if all(np.array_equal(v, o.get(k, ())) for o in others)}
    ]


def read_parts(parts: Sequence[Array], start: int, stop: int) -> Pixels:
    """Some of `parts`, each whole, under a new first axis."""
    return np.stack([part.whole() for part in parts[start:stop]])
