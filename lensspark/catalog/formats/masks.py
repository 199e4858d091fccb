"""The masks that astropy saves as columns of their own: `mag.mask` beside `mag`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lensspark.catalog.formats.table import Piece, Table
from lensspark.files import File


@dataclass(frozen=True)
class MaskedRows:
    """`piece` with nulls where it is masked. `masks` has the place of each column's mask."""

    piece: Piece
    masks: Mapping[int, int]

    @property
    def file(self) -> File:
        return self.piece.file

    def read(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        places = sorted({*columns, *(self.masks.get(place, place) for place in columns)})
        for batch in self.piece.read(places):
            arrays = dict(zip(places, batch.columns, strict=True))
            for place in self.masks.keys() & columns:
                arrays[place] = pc.if_else(arrays[self.masks[place]], None, arrays[place])
            schema = pa.schema(batch.field(places.index(place)) for place in columns)
            yield pa.RecordBatch.from_arrays([arrays[place] for place in columns], schema=schema)


def with_masks(table: Table) -> Table:
    schema, pieces = table
    flags = {field.name: at for at, field in enumerate(schema) if field.type == pa.bool_()}
    masks = {at: flags[f"{n}.mask"] for at, n in enumerate(schema.names) if f"{n}.mask" in flags}
    return (schema, [MaskedRows(piece, masks) for piece in pieces]) if masks else table
