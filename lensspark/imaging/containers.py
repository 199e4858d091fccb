"""Files as named arrays that are read by slices: HDF5, .npz, .npy and FITS."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import IO, Any, Self

import numpy as np

from lensspark.errors import InputError
from lensspark.files import File
from lensspark.files.archives import refuse_bomb
from lensspark.imaging.attributes import Attributes, stated_words
from lensspark.imaging.cutouts import Pixels
from lensspark.imaging.fits import FitsImage
from lensspark.imaging.hdus import open_fits_bytes, whole_hdus
from lensspark.imaging.kinds import HDF5_SUFFIXES
from lensspark.imaging.pictures import read_npy_header

_READ_AHEAD = 2**16  # Headers are small and scattered, and slices are asked for whole.
_PASS_BYTES = 16 << 20
_UNIT_NAMES = ("unit", "units")


@dataclass(frozen=True)
class Array:
    """An array that is yet to be read.

    Attributes:
        read: From a start and a stop to those rows. For a scalar, they mean nothing.
        chunk_rows: Reads that start at multiples of this unpack nothing twice.
        unit: As the file spells it.
        image: For a FITS image, what its header states.
        attributes: Reads those of an HDF5 dataset, and of its groups and its file.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[int, int], Pixels]
    chunk_rows: int = 1
    unit: str = ""
    image: FitsImage | None = None
    attributes: Callable[[], Attributes] = list

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def whole(self) -> Pixels:
        return self.read(0, self.shape[0] if self.shape else 1)

    def as_one_row(self) -> Self:
        """The same values, under a new first axis."""
        return replace(
            self, shape=(1, *self.shape), read=lambda *_: self.whole()[None], chunk_rows=1
        )


@contextmanager
def open_arrays(file: File) -> Iterator[dict[str, Array]]:
    """The arrays in a file, by name; that of a .npy is "". A table gives one for each column."""
    name = file.name.lower()
    with ExitStack() as closing:
        if name.endswith(HDF5_SUFFIXES):
            arrays = _hdf5_arrays(file, closing)
        elif name.endswith((".npz", ".npy")):
            members = file.members() if name.endswith(".npz") else {".npy": file}
            opened = {
                key.removesuffix(".npy"): _npy_array(member, closing)
                for key, member in members.items()
                if key.endswith(".npy")
            }
            arrays = {key: array for key, array in opened.items() if array}
        else:
            arrays = _fits_arrays(file, closing)
        yield dict(column for key, array in arrays.items() for column in _columns(key, array))


def _columns(name: str, array: Array) -> Iterator[tuple[str, Array]]:
    if not array.dtype.names:
        yield name, array
    for field in array.dtype.names or ():
        kind = array.dtype[field]
        read = partial(_read_field, array, field)
        column = Array(array.shape + kind.shape, kind.base, read, attributes=array.attributes)
        yield f"{name}/{field}".lstrip("/"), column


def _read_field(records: Array, field: str, start: int, stop: int) -> Pixels:
    return np.asarray(records.read(start, stop)[field])


def _hdf5_arrays(file: File, closing: ExitStack) -> dict[str, Array]:
    import h5py

    def read(dataset: Any, start: int, stop: int) -> Pixels:
        return np.asarray(dataset[start:stop] if dataset.shape else dataset[()])

    @cache
    def attributes(name: str) -> Attributes:
        own = {}
        for key in (stored := root[name or "/"].attrs):
            with suppress(OSError, TypeError):  # a type that NumPy lacks
                own[key.lower()] = stored[key]
        return [own, *(attributes(name.rpartition("/")[0]) if name else ())]

    def unit(name: str) -> str:
        """A group's own `unit` is more likely that of its pixels, so there it must be `ra_unit`."""
        named = [f"{name.rpartition('/')[2].lower()}_{word}" for word in _UNIT_NAMES]
        stated = attributes(name)
        return " ".join(stated_words(stated[:1], _UNIT_NAMES) or stated_words(stated, named))

    def visit(name: str, node: Any) -> None:
        if not isinstance(node, h5py.Dataset) or node.shape is None:
            return
        if node.dtype.kind == "O" and not h5py.check_string_dtype(node.dtype):
            return  # ragged rows, or references
        if node.is_virtual or node.external:
            raise InputError(f"{file.path} keeps {name} in other files; name those instead")
        if not all(map(h5py.h5z.filter_avail, node.filter_ids)):
            raise InputError(
                f"{file.path} packs {name} with a plug-in that HDF5 does not have here; save it "
                "with gzip, lzf or no compression"
            )
        if node.ndim > 2:
            refuse_bomb(file.path, file.size, node.nbytes, ratio=800)  # It may be a mask.
        chunk_rows = node.chunks[0] if node.chunks and node.filter_ids else 1
        arrays[name] = Array(
            node.shape,
            node.dtype,
            partial(read, node),
            chunk_rows,
            unit(name) if node.ndim < 3 else "",
            attributes=partial(attributes, name),
        )

    arrays: dict[str, Array] = {}
    stream = closing.enter_context(file.open(_READ_AHEAD))
    root = closing.enter_context(h5py.File(stream, "r"))
    root.visititems(visit)
    return arrays


def _npy_array(file: File, closing: ExitStack) -> Array | None:
    """None for an array of Python objects, which only unpickling would read."""
    stream = closing.enter_context(file.open(_READ_AHEAD))
    shape, is_fortran, dtype = read_npy_header(stream)
    if dtype.hasobject:
        return None
    offset, count = stream.tell(), shape[0] if shape else 1
    if file.size < (end := offset + math.prod(shape) * dtype.itemsize):
        raise EOFError(f"it is truncated, at {file.size:,} of {end:,} bytes")
    row = math.prod(shape[1:])

    def read(start: int, stop: int) -> Pixels:
        values = _values(stream, offset, dtype, start * row, stop * row)
        return values.reshape((stop - start, *shape[1:]) if shape else ())

    def read_across(start: int, stop: int) -> Pixels:
        step = max(1, _PASS_BYTES // (count * dtype.itemsize))
        values = np.empty((row, stop - start), dtype)
        for at in range(0, row, step):
            runs = _values(stream, offset, dtype, at * count, min(at + step, row) * count)
            values[at : at + step] = runs.reshape(-1, count)[:, start:stop]
        return values.reshape(*shape[:0:-1], stop - start).T

    # In Fortran's order, any one row has values all through the file.
    return Array(shape, dtype, read_across, count) if is_fortran else Array(shape, dtype, read)


def _values(stream: IO[bytes], offset: int, dtype: np.dtype[Any], start: int, stop: int) -> Pixels:
    stream.seek(offset + start * dtype.itemsize)
    return np.frombuffer(stream.read((stop - start) * dtype.itemsize), dtype, stop - start)


def _fits_arrays(file: File, closing: ExitStack) -> dict[str, Array]:
    def section(hdu: Any, start: int, stop: int) -> Pixels:
        return np.asarray(hdu.section[start:stop])

    def cells(table: Callable[[], Any], name: str, start: int, stop: int) -> Pixels:
        return np.asarray(table()[start:stop][name])

    hdus = list(whole_hdus(file, closing.enter_context(open_fits_bytes(file, _READ_AHEAD))))
    arrays = {}
    for number, hdu in enumerate(hdus):
        if hdu.is_image and hdu.shape:
            name = hdu.name if hdu.name and hdu.name not in arrays else f"HDU{number}"
            image = FitsImage(hdu, number, hdus[0].header) if len(hdu.shape) > 1 else None
            arrays[name] = Array(hdu.shape, hdu.section.dtype, partial(section, hdu), image=image)
        elif not hdu.is_image and hasattr(hdu, "columns"):
            table = cache(partial(getattr, hdu, "data"))
            for column in hdu.columns:
                kind, read = hdu.columns.dtype[column.name], partial(cells, table, column.name)
                if kind.ndim < 2 and not {"P", "Q"} & set(column.format):
                    shape = (hdu.header["NAXIS2"], *kind.shape)
                    arrays[column.name] = Array(shape, kind.base, read, unit=column.unit or "")
    return arrays
