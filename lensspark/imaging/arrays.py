"""Cutouts from other people's tables, whose pixels are lists of numbers or encoded bytes."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensspark.errors import InputError, Status, Unusable
from lensspark.imaging.arrow import IMAGE, Rows, unpack
from lensspark.imaging.cutouts import Cutouts, Layout, Pixels
from lensspark.imaging.described import describe_pixels, with_mask
from lensspark.settings import suggest

_USUAL_NAMES = ("image", "pixels", "img", "cutout", "stamp", "flux", "data")
_FLUX_FIELDS = ("flux", "array")  # Multimodal Universe has used both.


def find_image_column(schema: pa.Schema, origin: str, given: str | None = None) -> str:
    """The column of `schema` that holds pixels: `given`, one of a usual name, or the only one."""
    candidates = [field.name for field in schema if holds_pixels(field.type)]
    if not candidates:
        raise InputError(
            f"{origin} has no column of pixel arrays; it has {', '.join(schema.names)}"
        )
    if given is not None:
        if given not in candidates:
            raise InputError(f"{origin} has no pixels in {given!r}; {suggest(given, candidates)}")
        return given
    usual = [name for wanted in _USUAL_NAMES for name in candidates if name.lower() == wanted]
    # Bytes may as well be text from a FITS table, so they are the last guess.
    candidates = [n for n in candidates if not _is_bytes(schema.field(n).type)] or candidates
    if not usual and len(candidates) > 1:
        raise InputError(
            f"{origin} has arrays in {', '.join(candidates)}; name one with --image-col"
        )
    return str((usual or candidates)[0])


def read_column(
    column: pa.Array, bands: tuple[str, ...] | None = None
) -> Iterator[tuple[Rows, Cutouts | Unusable]]:
    """The non-null rows of a column of pixels, grouped by layout.

    Values are `image` structs, or lists nested as (y, x) or (band, y, x), or flat lists that hold
    one square image for each of `bands`; or bytes that `decode` reads. Null numbers become NaN.
    Or they are the structs of Hugging Face or of Multimodal Universe.
    """
    if pa.types.is_struct(column.type) and not is_published_struct(column.type):
        yield from unpack(column)
        return
    rows = np.flatnonzero(column.is_valid().to_numpy(zero_copy_only=False))
    values = column.take(rows) if column.null_count else column
    if "bytes" in _field_names(values.type):
        values = pc.struct_field(values, "bytes")
    if len(rows):
        read = _read_bytes if _is_bytes(values.type) else _read_lists
        yield from read(values, rows, bands)


def is_published_struct(kind: pa.DataType) -> bool:
    """Whether it is Hugging Face's bytes and path, or Multimodal Universe's bands and fluxes."""
    names = set(_field_names(kind))
    is_picture = pa.types.is_struct(kind) and {"bytes", "path"} <= names
    return is_picture or ("band" in names and not names.isdisjoint(_FLUX_FIELDS))


def holds_pixels(kind: pa.DataType) -> bool:
    if is_published_struct(kind):
        return True
    if pa.types.is_struct(kind):
        return set(IMAGE.names) <= set(kind.names)
    if not _is_list(kind):
        return _is_bytes(kind)
    while _is_list(kind):
        kind = kind.value_type
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _field_names(kind: pa.DataType) -> list[str]:
    """Of a struct, or of the structs in a list."""
    struct = kind.value_type if _is_list(kind) else kind
    return list(struct.names) if pa.types.is_struct(struct) else []


def _is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary())


def _read_bytes(
    values: pa.Array, rows: Rows, bands: tuple[str, ...] | None
) -> Iterator[tuple[Rows, Cutouts | Unusable]]:
    from lensspark.imaging.encoded import decode  # Scoring needs none of the file readers.

    alike: dict[tuple[object, ...], dict[int, Pixels]] = {}
    for place, value in enumerate(values):
        try:
            if not value.is_valid:
                raise Unusable(Status.NO_IMAGE, "the row holds only a path; ingest those files")
            image = _as_images(decode(value.as_py())[None], len(bands or " "))
            alike.setdefault((image.shape, image.dtype), {})[place] = image
        except Unusable as fault:
            yield rows[[place]], fault
    for images in alike.values():
        yield rows[list(images)], _as_cutouts(np.concatenate(list(images.values())), bands)


def _read_lists(
    lists: pa.Array, rows: Rows, bands: tuple[str, ...] | None
) -> Iterator[tuple[Rows, Cutouts | Unusable]]:
    try:
        if _field_names(lists.type):
            found = list(_read_fluxes(lists, bands))
        else:
            pixels = _as_images(_stack(lists), len(bands or " "))
            found = [(np.arange(len(rows)), _as_cutouts(pixels, bands))]
    except Unusable as fault:
        if len(rows) == 1:
            yield rows, fault
            return
        # Halving isolates the odd rows and keeps the others in large batches.
        half = len(rows) // 2
        yield from _read_lists(lists[:half], rows[:half], bands)
        yield from _read_lists(lists[half:], rows[half:], bands)
    else:
        yield from ((rows[members], cutouts) for members, cutouts in found)


def _read_fluxes(
    images: pa.Array, bands: tuple[str, ...] | None
) -> Iterator[tuple[Rows, Cutouts | Unusable]]:
    """From a struct of lists by band, or a list of a struct for each band."""
    names = _field_names(images.type)

    def field(name: str) -> Pixels:
        if pa.types.is_struct(images.type):
            return _stack(pc.struct_field(images, name))
        values = _stack(pc.struct_field(images.flatten(), name))
        return values.reshape(len(images), _common_length(images), *values.shape[1:])

    named = field("band").reshape(len(images), -1)
    pixels = _as_images(field(next(name for name in _FLUX_FIELDS if name in names)), named.shape[1])
    if named.shape[1] != pixels.shape[1]:
        raise Unusable(Status.WRONG_SHAPE, "the image does not have one plane for each band")
    if "mask" in names:
        with suppress(Unusable):  # It may be null.
            pixels = with_mask(pixels, _as_images(field("mask"), named.shape[1]))
    scales = field("scale").reshape(len(images), -1) if "scale" in names else None
    layout = Layout(pixels.shape[1:], pixels.dtype.name)
    return describe_pixels(pixels, layout, bands, named, scales)


def _as_cutouts(pixels: Pixels, bands: tuple[str, ...] | None) -> Cutouts:
    names = bands if bands and len(bands) == pixels.shape[1] else None
    return Cutouts(pixels, Layout(pixels.shape[1:], pixels.dtype.name, names))


def _stack(values: pa.Array) -> Pixels:
    shape = [len(values)]
    while _is_list(values.type):
        shape.append(_common_length(values))
        values = values.flatten()
    pixels: Pixels = values.to_numpy(zero_copy_only=False).reshape(shape)
    return pixels


def _common_length(lists: pa.Array) -> int:
    lengths = pc.unique(pc.list_value_length(lists)).to_pylist()
    if len(lengths) != 1 or not lengths[0]:
        raise Unusable(Status.WRONG_SHAPE, "the pixel array is empty or ragged")
    return int(lengths[0])


def _as_images(pixels: Pixels, bands: int) -> Pixels:
    count, *shape = pixels.shape
    if len(shape) == 1:
        side = math.isqrt(shape[0] // bands)
        if bands * side * side != shape[0]:
            raise Unusable(
                Status.WRONG_SHAPE,
                f"{shape[0]} pixels are not {bands} square band(s); name the bands with --bands",
            )
        return pixels.reshape(count, bands, side, side)
    if len(shape) == 2:
        return pixels[:, None]
    if len(shape) == 3:
        bands_last = shape[2] < shape[0] == shape[1]
        return np.moveaxis(pixels, 3, 1) if bands_last else pixels
    raise Unusable(Status.WRONG_SHAPE, f"an array of shape {tuple(shape)} is not an image")
