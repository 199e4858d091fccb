"""Right ascensions and declinations in degrees, from any unit or from sexagesimal text.

Errors name the value and the remedy; the caller adds the file and the column.
"""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensspark.catalog.values import numbers, refuse, trimmed, with_decimal_points
from lensspark.errors import InputError

_DMS = ("d:m:s", "dms", "dd:mm:ss")
DEGREES_PER = {
    **dict.fromkeys(["deg", "degree", "degrees", "°"], 1.0),
    **dict.fromkeys(["h:m:s", "hms", "hh:mm:ss", *_DMS], 1.0),
    **dict.fromkeys(["rad", "radian", "radians"], 180 / np.pi),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours", "hourangle"], 15.0),
    **dict.fromkeys(["arcmin", "arcminute", "arcminutes", "'"], 1 / 60),
    **dict.fromkeys(["arcsec", "arcsecond", "arcseconds", "''"], 1 / 3600),
    "mas": 1 / 3_600_000,
}
_LIMITS = {"ra": (-180, 360), "dec": (-90, 90)}
_MARKS_OF_MISSING = [kind(mark) for mark in (-99, -99.9, -99.99) for kind in (float, np.float32)]
_SEXAGESIMAL = r"^[+-]?\d+(\s*[:hd°]|\s+\d)"


def degrees(column: pa.Array, axis: str, remarks: Sequence[str]) -> pa.Array:
    """The `axis` ("ra" or "dec") in degrees. Its unit is the first of `remarks` that is one."""
    remarks = [remark.strip(' "').lower() for remark in remarks]
    unit = next(filter(_degrees_per, remarks), "deg")
    sexagesimal, plain = None, column
    with suppress(pa.ArrowInvalid):  # Most are plain numbers, which need no patterns.
        plain = pc.cast(column, pa.float64(), safe=False)
    if pa.types.is_string(plain.type):
        text = with_decimal_points(trimmed(column))
        is_sexagesimal = pc.fill_null(pc.match_substring_regex(text, _SEXAGESIMAL), False)
        is_in_hours = axis == "ra" and unit not in _DMS
        sexagesimal = [_parse(one, is_in_hours) for one in text.filter(is_sexagesimal).to_pylist()]
        angles = numbers(pc.if_else(is_sexagesimal, None, column))
    else:
        angles = numbers(plain)
    angles = pc.multiply(angles, _degrees_per(unit))
    if sexagesimal:
        angles = pc.replace_with_mask(angles, is_sexagesimal, pa.array(sexagesimal))
    return _on_the_sky(angles, axis, column)


def from_parts(parts: Sequence[pa.Array], axis: str) -> pa.Array:
    """As `degrees`, from columns of any sign, hours or degrees, minutes, and any seconds."""
    first = with_decimal_points(pc.utf8_trim_whitespace(pc.cast(parts[0], pa.string())))
    # From the text, since -00 is zero.
    is_south = pc.starts_with(first, "-").fill_null(False)
    has_sign = axis == "dec" and not pc.match_substring_regex(first, r"\d").true_count
    whole, *fractions = (pc.abs(numbers(part)) for part in parts[has_sign:])
    for power, fraction in enumerate(fractions, 1):
        whole = pc.add(whole, pc.divide(fraction.fill_null(0), 60**power))
    angles = pc.multiply(pc.if_else(is_south, pc.negate(whole), whole), 15 if axis == "ra" else 1)
    return _on_the_sky(angles, axis, angles)


@cache
def _degrees_per(unit: str) -> float | None:
    """None for what is no angle. The standards also allow multiples, such as `10**-3 arcsec`."""
    if unit in DEGREES_PER or not unit:
        return DEGREES_PER.get(unit)
    from astropy import units

    for notation in ("generic", "vounit", "cds"):
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            return float(units.Unit(unit, format=notation).to("deg"))
    return None


def _on_the_sky(angles: pa.Array, axis: str, written: pa.Array) -> pa.Array:
    low, high = _LIMITS[axis]
    outside = pc.or_(pc.less(angles, low), pc.greater(angles, high))
    refuse(written, outside, f"is not between {low} and {high} degrees; correct it or blank it")
    if axis == "dec" or not (is_negative := pc.less(angles, 0)).true_count:
        return angles
    is_mark = pc.is_in(angles, pa.array(np.array(_MARKS_OF_MISSING)))
    refuse(written, is_mark, "is not read, as it marks a missing RA; blank it, or add 360 to it")
    return pc.if_else(is_negative, pc.add(angles, 360), angles)


def _parse(text: str, is_in_hours: bool) -> float:
    from astropy.coordinates import Angle
    from astropy.utils.exceptions import AstropyWarning

    try:
        # astropy warns of 60 seconds, which a rounded 59.996 is, and reads it correctly.
        with warnings.catch_warnings(action="ignore", category=AstropyWarning):
            return float(Angle(text, unit="hourangle" if is_in_hours else "deg").degree)
    except ValueError:
        example = "12:30:45.6" if is_in_hours else "-05:12:33"
        raise InputError(f"{text!r} is not an angle; write degrees, or as {example}") from None
