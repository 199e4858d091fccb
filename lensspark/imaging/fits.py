"""The science images in a FITS file, and what their headers state."""

import math
import re
from collections.abc import Iterator
from functools import cached_property
from typing import IO, Any, cast

from astropy import units
from astropy.io import fits

from lensspark.files import File
from lensspark.imaging.bands import COMMON_BANDS, band_key, is_auxiliary
from lensspark.imaging.cutouts import Pixels
from lensspark.imaging.hdus import BLOCK_BYTES, end_of, whole_hdus

_MAX_COMPRESSION_TILE_PIXELS = 2**30
_DESCRIPTOR_BYTES = 8
_SCIENCE_SUFFIX = re.compile(r"[-_](FLUX|BGSUB|SCI|IMAGE)$", re.IGNORECASE)
_BAND_KEYWORDS = ("BAND", "FILTER", "FILTNAME", "FILT_ID")
_ZERO_POINT_KEYWORDS = ("MAGZERO", "MAGZP", "MAGZPT", "PHOTZP", "ZEROPT", "ZEROPNT", "ZP")
_ZERO_POINT_OF_UNIT = {
    "jy": 8.9,
    "ujy": 23.9,
    "njy": 31.4,
    "nanomaggy": 22.5,
    "nanomaggies": 22.5,
    "nmgy": 22.5,
}
_SKY_AXIS = re.compile(r"RA--|DEC-|.LON|.LAT")


class FitsImage:
    """One image HDU. Band and zero point may come from the file's primary header."""

    def __init__(self, hdu: Any, number: int, primary: fits.Header) -> None:
        self.hdu = hdu
        self.number = number
        self.primary = primary
        self.extension: str = _SCIENCE_SUFFIX.sub("", hdu.name)
        *stack, height, width = hdu.shape
        self.shape: tuple[int, int, int] = (math.prod(stack), height, width)
        self.itemsize: int = abs(hdu.header["BITPIX"]) // 8

    @cached_property
    def pixels(self) -> Pixels:
        """Shaped (plane, y, x)."""
        return cast(Pixels, self.hdu.data.reshape(self.shape))

    @cached_property
    def bands(self) -> tuple[str, ...] | None:
        if self.shape[0] > 1:  # The Legacy Surveys name a cube's planes BAND0, BAND1, ...
            names = [self.hdu.header.get(f"BAND{plane}") for plane in range(self.shape[0])]
            return tuple(map(str, names)) if all(names) else None
        if self.extension != self.hdu.name or band_key(self.extension) in COMMON_BANDS:
            return (self.extension,)
        stated = (value for value in self._values(_BAND_KEYWORDS) if isinstance(value, str))
        return next(((value.strip(),) for value in stated if value.strip()), None)

    @cached_property
    def zero_point(self) -> float | None:
        """The AB magnitude of unit flux."""
        # The unit comes first: tools that convert pixels to Jy leave the old keyword behind.
        unit = str(next(self._values(("BUNIT",)), "")).lower().partition("/pix")[0]
        if unit in _ZERO_POINT_OF_UNIT:
            return _ZERO_POINT_OF_UNIT[unit]
        stated = self._values(_ZERO_POINT_KEYWORDS)
        return next((float(value) for value in stated if type(value) in (int, float)), None)

    @cached_property
    def pixel_scale(self) -> float | None:
        """Arcseconds per pixel, to six figures. A WCS object would cost more than the stamp."""
        header = self.hdu.header
        if not _SKY_AXIS.match(str(header.get("CTYPE1"))):
            return None
        if "PC1_1" not in header and ("CD1_1" in header or "CD1_2" in header):
            area = _determinant(header, "CD", diagonal=0.0)
        elif "CDELT1" in header or "PC1_1" in header:
            area = _determinant(header, "PC", diagonal=1.0)
            area *= header.get("CDELT1", 1.0) * header.get("CDELT2", 1.0)
        else:
            return None
        unit = str(header.get("CUNIT1") or "deg").lower()
        arcseconds = 3600 if unit.startswith("deg") else units.Unit(unit).to("arcsec")
        return float(f"{math.sqrt(abs(area)) * arcseconds:.6g}") or None

    def _values(self, keywords: tuple[str, ...]) -> Iterator[Any]:
        headers = (self.hdu.header, self.primary) if self.number else (self.primary,)
        return (header[key] for header in headers for key in keywords if key in header)


def science_images(file: File, stream: IO[bytes]) -> Iterator[FitsImage]:
    """The images that are not PSFs, noise maps or masks. Raises EOFError for a truncated file."""
    end = 0
    for number, hdu in enumerate(whole_hdus(file, stream)):
        if number == 0:
            primary = hdu.header
        end = end_of(hdu)
        is_image = hdu.is_image and len(hdu.shape) >= 2 and all(hdu.shape)
        if is_image and not is_auxiliary(hdu.name):
            if isinstance(hdu, fits.CompImageHDU):
                _check_compressed_shape(hdu)
            yield FitsImage(hdu, number, primary)
    if not file.is_gzipped and file.size > end and file.size % BLOCK_BYTES:
        raise EOFError("it is truncated within a header")


def _check_compressed_shape(hdu: fits.CompImageHDU) -> None:
    """However well the pixels compress, each compression tile takes a row of the HDU's table."""
    sides = [(int(side), int(step)) for side, step in zip(hdu.shape, hdu.tile_shape, strict=True)]
    count = math.prod(-(-side // step) for side, step in sides)
    if (
        count * _DESCRIPTOR_BYTES > hdu.fileinfo()["datSpan"]
        or math.prod(map(min, sides)) > _MAX_COMPRESSION_TILE_PIXELS
    ):
        raise ValueError(f"its header claims {hdu.shape} pixels, more than its data can hold")


def _determinant(header: fits.Header, matrix: str, diagonal: float) -> float:
    a, d = (header.get(f"{matrix}{cell}", diagonal) for cell in ("1_1", "2_2"))
    b, c = (header.get(f"{matrix}{cell}", 0.0) for cell in ("1_2", "2_1"))
    return float(a * d - b * c)
