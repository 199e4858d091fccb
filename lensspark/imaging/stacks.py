"""Many objects to a file: an array of images, and beside it arrays of their ids and labels."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import pyarrow as pa

from lensspark.errors import InputError, Unusable
from lensspark.files import File
from lensspark.imaging.arrow import Rows
from lensspark.imaging.attributes import (
    BAND_NAMES,
    SCALE_NAMES,
    ZERO_POINT_NAMES,
    stated_bands,
    stated_numbers,
)
from lensspark.imaging.bands import stem
from lensspark.imaging.containers import Array, open_arrays
from lensspark.imaging.cutouts import Cutouts, Layout, Pixels
from lensspark.imaging.described import describe_pixels, with_mask
from lensspark.imaging.keyed import stack_keyed
from lensspark.imaging.placed import stack_placed
from lensspark.imaging.reading import reading
from lensspark.imaging.siblings import as_column, name_siblings
from lensspark.imaging.stack_axes import (
    Holds,
    choose_images,
    has_bands_last,
    image_arrays,
    judge_array,
    judge_shape,
    leaf,
)
from lensspark.imaging.stamps import MAX_STAMP_BYTES

SLICE_BYTES = 16 << 20
COLUMN_ROWS = 1 << 16

Read = Iterator[tuple[Rows, Cutouts | Unusable]]


class Stack(Protocol):
    """Objects that are known by their row in a file. It holds nothing open, so it can be sent.

    Attributes:
        files: The first holds the images.
        part: Which of the file's several arrays of images this is, or "".
        schema: Of the other columns.
    """

    @property
    def files(self) -> tuple[File, ...]: ...
    @property
    def part(self) -> str: ...
    @property
    def count(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def schema(self) -> pa.Schema: ...

    def columns(self, names: list[str], start: int, stop: int) -> Iterator[pa.RecordBatch]:
        """These columns of these rows, in order."""

    def read(self, rows: Rows, bands: tuple[str, ...] | None) -> Read:
        """The cutouts in `rows`, which must rise, a few at a time, under their places in `rows`."""


@dataclass(frozen=True)
class ArrayStack:
    """A `Stack` in HDF5, .npz, .npy or FITS.

    Attributes:
        sources: Its files. The array in one goes by that file's key, unless the key is "".
        images: The array of images, or one for each band, with the band.
        shape: That array's.
        siblings: The array that each column is.
    """

    sources: Mapping[str, File]
    images: Mapping[str, str | None]
    shape: tuple[int, ...]
    holds: Holds
    part: str = ""
    nbytes: int = 0
    siblings: tuple[str, ...] = ()
    schema: pa.Schema = pa.schema([])  # noqa: RUF009 (It cannot be changed.)

    @classmethod
    def open(
        cls,
        sources: Mapping[str, File],
        image_col: str | None,
        bands: tuple[str, ...] | None,
        holds: Holds | None = None,
    ) -> Self:
        """Read the headers. `holds` settles what they leave open; else a few planes are bands."""
        path = next(iter(sources.values())).path
        with _open_sources(sources) as arrays:
            images = choose_images(arrays, path, image_col, bands)
            first = next(iter(images))
            shape = arrays[first].shape
            if images[first] and judge_shape(shape, None) == Holds.EITHER:
                holds = Holds.OBJECTS  # The array is itself one band.
            holds = holds or judge_array(arrays, first, path, None if images[first] else bands)
            stack = cls(sources, images, shape, holds)
            others = [name for name in image_arrays(arrays) if name not in images]
            arrays = stack._by_object(arrays)
            if (row_bytes := arrays[first].row_bytes * len(images)) > MAX_STAMP_BYTES:
                raise InputError(
                    f"{path} holds {row_bytes >> 20:,} MB for each object, and a stamp at most "
                    f"{MAX_STAMP_BYTES >> 20}; save a mosaic as FITS, with its WCS"
                )
            title = first if len(sources) == 1 else stem(next(iter(sources.values())))
            siblings = name_siblings(arrays, first, title, others)
            fields = [
                pa.field(column, as_column(arrays[name].read(0, 1)).type).with_metadata(
                    {"unit": arrays[name].unit}
                )
                for column, name in siblings.items()
            ]
        return replace(
            stack,
            part=re.sub(r"\W", "_", first) if image_col and others else "",
            nbytes=row_bytes * stack.count,
            siblings=tuple(siblings.values()),
            schema=pa.schema(fields),
        )

    @property
    def files(self) -> tuple[File, ...]:
        return tuple(self.sources.values())

    @property
    def count(self) -> int:
        return self.shape[0] if self.holds == Holds.OBJECTS else 1

    def columns(self, names: list[str], start: int, stop: int) -> Iterator[pa.RecordBatch]:
        schema = pa.schema(map(self.schema.field, names))
        with _open_sources(self.sources) as opened:
            arrays = self._by_object(opened)
            chosen = [arrays[self.siblings[self.schema.get_field_index(name)]] for name in names]
            for first in range(start, stop, COLUMN_ROWS):
                last = min(first + COLUMN_ROWS, stop)
                columns = [as_column(array.read(first, last)) for array in chosen]
                yield pa.RecordBatch.from_arrays(columns, schema=schema)

    def read(self, rows: Rows, bands: tuple[str, ...] | None) -> Read:
        with ExitStack() as closing:
            with reading(self.files[0]):
                arrays = self._by_object(_open_all(self.sources, closing))
            image, row_bytes = arrays[next(iter(self.images))], self.nbytes // self.count
            batch_rows = max(1, SLICE_BYTES // row_bytes)
            step = image.chunk_rows * math.ceil(batch_rows / image.chunk_rows)
            step = min(step, MAX_STAMP_BYTES // row_bytes)
            for places in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows // step)) + 1):
                try:
                    with reading(self.files[0]):
                        found = list(self._read_slice(arrays, rows[places], bands, batch_rows))
                except Unusable as fault:
                    found = [(np.arange(len(places)), fault)]
                yield from ((places[members], cutouts) for members, cutouts in found)

    def _read_slice(
        self, arrays: dict[str, Array], rows: Rows, bands: tuple[str, ...] | None, batch_rows: int
    ) -> Read:
        def take(name: str) -> Pixels:
            values = arrays[name].read(int(rows[0]), int(rows[-1]) + 1)
            return values if len(values) == len(rows) else values[rows - rows[0]]

        planes = [_as_images(take(name)) for name in self.images]
        pixels = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=1)
        count, depth = self.count, pixels.shape[1]
        group = next(iter(self.images)).rpartition("/")[0]
        beside = {leaf(n).lower(): n for n in arrays if n.rpartition("/")[0] in ("", group)}
        if {"image_band", "image_mask"} <= beside.keys():
            pixels = with_mask(pixels, _as_images(take(beside["image_mask"])))

        def stated(spellings: tuple[str, ...], kinds: str) -> Pixels | None:
            """Shaped (n, band), from a value for the file, for each object or for each band."""
            for name in filter(None, map(beside.get, spellings)):
                shape = arrays[name].shape
                if arrays[name].dtype.kind not in kinds:
                    continue
                if shape in ((count, depth), (count, 1)) or shape == (count,) != (depth,):
                    return np.broadcast_to(take(name).reshape(len(rows), -1), (len(rows), depth))
                if shape in ((), (1,), (depth,)):
                    return np.broadcast_to(arrays[name].whole(), (len(rows), depth))
            return None

        names, scales = stated(BAND_NAMES, "SUO"), stated(SCALE_NAMES, "f")
        if all(self.images.values()):
            names = None  # Each array is named for its band, whatever order a list has them in.
        if scales is None and (sizes := self._attribute(arrays, SCALE_NAMES, depth)):
            scales = np.broadcast_to(sizes, (len(rows), depth))
        layout = self._layout(arrays, pixels)
        for start in range(0, len(rows), batch_rows):
            some = slice(start, start + batch_rows)
            facts = (None if each is None else each[some] for each in (names, scales))
            for members, cutouts in describe_pixels(pixels[some], layout, bands, *facts):
                yield start + members, cutouts

    def _layout(self, arrays: dict[str, Array], pixels: Pixels) -> Layout:
        bands = tuple(filter(None, self.images.values()))
        headers = [image for name in self.images if (image := arrays[name].image)]
        zero_points = [image.zero_point for image in headers if image.zero_point is not None]
        depth, first = pixels.shape[1], arrays[next(iter(self.images))]
        if len(zero_points) != len(self.images):
            zero_points = self._attribute(arrays, ZERO_POINT_NAMES, depth)
        return Layout(
            (depth, *pixels.shape[2:]),
            pixels.dtype.name,
            bands if len(bands) == depth else stated_bands(first.attributes(), depth),
            headers[0].pixel_scale if headers else None,
            tuple(np.resize(zero_points, depth).tolist()) if zero_points else None,
        )

    def _attribute(
        self, arrays: dict[str, Array], names: tuple[str, ...], depth: int
    ) -> list[float]:
        """A number for each band, or none."""
        each = depth // len(self.images)
        found = [
            n for key in self.images for n in stated_numbers(arrays[key].attributes(), names, each)
        ]
        return found if len(found) == depth else []

    def _by_object(self, arrays: dict[str, Array]) -> dict[str, Array]:
        """The arrays, with a first axis that counts objects."""
        if self.holds == Holds.OBJECTS:
            return arrays
        return {name: array.as_one_row() for name, array in arrays.items()}


@contextmanager
def _open_sources(sources: Mapping[str, File]) -> Iterator[dict[str, Array]]:
    with reading(next(iter(sources.values()))), ExitStack() as closing:
        yield _open_all(sources, closing)


def _open_all(sources: Mapping[str, File], closing: ExitStack) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for key, file in sources.items():
        with reading(file):
            opened = closing.enter_context(open_arrays(file))
            opened = stack_placed(opened, file.path) or stack_keyed(opened)
        if key:
            main = next(iter(image_arrays(opened)), "")
            opened = {key if n == main else f"{key}/{n}": array for n, array in opened.items()}
        arrays = opened | arrays
    return arrays


def _as_images(values: Pixels) -> Pixels:
    """(n, band, y, x), in this machine's byte order."""
    if values.ndim == 3:
        values = values[:, None]
    elif has_bands_last(values.shape):
        values = np.moveaxis(values, 3, 1)
    return np.ascontiguousarray(values, values.dtype.name)
