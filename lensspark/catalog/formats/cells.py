"""The text of CSV cells: its type when read, and its safety in a spreadsheet when written."""

import pyarrow as pa
import pyarrow.compute as pc

from lensspark.catalog.values import NUMBER, numbers, trimmed, with_decimal_points
from lensspark.errors import InputError

# Apostrophes already there count too, so that removing one always gives back the original.
_FORMULA = r"'*[=+@\t\r-]"


def disarm(text: pa.Array) -> pa.Array:
    """`text` with an apostrophe before whatever a spreadsheet would run as a formula."""
    escaped = pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1")
    return pc.if_else(pc.match_substring_regex(text, NUMBER), text, escaped)


def type_of(sample: pa.Array, decimal_commas: bool) -> pa.DataType:
    """The type that holds a column's cells exactly; the null type if they are all blank.

    The sniffer's types would round long integers, and know nothing of decimal commas.
    """
    cells = trimmed(pc.unique(sample)).drop_null()
    if not len(cells):
        return pa.null()
    if _all_match(cells, r"^(?i:true|false)$"):
        return pa.bool_()
    if _all_match(cells, r"^[+-]?\d+$"):
        # Leading zeros, or more digits than an integer holds, are those of a name.
        try:
            _integers(cells)
        except pa.ArrowInvalid:
            return pa.string()
        return pa.int64() if _all_match(cells, r"^[+-]?(0|[1-9]\d*)$") else pa.string()
    is_number = _all_match(with_decimal_points(cells), NUMBER)
    return (
        pa.float64()
        if is_number and (decimal_commas or _all_match(cells, "^[^,]*$"))
        else pa.string()
    )


def parse(text: pa.Array, field: pa.Field, origin: str) -> pa.Array:
    """The cells of the column `field`, in its type, or as text if its first rows were all blank."""
    try:
        if field.type == pa.float64():
            return numbers(text)
        text = trimmed(text)
        if field.type == pa.int64():
            return _integers(text)
        if field.type == pa.bool_():
            return pc.cast(text, pa.bool_())
    except (InputError, pa.ArrowInvalid) as error:
        raise InputError(
            f"{origin}, column {field.name!r}: the first rows hold {field.type} "
            f"values, but a later one does not ({error}); correct it, or use FITS or Parquet"
        ) from None
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")


def _integers(text: pa.Array) -> pa.Array:
    return pc.cast(pc.utf8_ltrim(text, "+"), pa.int64())


def _all_match(text: pa.Array, pattern: str) -> bool:
    # The first few cells settle most columns, at a fraction of the cost.
    return all(
        pc.all(pc.match_substring_regex(cells, pattern)).as_py() for cells in (text[:8], text)
    )
