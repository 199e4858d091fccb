"""Reading a large FITS image a strip of rows at a time, from the first row to the last."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from astropy.io import fits

from lensspark.files import File
from lensspark.files.streams import RANGES_IN_FLIGHT
from lensspark.imaging.cutouts import Pixels
from lensspark.imaging.fits import FitsImage
from lensspark.imaging.hdus import open_fits_bytes, read_hdus
from lensspark.imaging.missing.dither import read_rows
from lensspark.imaging.photometry import Softening
from lensspark.imaging.reading import reading
from lensspark.overlap import map_ahead

_SCALING_DEFAULTS = {"BSCALE": 1, "BZERO": 0, "BLANK": None}


@dataclass(frozen=True, slots=True)
class StoredPlane:
    """Where one band's pixels are in a file.

    Attributes:
        hdu: The HDU's number, from 0.
        index: The plane's number in that HDU.
        offset: Bytes before the plane in the unzipped file. None if it is tile-compressed.
        scaling: The BSCALE, BZERO and BLANK cards that change its values, as header text.
        softening: What then turns them into linear flux.
        width: The pixels in one of its rows.
        corner: The (y, x) in it of its tile's first pixel.
    """

    file: File
    hdu: int
    index: int
    bitpix: int
    offset: int | None
    scaling: str
    softening: Softening | None
    width: int
    corner: tuple[int, int] = (0, 0)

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
            file,
            image.number,
            index,
            header["BITPIX"],
            None if is_compressed else offset,
            scaling,
            image.softening,
            width,
        )

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the stored values, before any scaling."""
        name: str = fits.BITPIX2DTYPE[self.bitpix]
        return np.dtype(name).newbyteorder(">")


class RowReader(ExitStack):
    """Reads the planes of one tile, and on exit closes their files and stops fetching."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self._width = width
        self._compressed: dict[File, fits.HDUList] = {}

    def step(self, plane: StoredPlane) -> int:
        """Strips that start and end at multiples of this decompress no pixel twice."""
        with reading(plane.file):
            return int(self._compressed_hdu(plane).tile_shape[-2]) if plane.offset is None else 1

    def read(self, plane: StoredPlane, strips: Sequence[range]) -> Iterator[Pixels]:
        """The linear flux in each of `strips`, which must be in order, shaped (y, x).

        Raises:
            Unusable: If the file cannot be read.
        """
        top, left = plane.corner
        stored = [range(rows.start + top, rows.stop + top) for rows in strips]
        pixels = self.enter_context(closing(self._read(plane, stored)))
        for _ in strips:
            with reading(plane.file):
                strip = next(pixels)[:, left : left + self._width]
            yield plane.softening.to_flux(strip) if plane.softening else strip

    def _read(self, plane: StoredPlane, strips: Sequence[range]) -> Generator[Pixels, None, None]:
        if plane.offset is None:
            hdu = self._compressed_hdu(plane)
            index = tuple(map(int, np.unravel_index(plane.index, hdu.shape[:-2])))
            yield from (read_rows(hdu, index, rows) for rows in strips)
            return
        row_bytes = plane.width * plane.dtype.itemsize
        spans = [(plane.offset + rows.start * row_bytes, len(rows) * row_bytes) for rows in strips]
        for rows, stored in zip(strips, _read_spans(plane.file, spans), strict=True):
            if len(stored) < len(rows) * row_bytes:
                raise EOFError(f"it is truncated before row {rows.stop}")
            values = _scale(stored, plane) if plane.scaling else np.frombuffer(stored, plane.dtype)
            yield values.reshape(len(rows), plane.width)

    def _compressed_hdu(self, plane: StoredPlane) -> fits.CompImageHDU:
        if plane.file not in self._compressed:
            stream = self.enter_context(open_fits_bytes(plane.file))
            self._compressed[plane.file] = read_hdus(stream)
        return self._compressed[plane.file][plane.hdu]


def strips_ahead(file: File) -> int:
    """How many strips of a plane are fetched while one is in use. A disk's are only mapped."""
    return 0 if file.is_local else RANGES_IN_FLIGHT


def _read_spans(file: File, spans: Sequence[tuple[int, int]]) -> Iterator[bytes]:
    """The bytes of each (start, length) in the unzipped file."""
    if file.is_sequential:
        # Unzipping seeks backwards by starting again, so each plane has a stream of its own.
        with open_fits_bytes(file) as stream:
            for start, length in spans:
                stream.seek(start)
                yield stream.read(length)
    else:
        yield from map_ahead(partial(_read_span, file), spans, strips_ahead(file))


def _read_span(file: File, span: tuple[int, int]) -> pa.Buffer:
    start, length = span
    # Opened for each strip, since every mapped page that was touched counts as memory used.
    with file.open_ranges() as stream:
        stream.seek(start)
        return stream.read_buffer(length)


def _scale(stored: bytes, plane: StoredPlane) -> Pixels:
    """Physical values, by handing astropy the bytes as an HDU of their own."""
    count = len(stored) // plane.dtype.itemsize
    header = fits.Header({"XTENSION": "IMAGE", "BITPIX": plane.bitpix, "NAXIS": 1, "NAXIS1": count})
    header.extend(fits.Header.fromstring(plane.scaling), strip=False)
    block = b"".join([header.tostring().encode(), stored])
    values: Pixels = fits.ImageHDU.fromstring(block, uint=True).data
    return values
