"""Many columns of numbers as one of bytes, for their way through the JVM.

Spark converts and copies each value several times, at about 100 ns in all, and a row of a
catalogue may have 500. Packed, they cost it little more than one.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from lensspark.spark.stream import Stream

PACKED = pa.field("_packed", pa.binary())
_WORTH_PACKING = 32


@dataclass(frozen=True)
class Packing:
    """A row's bytes are its values of `fields`, grouped by width, then a bit for each null."""

    fields: list[pa.Field] = field(default_factory=list)

    @classmethod
    def of(cls, schema: pa.Schema, but: Collection[str]) -> Self:
        """For all the numbers in `schema`, `but` those that Spark must see; or none, if few."""
        numbers = (f for f in schema if pa.types.is_integer(f.type) or pa.types.is_floating(f.type))
        fields = [each for each in numbers if each.name not in but]
        return cls(fields if len(fields) >= _WORTH_PACKING else [])

    def respelled(self, spelled: Mapping[str, str]) -> Self:
        """With the names that `spelled` gives for those in lower case."""
        fields = [each.with_name(spelled.get(each.name.lower(), each.name)) for each in self.fields]
        return replace(self, fields=fields)

    def packed(self, schema: pa.Schema) -> pa.Schema:
        """`schema` with `PACKED` in place of `fields`."""
        names = {each.name for each in self.fields}
        return pa.schema([*(each for each in schema if each.name not in names), PACKED])

    def pack(self, rows: Stream) -> Stream:
        if not self.fields:
            return rows
        schema = self.packed(rows.schema)

        def pack(batch: pa.RecordBatch) -> pa.RecordBatch:
            others = batch.select(schema.names[:-1]).columns
            return pa.record_batch([*others, self._to_bytes(batch)], schema=schema)

        return rows.then(lambda batches: map(pack, filter(len, batches)), schema)

    def unpack(self, rows: Stream, schema: pa.Schema | None = None) -> Stream:
        """`rows` with `fields` in place of `PACKED`, if they have it; or just those of `schema`."""
        if PACKED.name not in rows.schema.names:
            return rows
        others = [each for each in rows.schema if each.name != PACKED.name]
        wanted = schema or pa.schema([*others, *self.fields])
        names = wanted.names

        def unpack(batch: pa.RecordBatch) -> pa.RecordBatch:
            columns = _columns(batch) | self._from_bytes(batch[PACKED.name])
            return pa.record_batch([columns[name] for name in names], schema=wanted)

        return rows.then(lambda batches: map(unpack, filter(len, batches)), wanted)

    @cached_property
    def _by_width(self) -> dict[str, list[pa.Field]]:
        groups = defaultdict(list)
        for each in self.fields:
            groups[f"u{each.type.byte_width}"].append(each)
        return groups

    @cached_property
    def _row(self) -> np.dtype:
        values = [(width, width, (len(fields),)) for width, fields in self._by_width.items()]
        return np.dtype([*values, ("nulls", "u1", (-(-len(self.fields) // 8),))], align=True)

    def _to_bytes(self, batch: pa.RecordBatch) -> pa.Array:
        count, columns = len(batch), _columns(batch)
        rows = np.zeros(count, self._row)
        for width, fields in self._by_width.items():
            rows[width] = np.stack([_values(columns[each.name], width) for each in fields]).T
        is_null = np.zeros((len(self.fields), count), bool)
        for place, each in enumerate(self.fields):
            if columns[each.name].null_count:
                is_null[place] = columns[each.name].is_null()
        rows["nulls"] = np.packbits(is_null, axis=0).T
        kind = pa.binary(self._row.itemsize)
        return pa.Array.from_buffers(kind, count, [None, pa.py_buffer(rows)]).cast(PACKED.type)

    def _from_bytes(self, column: pa.Array) -> dict[str, pa.Array]:
        rows = _values(column.cast(pa.binary(self._row.itemsize)), self._row)
        is_null = np.unpackbits(np.ascontiguousarray(rows["nulls"].T), 0, len(self.fields))
        validity = np.packbits(is_null ^ 1, axis=1, bitorder="little")
        valid = {each.name: bits for each, bits in zip(self.fields, validity, strict=True)}
        columns = {}
        for width, fields in self._by_width.items():
            for each, values in zip(fields, np.ascontiguousarray(rows[width].T), strict=True):
                buffers = [pa.py_buffer(valid[each.name]), pa.py_buffer(values)]
                columns[each.name] = pa.Array.from_buffers(each.type, len(rows), buffers)
        return columns


def _columns(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def _values(column: pa.Array, kind: np.dtype | str) -> np.ndarray:
    """The bytes of each value as they are, even where it is null."""
    return np.frombuffer(column.buffers()[1], kind, column.offset + len(column))[column.offset :]
