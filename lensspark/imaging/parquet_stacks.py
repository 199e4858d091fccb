"""A Parquet file as a stack, as Hugging Face and Multimodal Universe publish them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lensspark.errors import Status, Unusable
from lensspark.files import File
from lensspark.imaging.arrays import (
    find_image_column,
    holds_pixels,
    is_published_struct,
    read_column,
)
from lensspark.imaging.arrow import Rows
from lensspark.imaging.classes import label_of_class
from lensspark.imaging.reading import reading
from lensspark.imaging.stacks import COLUMN_ROWS, SLICE_BYTES, Read

_BUFFER_BYTES = 4 << 20
_UNREAD_FIELDS = ("ivar", "bit_mask", "psf_fwhm")
PATH_COLUMN = "image_path"


@dataclass(frozen=True)
class ParquetStack:
    """A `Stack` whose images are one column.

    Attributes:
        classes: For each ClassLabel column, what its numbers stand for: labels, or else names.
    """

    files: tuple[File]
    image: str
    count: int
    schema: pa.Schema
    classes: Mapping[str, pa.Array]
    part: str = ""

    @classmethod
    def open(cls, file: File, image_col: str | None) -> Self:
        """Read the footer."""
        with reading(file), file.open_ranges() as stream:
            footer = pq.read_metadata(stream)
            stored = footer.schema.to_arrow_schema()
            classes = _classes(footer.metadata or {})
        image = find_image_column(stored, file.path, image_col)
        kind = stored.field(image).type
        fields = [
            field.with_type(classes[field.name].type) if field.name in classes else field
            for field in stored
            if field.name != image and not (is_published_struct(kind) and _is_a_plane(field.type))
        ]
        if pa.types.is_struct(kind) and "path" in kind.names and PATH_COLUMN not in stored.names:
            fields.append(pa.field(PATH_COLUMN, pa.string()))
        return cls((file,), image, footer.num_rows, pa.schema(fields), classes)

    @property
    def nbytes(self) -> int:
        return self.files[0].size

    def columns(self, names: list[str], start: int, stop: int) -> Iterator[pa.RecordBatch]:
        schema, first = pa.schema(map(self.schema.field, names)), 0
        with reading(self.files[0]), self.files[0].open_ranges() as stream:
            parquet = pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            stored = parquet.schema_arrow.names
            paths = [name if name in stored else f"{self.image}.path" for name in names]
            for batch in parquet.iter_batches(COLUMN_ROWS, columns=paths, use_threads=False):
                rows = batch[max(start - first, 0) : stop - first]
                yield pa.RecordBatch.from_arrays(
                    [self._column(rows, n) for n in names], schema=schema
                )
                if (first := first + len(batch)) >= stop:
                    return

    def read(self, rows: Rows, bands: tuple[str, ...] | None) -> Read:
        with reading(self.files[0]), self.files[0].open_ranges() as stream:
            footer = pq.read_metadata(stream)
        first = 0
        for number in range(footer.num_row_groups):
            count = footer.row_group(number).num_rows
            done, end = np.searchsorted(rows, [first, first + count])
            batches = self._images(footer, number)
            start, first = first, first + count
            while done < end:
                try:
                    with reading(self.files[0]):
                        images = next(batches)
                except Unusable as fault:
                    yield np.arange(done, end), fault
                    break
                places = np.arange(done, done := np.searchsorted(rows, start + len(images)))
                wanted = images if len(places) == len(images) else images.take(rows[places] - start)
                start += len(images)
                if wanted.null_count:
                    yield (
                        places[np.asarray(wanted.is_null())],
                        Unusable(Status.NO_IMAGE, "no pixels"),
                    )
                yield from ((places[at], cutouts) for at, cutouts in read_column(wanted, bands))

    def _images(self, footer: pq.FileMetaData, number: int) -> Iterator[pa.Array]:
        group, kind = (
            footer.row_group(number),
            footer.schema.to_arrow_schema().field(self.image).type,
        )
        paths = [self.image]
        if pa.types.is_struct(kind):
            paths = [f"{self.image}.{name}" for name in kind.names if name not in _UNREAD_FIELDS]
        # Pictures grow about tenfold when they are decoded.
        slice_bytes = SLICE_BYTES // (8 if f"{self.image}.bytes" in paths else 1)
        size = max(1, group.num_rows * slice_bytes // max(group.total_byte_size, slice_bytes))
        # Opened for each row group, or the mapped pages of a whole file would count as our memory.
        with self.files[0].open_ranges() as stream:
            parquet = pq.ParquetFile(
                stream, metadata=footer, buffer_size=_BUFFER_BYTES, pre_buffer=False
            )
            for batch in parquet.iter_batches(size, [number], paths, use_threads=False):
                yield batch[self.image]

    def _column(self, rows: pa.RecordBatch, name: str) -> pa.Array:
        if name not in rows.schema.names:
            return pc.struct_field(rows[self.image], "path").cast(pa.string())
        if name not in self.classes:
            return rows[name]
        numbers, classes = rows[name], self.classes[name]
        is_known = pc.and_(pc.greater_equal(numbers, 0), pc.less(numbers, len(classes)))
        return classes.take(pc.if_else(is_known, numbers, None))  # A test set's labels are -1.


def are_parquet_stacks(files: Sequence[File]) -> bool:
    """Whether these files are other people's images, and all of their columns lie within them."""
    for file in files[:3]:
        with suppress(Unusable), reading(file), file.open_ranges() as stream:
            stored = pq.read_schema(stream)
            if any(map(is_published_struct, stored.types)):
                return True
            is_partitioned = "=" in file.path.split("/")[-2]
            arrays = [kind for kind in stored.types if holds_pixels(kind)]
            is_ours = "format_version" in stored.names or any(map(pa.types.is_struct, arrays))
            return bool(arrays) and not (is_ours or is_partitioned)
    return False


def _classes(metadata: Mapping[bytes, bytes]) -> dict[str, pa.Array]:
    """Hugging Face numbers classes in the order of their names, so `lens` is often 0."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    classes = {}
    for column, feature in features.items():
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
            labels = [label_of_class(name) for name in feature["names"]]
            classes[column] = pa.array(feature["names"] if None in labels else labels)
    return classes


def _is_a_plane(kind: pa.DataType) -> bool:
    """Whether a column holds more images, such as previews or models."""
    is_nested_list = hasattr(kind, "value_type") and hasattr(kind.value_type, "value_type")
    return is_nested_list or is_published_struct(kind)
