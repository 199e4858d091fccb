"""The `image` column: cutouts to Arrow and back, without copying pixels where that is possible."""

import math
import struct
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh64_intdigest

from lensspark.errors import Status, Unusable
from lensspark.imaging.cutouts import Cutouts, Layout

LAYOUT = pa.struct(
    [
        ("bands", pa.list_(pa.string())),
        ("shape", pa.list_(pa.int32())),
        ("dtype", pa.string()),
        ("pixel_scale", pa.float64()),
        ("zero_point", pa.list_(pa.float64())),
    ]
)
IMAGE = pa.struct([*LAYOUT, pa.field("data", pa.binary())])

Rows: TypeAlias = NDArray[np.intp]

_SPARK_HASH_SEED = 42


def pack(cutouts: Cutouts) -> pa.StructArray:
    """One `image` value for each cutout."""
    layout, count = cutouts.layout, len(cutouts.pixels)
    pixels = np.ascontiguousarray(cutouts.pixels, dtype=layout.dtype)
    offsets = np.arange(count + 1, dtype=np.int32) * layout.nbytes
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(pixels)]
    data = pa.Array.from_buffers(pa.binary(), count, buffers)
    return pa.StructArray.from_arrays([*_repeat_layout(layout, count), data], fields=list(IMAGE))


def unpack(images: pa.StructArray) -> Iterator[tuple[Rows, Cutouts | Unusable]]:
    """The rows of `images` that hold pixels, grouped by layout. Null images are in no group."""
    fields = dict(zip(images.type.names, images.flatten(), strict=True))
    data = fields["data"]
    offset_type = np.int64 if pa.types.is_large_binary(data.type) else np.int32
    offsets: NDArray[Any] = np.frombuffer(data.buffers()[1] or bytes(8), offset_type)[data.offset :]
    described = pa.StructArray.from_arrays([fields[name] for name in LAYOUT.names], LAYOUT.names)
    present = np.arange(len(data))
    if data.null_count:
        present = present[data.is_valid().to_numpy(zero_copy_only=False)]
        described = described.take(present)
    for layout, members in _group_by_layout(described):
        rows = present[members]
        if isinstance(layout, Unusable):
            yield rows, layout
            continue
        is_whole = offsets[rows + 1] - offsets[rows] == layout.nbytes
        if not is_whole.all():
            fault = f"the image's bytes are not {layout.dtype} pixels of shape {layout.shape}"
            yield rows[~is_whole], Unusable(Status.UNREADABLE, fault)
        if is_whole.any():
            rows = rows[is_whole]
            yield rows, Cutouts(_gather(data.buffers()[2], offsets[rows], layout), layout)


def digests(cutouts: Cutouts) -> NDArray[np.int64]:
    """For each cutout, the value of Spark SQL's `xxhash64(image)`."""
    seed = _hash_layout(cutouts.layout)
    pixels = np.ascontiguousarray(cutouts.pixels, dtype=cutouts.layout.dtype)
    return np.array([xxh64_intdigest(one.data, seed) for one in pixels], np.uint64).view(np.int64)


def distinct_layouts(described: pa.StructArray) -> list[Layout]:
    """The valid layouts in a column of type `LAYOUT`, in order of first appearance."""
    groups = _group_by_layout(described.drop_null())
    return [layout for layout, _ in groups if isinstance(layout, Layout)]


def _group_by_layout(described: pa.StructArray) -> Iterator[tuple[Layout | Unusable, Rows]]:
    count = len(described)
    if count and described.slice(1).equals(described.slice(0, count - 1)):
        yield _parse_layout(described[0].as_py()), np.arange(count)
        return
    groups = defaultdict(list)
    for row, values in enumerate(described.to_pylist()):
        groups[_parse_layout(values)].append(row)
    for layout, rows in groups.items():
        yield layout, np.array(rows)


def _parse_layout(values: dict[str, Any]) -> Layout | Unusable:
    shape, bands, zero_point = (values[name] for name in ("shape", "bands", "zero_point"))
    return _check_layout(
        Layout(
            tuple(shape or ()),
            values["dtype"],
            bands and tuple(bands),
            values["pixel_scale"],
            zero_point and tuple(zero_point),
        )
    )


@lru_cache(maxsize=1024)
def _check_layout(layout: Layout) -> Layout | Unusable:
    shape = layout.shape
    if len(shape) != 3 or not all(length and length > 0 for length in shape):
        return Unusable(Status.WRONG_SHAPE, f"the image's shape {shape} is not (band, y, x)")
    if layout.dtype not in np.sctypeDict or np.dtype(layout.dtype).kind not in "fiu":
        return Unusable(Status.UNREADABLE, f"the image's dtype {layout.dtype!r} is not a number")
    per_band: list[tuple[Any, ...]] = [each for each in (layout.bands, layout.zero_point) if each]
    if any(len(each) != shape[0] or None in each for each in per_band):
        return Unusable(Status.UNREADABLE, "the image lacks a name or zero point for each band")
    return layout


def _gather(buffer: pa.Buffer, starts: NDArray[Any], layout: Layout) -> NDArray[Any]:
    def view(start: int, count: int) -> NDArray[Any]:
        flat = np.frombuffer(buffer, layout.dtype, count * math.prod(layout.shape), start)
        return np.require(flat, requirements="A").reshape(count, *layout.shape)

    if starts[-1] - starts[0] == (len(starts) - 1) * layout.nbytes:
        return view(starts[0], len(starts))
    return np.concatenate([view(start, 1) for start in starts])


@lru_cache(maxsize=16)
def _repeat_layout(layout: Layout, count: int) -> list[pa.Array]:
    values = {name: getattr(layout, name) for name in LAYOUT.names}
    return list(pa.array([values], LAYOUT).take(np.zeros(count, np.int32)).flatten())


@lru_cache(maxsize=1024)
def _hash_layout(layout: Layout) -> int:
    # Spark hashes a struct's leaves in order, each seeded by the last, and skips nulls.
    numbers = [layout.pixel_scale, *(layout.zero_point or ())]
    leaves = [
        *(band.encode() for band in layout.bands or ()),
        *(struct.pack("<i", length) for length in layout.shape),
        layout.dtype.encode(),
        *(struct.pack("<d", number + 0.0) for number in numbers if number is not None),
    ]
    seed = _SPARK_HASH_SEED
    for leaf in leaves:
        seed = xxh64_intdigest(leaf, seed)
    return seed
