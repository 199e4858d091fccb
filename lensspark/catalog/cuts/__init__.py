"""Dropping, while a catalogue is read, the rows that an SQL condition is sure to reject.

Spark decides what a condition means, and applies it to the rows that are left. So a sieve may let
too many rows through, and never too few. `parsing` makes one, from the tests in `bounds`.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Mask: TypeAlias = NDArray[np.bool_]
Test: TypeAlias = Callable[[pa.RecordBatch], Mask]


@dataclass(frozen=True)
class Sieve:
    """A test of some columns.

    Attributes:
        passes: For each row of a batch that has `columns`, whether it may meet the conditions.
        is_tight: Whether all of them were understood, so that Spark will reject few more rows.
    """

    columns: Collection[str]
    passes: Test
    is_tight: bool
