"""Interval arithmetic that encloses what Spark SQL would compute for each row.

Spark works in float32, float64 or decimals, by the types and by the session's settings, and its
logarithms differ from NumPy's in the last digit. Bounds hold in every case.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensspark.catalog.cuts import Mask

# Twice float32's rounding, and twice that of a decimal, which keeps at least six places.
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 2.0**-22, 1e-6
_LARGEST = float(np.finfo(np.float32).max) / 2
LARGEST_EXACT_INTEGER = 2**24


class Bounds(NamedTuple):
    """Each is an array with a value for each row, or one value for all.

    Attributes:
        low, high: As float64. They are one object where the value is known exactly.
        is_null, is_nan: Where the value is surely null, or else surely NaN or null.
    """

    low: Any
    high: Any
    is_null: Any = np.False_
    is_nan: Any = np.False_


def exactly(value: float) -> Bounds:
    number = np.float64(value)
    return Bounds(number, number)


def about(value: float) -> Bounds:
    return Bounds(*np.sort(np.float64(value) * (1 + np.array([-1, 1]) * _RELATIVE_ERROR)))


def of_column(column: pa.Array) -> Bounds:
    is_null = np.asarray(column.is_null()) if column.null_count else np.False_
    values = np.asarray(pc.cast(column, pa.float64(), safe=False))
    if pa.types.is_floating(column.type):
        return Bounds(values, values, is_null, np.isnan(values))
    is_large = np.abs(values) > LARGEST_EXACT_INTEGER
    if not is_large.any():
        return Bounds(values, values, is_null)
    error = np.abs(values) * _RELATIVE_ERROR * is_large
    return Bounds(values - error, values + error, is_null)


def monotonic(function: Callable[..., Any], *terms: Bounds) -> Bounds:
    """`function` of `terms`, where it only rises or only falls with each, and keeps NaN."""
    corners: list[tuple[Any, ...]] = [()]
    for term in terms:
        ends = [term.low] if term.low is term.high else [term.low, term.high]
        corners = [(*corner, end) for corner in corners for end in ends]
    with np.errstate(all="ignore"):
        values = [function(*corner) for corner in corners]
        low, high = reduce(np.minimum, values), reduce(np.maximum, values)
        size = np.maximum(-low, high)
        error = size * _RELATIVE_ERROR + _ABSOLUTE_ERROR
        result = Bounds(
            low - error,
            high + error,
            reduce(np.logical_or, (term.is_null for term in terms)),
            reduce(np.logical_or, (term.is_nan for term in terms)),
        )
    return _known_where(size < _LARGEST, result)


def negate(term: Bounds) -> Bounds:
    low = -term.high
    return term._replace(low=low, high=low if term.low is term.high else -term.low)


def absolute(term: Bounds) -> Bounds:
    low = np.maximum(np.maximum(term.low, -term.high), 0)
    if term.low is term.high:
        return term._replace(low=low, high=low)
    high = np.maximum(-term.low, term.high)
    return _known_where(high < np.inf, term._replace(low=low, high=high))


def divide(top: Bounds, bottom: Bounds) -> Bounds:
    return _known_where((bottom.low > 0) | (bottom.high < 0), monotonic(np.divide, top, bottom))


def logarithm(base: float, term: Bounds) -> Bounds:
    result = monotonic(lambda value: np.log(value) / np.log(base), term)
    return result._replace(is_null=term.is_null | (term.high <= 0))


def may_be_less(left: Bounds, right: Bounds) -> Mask:
    """To Spark, NaN is greater than any number, and equal to itself."""
    is_less = ((left.low < right.high) | _may_be_nan(right)) & ~left.is_nan
    return np.asarray(is_less & ~(left.is_null | right.is_null))


def may_be_at_most(left: Bounds, right: Bounds) -> Mask:
    is_at_most = (left.low <= right.high) & ~left.is_nan | _may_be_nan(right)
    return np.asarray(is_at_most & ~(left.is_null | right.is_null))


def _may_be_nan(term: Bounds) -> Any:
    return term.is_nan if term.low is term.high else term.is_nan | (term.high == np.inf)


def _known_where(is_known: Any, term: Bounds) -> Bounds:
    """Elsewhere it can be anything, NaN and null included."""
    if np.all(is_known):
        return term
    low, high = np.where(is_known, term.low, -np.inf), np.where(is_known, term.high, np.inf)
    return term._replace(low=low, high=high)
