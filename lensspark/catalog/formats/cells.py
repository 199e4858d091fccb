"""The text of CSV cells: its type when read, and its safety in a spreadsheet when written."""

from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from lensspark.catalog.values import NUMBER, numbers, trimmed, with_e_exponents
from lensspark.errors import InputError

# Apostrophes already there count too, so that removing one always gives back the original.
_FORMULA = r"'*[=+@\t\r-]"
_SPACERS = " '\u00a0\u202f\u2019"
# By decimal mark: a number whose thousands are parted, or seem to be.
_GROUPED = {
    mark: rf"^[+−-]?[1-9]\d?\d?([{other}{_SPACERS}]\d\d\d)+([{mark}]\d+)?$"
    for mark, other in (".,", ",.")
}
_DECIMAL = {mark: rf"^[+−-]?\d*[{mark}]\d+([eE][+-]?\d+)?$" for mark in ".,"}


def disarm(text: pa.Array) -> pa.Array:
    """`text` with an apostrophe before whatever a spreadsheet would run as a formula."""
    escaped = pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1")
    return pc.if_else(pc.match_substring_regex(text, NUMBER), text, escaped)


def rearm(text: pa.Array) -> pa.Array:
    """Undo `disarm`."""
    if not pc.starts_with(text, "'").true_count:
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")


def decimal_mark(positions: Sequence[pa.Array], columns: Sequence[pa.Array], delimiter: str) -> str:
    """A comma where the positions have one, or where semicolons part cells and no point is decimal.

    Positions are sure evidence, since they have no thousands.
    """
    for mark in ",.":
        if any(pc.match_substring(cells, mark).true_count for cells in positions):
            return mark
    if delimiter != ";":
        return "."

    def count(cells: pa.Array, pattern: str) -> int:
        return int(pc.match_substring_regex(cells, pattern).true_count)

    has_commas = any(count(cells, _DECIMAL[","]) for cells in columns)
    has_points = any(count(c, _DECIMAL["."]) > count(c, _GROUPED[","]) for c in columns)
    return "," if has_commas and not has_points else "."


def field_of(name: str, sample: pa.Array, mark: str) -> pa.Field:
    """The type that holds a column's cells exactly, in a file whose decimal mark is `mark`."""
    cells = trimmed(sample).drop_null()
    plain = NUMBER.replace(r"\.", f"[{mark}]").replace("^[+-]", "^[+−-]")
    if not len(cells) or _all_match(cells, plain):
        return pa.field(name, _type_of(cells), metadata={"decimal": mark})
    if _all_match(cells, plain.replace("[eE]", "[eEdD]")):
        if mark == "." and _all_match(with_e_exponents(cells), plain):
            return pa.field(name, pa.float64())
    elif _all_match(cells, f"{plain}|{_GROUPED[mark]}"):
        doubtful = cells.filter(pc.match_substring_regex(cells, _GROUPED[mark]))[0].as_py()
        return pa.field(name, pa.string(), metadata={"doubtful": doubtful})
    if mark == ",":
        return field_of(name, sample, ".")
    return pa.field(name, pa.bool_() if _all_match(cells, "^(?i:true|false)$") else pa.string())


def parse(text: pa.Array, field: pa.Field, origin: str) -> pa.Array:
    """The cells of a `field_of`, in its type, or as text if its first rows were all blank."""
    remarks = field.metadata or {}
    if b"doubtful" in remarks:
        raise InputError(
            f"{origin}, column {field.name!r}: {remarks[b'doubtful'].decode()!r} may have a "
            "thousands separator; save numbers without them and with one kind of decimal mark, "
            "or leave the column out with --keep-cols"
        )
    if field.type in (pa.string(), pa.null()):
        return rearm(text if b"verbatim" in remarks else trimmed(text))
    mark = remarks.get(b"decimal", b".").decode()
    if (field.type, mark) == (pa.float64(), "."):
        with suppress(pa.ArrowInvalid):  # Most have no blanks or spaces to look for.
            return numbers(pc.cast(text, field.type))
    try:
        return _cast(trimmed(text), field.type, mark)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{origin}, column {field.name!r}: the first rows hold {field.type} "
            f"values, but a later one does not ({error}); correct it, or use FITS or Parquet"
        ) from None


def _type_of(cells: pa.Array) -> pa.DataType:
    if not len(cells):
        return pa.null()
    if not _all_match(cells, r"^[+−-]?\d+$"):
        return pa.float64()
    # Leading zeros, or more digits than an integer holds, are those of a name.
    try:
        _cast(cells, pa.int64(), ".")
    except pa.ArrowInvalid:
        return pa.string()
    return pa.int64() if _all_match(cells, r"^[+−-]?(0|[1-9]\d*)$") else pa.string()


def _cast(text: pa.Array, kind: pa.DataType, mark: str) -> pa.Array:
    if mark == ",":  # A point is then no part of a number.
        text = pc.replace_substring(pc.replace_substring(text, ".", "·"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return pc.cast(text, kind)
    return pc.cast(with_e_exponents(pc.utf8_ltrim(pc.replace_substring(text, "−", "-"), "+")), kind)


def _all_match(text: pa.Array, pattern: str) -> bool:
    # The first few cells settle most columns, at a fraction of the cost.
    return all(
        pc.all(pc.match_substring_regex(cells, pattern)).as_py() for cells in (text[:8], text)
    )
