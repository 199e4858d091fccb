"""A recipe is a number by which a rerun knows that a cutout would come out the same.

From its highest bits down, it holds hashes of:

- the options that change pixels;
- the table's place;
- the options, and the image files' absolute paths, versions and times of change;
- the options, and the files' versions and paths from the table.

The last counts only once the table is elsewhere, so it can move alone or together with its images.
It leaves out the time of change, which no copy keeps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

from lensspark import stores
from lensspark.files import File

_OPTIONS_BITS, _TABLE_BITS, _FILE_BITS = 13, 10, 20
_TABLE_SHIFT = 2 * _FILE_BITS
_OPTIONS_SHIFT = _TABLE_SHIFT + _TABLE_BITS
FILES_MASK = (1 << _TABLE_SHIFT) - 1
# A stamp with bad pixels is the best of all the tiles that hold it, so it depends on them all.
OVERLAP_RECIPE = "_overlap_recipe"


@dataclass(frozen=True)
class Recipes:
    """Those of one run. `options` is text that changes with any option that changes pixels."""

    options: str
    table: str

    @cached_property
    def base(self) -> int:
        """A recipe with no files."""
        options, table = _hash(self.options, _OPTIONS_BITS), _hash(self.table, _TABLE_BITS)
        return options << _OPTIONS_SHIFT | table << _TABLE_SHIFT

    def of(self, path: str, files: Sequence[File]) -> int:
        """That of the pixels at `path`, which come from `files`."""
        content = "|".join([self.options, *(file.version for file in files)])
        changed = "|".join(file.changed for file in files)
        absolute = _hash(f"{content}|{path}|{changed}", _FILE_BITS)
        movable = _hash(f"{content}|{stores.relative(path, self.table)}", _FILE_BITS)
        return self.base | absolute << _FILE_BITS | movable


def match(new: pa.Table, old: pa.Table, is_whole: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether each stored row was made by the recipe that is offered.

    A stamp that `is_whole` needs only its own tile to be the same.
    """
    matches = _same_files(new["recipe"], old["recipe"])
    if OVERLAP_RECIPE in new.schema.names:
        matches = matches & is_whole | _same_files(new[OVERLAP_RECIPE], old["recipe"])
    return matches & share_options(new, old)


def share_options(new: pa.Table, old: pa.Table) -> NDArray[np.bool_]:
    return np.asarray((_numbers(new["recipe"]) ^ _numbers(old["recipe"])) >> _OPTIONS_SHIFT == 0)


def _same_files(new: pa.ChunkedArray, old: pa.ChunkedArray) -> NDArray[np.bool_]:
    changed = _numbers(new) ^ _numbers(old)
    has_moved = _bits(changed, _TABLE_SHIFT, _TABLE_BITS) != 0
    is_in_place = _bits(changed, _FILE_BITS, _FILE_BITS) == 0
    return np.asarray(is_in_place | has_moved & (_bits(changed, 0, _FILE_BITS) == 0))


def _hash(text: str, bits: int) -> int:
    return xxh32_intdigest(text.encode()) >> 32 - bits


def _bits(numbers: NDArray[np.int64], lowest: int, count: int) -> NDArray[np.int64]:
    return numbers >> lowest & (1 << count) - 1


def _numbers(recipes: pa.ChunkedArray) -> NDArray[np.int64]:
    return np.asarray(recipes.fill_null(-1))
