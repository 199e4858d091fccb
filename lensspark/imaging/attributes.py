"""What the attributes of an HDF5 file, group or dataset say of its images."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from lensspark.imaging.bands import is_band

# Each object's own, and then those of the groups around it. The names are in lower case.
Attributes = Sequence[Mapping[str, Any]]

BAND_NAMES = ("image_band", "bands", "band", "filters", "filter", "band_names", "band_order")
SCALE_NAMES = ("image_scale", "pixel_scale", "pixscale", "pxscale")
ZERO_POINT_NAMES = ("zero_point", "zero_points", "zeropoint", "zeropoints", "magzero")


def stated_words(attributes: Attributes, names: Sequence[str]) -> list[str]:
    """The items of the nearest attribute that has one of `names`: a list, or text such as `g,r`."""
    value: Any = next((each[name] for each in attributes for name in names if name in each), [])
    items = [
        i.decode(errors="replace") if isinstance(i, bytes) else str(i) for i in np.ravel(value)
    ]
    return re.findall(r"[^\s,;'\"\[\]()]+", items[0]) if len(items) == 1 else items


def stated_bands(attributes: Attributes, depth: int) -> tuple[str, ...] | None:
    """The names of `depth` bands, if as many are stated. `grz` is three."""
    words = stated_words(attributes, BAND_NAMES)
    if len(words) == 1 < depth and all(map(is_band, words[0])):
        words = list(words[0])
    return tuple(words) if len(words) == depth else None


def stated_numbers(attributes: Attributes, names: Sequence[str], depth: int) -> list[float]:
    """One for each of `depth` bands, from a value for each or for all; or none."""
    with suppress(ValueError):
        numbers = [float(word) for word in stated_words(attributes, names)]
        return list(np.broadcast_to(numbers, depth).tolist())
    return []
