"""Column names and types that Spark, Parquet and Delta all hold."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

_SIGNED = {8: pa.int16(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20, 0)}


def legal_name(name: str) -> str:
    """`name` as one word, which Delta stores and SQL reads unquoted: `z [AB]` is `z_AB`."""
    return "_".join(re.findall(r"\w+", name)) or "column"


def unique_names(names: Iterable[str]) -> list[str]:
    """`names` with repeats numbered. Spark ignores letter case, so this does too."""
    unique: dict[str, str] = {}
    for name in names:
        candidate, count = name, 1
        while candidate.lower() in unique:
            count += 1
            candidate = f"{name}_{count}"
        unique[candidate.lower()] = candidate
    return list(unique.values())


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def storable_type(kind: pa.DataType) -> pa.DataType:
    """The nearest type that holds every value of `kind`; text where there is none."""
    types = pa.types
    if types.is_dictionary(kind):
        return storable_type(kind.value_type)
    if types.is_map(kind):
        return pa.map_(storable_type(kind.key_type), storable_type(kind.item_type))
    if is_list(kind):
        return pa.list_(storable_type(kind.value_type))
    if types.is_struct(kind):
        return pa.struct([(field.name, storable_type(field.type)) for field in kind])
    if types.is_unsigned_integer(kind):
        return _SIGNED[kind.bit_width]
    if types.is_float16(kind):
        return pa.float32()
    if types.is_timestamp(kind):
        return pa.timestamp("us", "UTC")
    if types.is_date(kind):
        return pa.date32()
    if types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind):
        return pa.binary()
    exact = (types.is_boolean, types.is_integer, types.is_floating, types.is_decimal128)
    return kind if any(test(kind) for test in exact) else pa.string()


def storable(column: pa.Array) -> pa.Array:
    """`column` in its storable type. Only nanoseconds are lost."""
    options = pc.CastOptions(storable_type(column.type), allow_time_truncate=True)
    return pc.cast(column, options=options)
