"""Ids, labels and numbers, as astronomers write them.

Errors name the value and the remedy; the caller adds the file and the column.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensspark.errors import InputError

NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
POSITION_ID = r"^J\d{3}\.\d{6}[+-]\d\d\.\d{6}$"
_MISSING = ["", "-", "--", "---", "...", "na", "n/a", "#n/a", "nan", "null", "none", r"\n"]
_LABELS = {
    **dict.fromkeys(["1", "true", "t", "yes", "y", "lens", "a", "b"], 1),
    **dict.fromkeys(["0", "false", "f", "no", "n", "nonlens", "notlens", "nolens", "x"], 0),
    "c": None,
}


def trimmed(text: pa.Array) -> pa.Array:
    """`text` without the spaces around it; null where it is blank or a mark such as `-` or NaN."""
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(_MISSING)), None, text)


def ids(column: pa.Array) -> pa.Array:
    """Ids as exact text."""
    if pa.types.is_integer(column.type):
        return pc.cast(column, pa.string())
    if pa.types.is_floating(column.type):
        largest = 2.0 ** (np.finfo(column.type.to_pandas_dtype()).nmant + 1)
        column = numbers(column)
        refuse(
            column,
            pc.or_(pc.not_equal(pc.floor(column), column), pc.greater(pc.abs(column), largest - 1)),
            "is a floating-point id that may have lost digits; store ids as integers or text",
        )
        column = pc.cast(column, pa.int64())
    text = trimmed(pc.cast(column, pa.string()))
    refuse(
        text,
        pc.match_substring_regex(text, r"^-?\d([.,]\d+)?[eE]\+\d+$"),
        "is an id that a spreadsheet has rounded; export the catalogue again with ids as text",
    )
    return text


def position_ids(ra: pa.Array, dec: pa.Array) -> pa.Array:
    """Names such as J079.979720-31.818330, which depend on nothing but the position."""

    def digits(angle: pa.Array, width: int) -> pa.Array:
        millionths = pc.cast(pc.round(pc.multiply(pc.abs(angle), 1e6)), pa.int64())
        padded = pc.utf8_lpad(pc.cast(millionths, pa.string()), width + 6, "0")
        return pc.utf8_replace_slice(padded, width, width, ".")

    sign = pc.if_else(pc.less(dec, 0), "-", "+")
    return pc.binary_join_element_wise("J", digits(ra, 3), sign, digits(dec, 2), "")


def labels(column: pa.Array) -> pa.Array:
    """1 for a lens, 0 for a non-lens, and null for an object in neither class."""
    encoded = pc.dictionary_encode(column)  # Millions of rows spell their labels in a few ways.
    text = trimmed(pc.cast(encoded.dictionary, pa.string()))
    words = pc.replace_substring_regex(pc.utf8_lower(text), r"[.,]0+$|\b[-_ ]\b|_", "")
    places = pc.index_in(words, pa.array(list(_LABELS)))
    refuse(
        text,
        pc.and_(pc.is_valid(text), pc.is_null(places)),
        "is not a label; write 1 or 0, true or false, yes or no, lens or non-lens, "
        "or a grade (A, B, C, X), "
        "and leave unknown ones blank; rename a column that is not labels",
    )
    return pc.take(pa.array(list(_LABELS.values()), pa.int32()), places).take(encoded.indices)


def numbers(column: pa.Array) -> pa.Array:
    """Float64, with null for NaN."""
    if pa.types.is_string(column.type):
        text = with_e_exponents(with_decimal_points(trimmed(column)))
        wrong = pc.invert(pc.match_substring_regex(text, NUMBER))
        refuse(column, wrong, "is not a number; correct it or leave it blank")
        column = text
    column = pc.cast(column, pa.float64(), safe=False)
    return pc.if_else(pc.is_nan(column), None, column)


def with_decimal_points(text: pa.Array) -> pa.Array:
    """Numbers with a point for a decimal comma, and a hyphen for a typeset minus."""
    return pc.replace_substring(pc.replace_substring(text, ",", "."), "−", "-")


def with_e_exponents(text: pa.Array) -> pa.Array:
    """With Fortran's 1.5D+03 as 1.5E+03. Without a point, as in 12D4, it is more often a name."""
    return pc.replace_substring_regex(text, r"^([+-]?\d*\.\d*)[dD]([+-]?\d+)$", r"\1E\2")


def refuse(column: pa.Array, wrong: pa.Array, reason: str) -> None:
    """Raise an error that names the first value of `column` that is `wrong`."""
    if pc.any(wrong).as_py():
        raise InputError(f"{column.filter(wrong)[0].as_py()!r} {reason}")
