"""A recipe is a number by which a rerun knows that a cutout would come out the same.

From its highest bits down, it holds hashes of the options that change pixels; of those, the image
file's version and its absolute path; and of the same with the path relative to the table. Either
of the last two is enough, so the table can move alone, or together with its images.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

from lensspark import stores

_PATH_BITS = 24
OPTIONS_SHIFT = 2 * _PATH_BITS
# Rows from lensspark 0.1.0 have one hash of their whole catalogue row in place of the two.
ROW_RECIPE = "_row_recipe"


@dataclass(frozen=True)
class Recipes:
    """Those of one run. `options` is text that changes with any option that changes pixels."""

    options: str
    table: str

    @property
    def base(self) -> int:
        return xxh32_intdigest(self.options.encode()) >> 17 << OPTIONS_SHIFT

    def of(self, path: str, version: str) -> int:
        absolute, movable = (
            xxh32_intdigest(f"{self.options}|{each}|{version}".encode()) >> 32 - _PATH_BITS
            for each in (path, stores.relative(path, self.table))
        )
        return self.base | absolute << _PATH_BITS | movable


def match(new: pa.Table, old: pa.Table) -> NDArray[np.bool_]:
    """Whether each stored row was made by the recipe that is offered."""
    if ROW_RECIPE not in new.schema.names:
        return np.zeros(len(new), bool)
    stored = _numbers(old["recipe"])
    changed, mask = _numbers(new["recipe"]) ^ stored, (1 << _PATH_BITS) - 1
    has_same_file = (changed & mask == 0) | (changed >> _PATH_BITS & mask == 0)
    return np.asarray(has_same_file & share_options(new, old) | (stored == new[ROW_RECIPE]))


def share_options(new: pa.Table, old: pa.Table) -> NDArray[np.bool_]:
    return np.asarray((_numbers(new["recipe"]) ^ _numbers(old["recipe"])) >> OPTIONS_SHIFT == 0)


def _numbers(recipes: pa.ChunkedArray) -> NDArray[np.int64]:
    return np.asarray(recipes.fill_null(-1))
