"""Reading a large FITS image a strip of rows at a time, from the first row to the last."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, Protocol, Self

import numpy as np
from astropy.io import fits

from lensspark.files import File
from lensspark.imaging.cutouts import Pixels
from lensspark.imaging.fits import STREAMING_BYTES, FitsImage, is_gzipped, open_unzipped, read_hdus

_SCALING_DEFAULTS = {"BSCALE": 1, "BZERO": 0, "BLANK": None}


@dataclass(frozen=True, slots=True)
class StoredPlane:
    """Where one band's pixels are in a file.

    Attributes:
        hdu: The HDU's number, from 0.
        index: The plane's number in that HDU.
        offset: Bytes before the plane in the unzipped file. None if it is tile-compressed.
        scaling: The BSCALE, BZERO and BLANK cards that change its values, as header text.
    """

    file: File
    hdu: int
    index: int
    bitpix: int
    offset: int | None
    scaling: str

    @classmethod
    def locate(cls, file: File, image: FitsImage, index: int) -> Self:
        header = image.hdu.header
        _, height, width = image.shape
        offset = image.hdu.fileinfo()["datLoc"] + index * height * width * image.itemsize
        scaling = "".join(
            header.cards[keyword].image
            for keyword, default in _SCALING_DEFAULTS.items()
            if header.get(keyword, default) != default
        )
        is_compressed = isinstance(image.hdu, fits.CompImageHDU)
        return cls(
            file, image.number, index, header["BITPIX"], None if is_compressed else offset, scaling
        )

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the stored values, before any scaling."""
        name: str = fits.BITPIX2DTYPE[self.bitpix]
        return np.dtype(name).newbyteorder(">")


class Rows(Protocol):
    def between(self, top: int, bottom: int) -> Pixels:
        """Whole rows `top` to `bottom - 1`, shaped (y, x). Neither may fall from call to call."""


class RowReaders(ExitStack):
    """Opens the planes of one tile, each file once, and closes them on exit."""

    def __init__(self, shape: tuple[int, int], strip_rows: int) -> None:
        super().__init__()
        self._shape = shape
        self._strip_rows = strip_rows
        self._streams: dict[File | StoredPlane, IO[bytes]] = {}
        self._hdus: dict[IO[bytes], fits.HDUList] = {}

    def open(self, plane: StoredPlane) -> Rows:
        stream = self._stream(plane)
        if plane.offset is None:
            if stream not in self._hdus:
                stream.seek(0)
                self._hdus[stream] = read_hdus(stream)
            hdu = self._hdus[stream][plane.hdu]
            return _ForwardRows(partial(_decompress_rows, hdu, plane.index), hdu.tile_shape[-2])
        if plane.file.is_local and not plane.scaling and not is_gzipped(plane.file):
            return _MappedRows(stream, plane.offset, plane.dtype, self._shape, self._strip_rows)
        return _ForwardRows(partial(_read_rows, stream, plane.offset, plane, self._shape[1]))

    def _stream(self, plane: StoredPlane) -> IO[bytes]:
        # gzip seeks backwards by starting again, so its planes cannot take turns on one stream.
        key = plane if is_gzipped(plane.file) else plane.file
        if key not in self._streams:
            reads_in_pieces = plane.offset is None or is_gzipped(plane.file)
            read_ahead = STREAMING_BYTES if reads_in_pieces else 1
            self._streams[key] = self.enter_context(open_unzipped(plane.file, read_ahead))
        return self._streams[key]


class _MappedRows:
    """Maps one strip at a time, since every mapped page that was touched counts as memory used."""

    def __init__(
        self,
        stream: IO[bytes],
        offset: int,
        dtype: np.dtype[Any],
        shape: tuple[int, int],
        strip_rows: int,
    ) -> None:
        self._map = partial(np.memmap, stream, dtype, "r")
        self._offset = offset
        self._height, self._width = shape
        self._strip_rows = strip_rows
        self._top = 0
        self._strip: Pixels = np.empty((0, self._width), dtype)

    def between(self, top: int, bottom: int) -> Pixels:
        if bottom > self._top + len(self._strip):
            offset = self._offset + top * self._width * self._strip.itemsize
            shape = (min(self._strip_rows, self._height - top), self._width)
            # A plain array is several times cheaper to slice than a memmap.
            self._top, self._strip = top, np.asarray(self._map(offset, shape))
        return self._strip[top - self._top : bottom - self._top]


class _ForwardRows:
    """Reads no row twice, keeping those that strips share. Reads end at multiples of `step`."""

    def __init__(self, read: Callable[[int, int], Pixels], step: int = 1) -> None:
        self._read = read
        self._step = step
        self._top = 0
        self._strip: Pixels = np.empty((0, 0))

    def between(self, top: int, bottom: int) -> Pixels:
        end = self._top + len(self._strip)
        if bottom > end:
            shared = self._strip[top - self._top :]
            fresh = self._read(max(top, end), bottom + -bottom % self._step)
            self._top, self._strip = top, np.concatenate([shared, fresh]) if len(shared) else fresh
        return self._strip[top - self._top : bottom - self._top]


def _decompress_rows(hdu: fits.CompImageHDU, index: int, top: int, bottom: int) -> Pixels:
    plane = map(int, np.unravel_index(index, hdu.shape[:-2]))
    rows: Pixels = hdu.section[(*plane, slice(top, bottom))]
    return rows


def _read_rows(
    stream: IO[bytes], offset: int, plane: StoredPlane, width: int, top: int, bottom: int
) -> Pixels:
    row_bytes = width * plane.dtype.itemsize
    stream.seek(offset + top * row_bytes)
    stored = stream.read((bottom - top) * row_bytes)
    if len(stored) < (bottom - top) * row_bytes:
        raise EOFError(f"it is truncated before row {bottom}")
    values = _scale(stored, plane) if plane.scaling else np.frombuffer(stored, plane.dtype)
    return values.reshape(bottom - top, width)


def _scale(stored: bytes, plane: StoredPlane) -> Pixels:
    """Physical values, by handing astropy the bytes as an HDU of their own."""
    count = len(stored) // plane.dtype.itemsize
    header = fits.Header({"XTENSION": "IMAGE", "BITPIX": plane.bitpix, "NAXIS": 1, "NAXIS1": count})
    header.extend(fits.Header.fromstring(plane.scaling), strip=False)
    values: Pixels = fits.ImageHDU.fromstring(header.tostring().encode() + stored, uint=True).data
    return values
