"""The images in a FITS file, and what their headers state."""

import math
import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import IO, Any, cast

from astropy import units
from astropy.io import fits

from lensspark.files import File
from lensspark.imaging import photometry
from lensspark.imaging.bands import is_band, plain_band
from lensspark.imaging.cutouts import Pixels
from lensspark.imaging.hdus import BLOCK_BYTES, end_of, whole_hdus
from lensspark.imaging.sky_grid import pack_wcs, sky_grid

_MAX_COMPRESSION_TILE_PIXELS = 2**30
_DESCRIPTOR_BYTES = 8
_SCIENCE_AFFIX = re.compile(r"[-_](FLUX|BGSUB|SCI|IMAGE)$|^(SCI|IMAGE)[-_]", re.IGNORECASE)
_FPACK_NAME = "COMPRESSED_IMAGE"  # for an image that had none
# Those of HSC, the Legacy Surveys, NOIRLab, ESO and DES.
_ROLE_KEYWORDS = ("EXTTYPE", "IMTYPE", "PRODTYPE", "PRODCATG", "HDUCLAS2", "DES_EXT")
_BAND_KEYWORDS = (
    *("BAND", "FILTER", "FILTNAME", "FILT_ID", "FILTER1", "FILTER2", "FILTNAM1", "FPA.FILTER"),
    *("ESO INS FILT1 NAME", "LSST BUTLER DATAID BAND"),
)
_NO_FILTER = re.compile(r"CLEAR.*|", re.IGNORECASE)
_SKY_AXIS = re.compile(r"RA--|DEC-|.LON|.LAT")


class FitsImage:
    """One image HDU.

    Attributes:
        cards: Its own, then those of the file's primary header.
        extension: Its name, less a word such as `_FLUX` that only says that it is an image.
    """

    def __init__(self, hdu: Any, number: int, primary: fits.Header) -> None:
        self.hdu, self.number = hdu, number
        self._headers = (hdu.header, primary) if number else (primary,)
        self.cards = ChainMap(*self._headers)
        self._name: str = "" if hdu.name == _FPACK_NAME else hdu.name
        self.extension = _SCIENCE_AFFIX.sub("", self._name)
        *stack, height, width = hdu.shape
        self.shape: tuple[int, int, int] = (math.prod(stack), height, width)
        self.itemsize: int = abs(hdu.header["BITPIX"]) // 8

    @cached_property
    def role(self) -> str:
        """The words by which its name and header say what it is: `SCI`, or `MASK`."""
        own = [self.hdu.header.get(keyword) for keyword in _ROLE_KEYWORDS]
        stated = own if any(own) else [self.cards.get("PRODTYPE"), self.cards.get("PRODCATG")]
        return " ".join(dict.fromkeys(str(each).upper() for each in (self._name, *stated) if each))

    @cached_property
    def softening(self) -> photometry.Softening | None:
        return photometry.Softening.stated(self.cards)

    @cached_property
    def pixels(self) -> Pixels:
        """Linear in flux, and shaped (plane, y, x)."""
        stored = cast(Pixels, self.hdu.data.reshape(self.shape))
        return self.softening.to_flux(stored) if self.softening else stored

    @cached_property
    def bands(self) -> tuple[str, ...] | None:
        if self.shape[0] > 1:  # The Legacy Surveys name a cube's planes BAND0, BAND1, ...
            names = [self.hdu.header.get(f"BAND{plane}") for plane in range(self.shape[0])]
            return tuple(map(str, names)) if all(names) else None
        # `VIS_FLUX` names a band, and so does `G`; `IMAGE_G` and `CLEAN_IMAGE` defer to a header.
        has_suffix = self._name != self.extension and self._name.startswith(self.extension)
        if is_band(self._name) or (has_suffix and plain_band(self.extension)):
            return (self.extension,)
        band = self._filter or (self.extension if has_suffix or is_band(self.extension) else None)
        return (band,) if band else None

    @cached_property
    def zero_point(self) -> float | None:
        """The AB magnitude of unit flux."""
        band = self.bands[0] if self.bands else None
        return photometry.zero_point(self.cards, band, self.pixel_scale)

    @cached_property
    def wcs(self) -> bytes:
        """For `sky_grid`."""
        return pack_wcs(self.hdu.header, self.cards)

    @cached_property
    def pixel_scale(self) -> float | None:
        """Arcseconds per pixel, to six figures. A WCS object would cost more than the stamp."""
        header = self.hdu.header
        if not _SKY_AXIS.match(str(header.get("CTYPE1"))):
            return self._plate_scale() if "AMDX1" in header else None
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

    def _plate_scale(self) -> float | None:
        with suppress(ValueError):
            return float(f"{sky_grid(self.wcs).pixel_scale(self.shape[1:]):.6g}")
        return None

    @property
    def _filter(self) -> str | None:
        # JWST's narrower filters are in the pupil wheel, behind a wide one in the filter wheel.
        if is_band(pupil := str(self.cards.get("PUPIL", "")).strip()):
            return pupil
        values = (header.get(key) for header in self._headers for key in _BAND_KEYWORDS)
        names = (value.strip().removesuffix(".00000") for value in values if isinstance(value, str))
        return next((name for name in names if not _NO_FILTER.fullmatch(name)), None)


def fits_images(file: File, stream: IO[bytes]) -> Iterator[FitsImage]:
    """The HDUs that hold images. Raises EOFError for a truncated file."""
    end = 0
    for number, hdu in enumerate(whole_hdus(file, stream)):
        if number == 0:
            primary = hdu.header
        end = end_of(hdu)
        if hdu.is_image and len(hdu.shape) >= 2 and all(hdu.shape):
            if isinstance(hdu, fits.CompImageHDU):
                _check_compressed_shape(hdu)
            yield FitsImage(hdu, number, primary)
    if not file.is_zipped and file.size > end and file.size % BLOCK_BYTES:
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
