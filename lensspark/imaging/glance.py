"""What a file's first header shows, before any pixel is read: a stamp, a stack or a mosaic."""

import heapq
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from operator import attrgetter
from typing import IO

from astropy.io import fits

from lensspark.errors import InputError, Unusable
from lensspark.files import File
from lensspark.imaging.bands import COMMON_BANDS, band_key, stem
from lensspark.imaging.fits import fits_images
from lensspark.imaging.hdus import open_fits_bytes
from lensspark.imaging.kinds import PICTURE_SUFFIXES
from lensspark.imaging.pictures import Picture, read_npy_header
from lensspark.imaging.placed import SAMPLED_EXTENSIONS, show_several_places
from lensspark.imaging.reading import reading
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.science import is_auxiliary
from lensspark.imaging.size import Size
from lensspark.imaging.stack_axes import Holds, judge_shape

_READ_AHEAD = 2**16
_SAMPLE_SIZE = 8
# Sides in pixels. Cutout services give up to 512.
_LARGEST_STAMP, _LARGEST_UNPLACED_STAMP, _LARGEST_STAMP_TO_CROP = 512, 1024, 320


@dataclass(frozen=True)
class Glance:
    """The first image in a file.

    Attributes:
        is_cube: Whether its header names its planes, or gives their axis a meaning.
        has_several_places: Whether further extensions show other parts of the sky.
    """

    file: File
    shape: tuple[int, ...]
    is_fits: bool = False
    has_wcs: bool = False
    is_cube: bool = False
    pixel_scale: float | None = None
    extension: str = ""
    has_several_places: bool = False

    @property
    def sides(self) -> list[int]:
        """Its width and height, the lesser first."""
        return sorted(self.shape)[-2:]

    def is_stack(self, request: ImageRequest) -> bool:
        if self.has_several_places and not request.science:
            return True
        # Radio images, for one, have axes of length 1 to spare.
        shape = self.shape[1:] if self.is_fits and self.shape[:1] == (1,) else self.shape
        is_one_band = band_key(self.extension) in COMMON_BANDS
        holds = judge_shape(shape, None if is_one_band else request.bands)
        return not self.is_cube and holds == Holds.OBJECTS

    def is_mosaic(self, size: Size | None) -> bool:
        """Whether it is too large to be about one object, or `size` would keep only a speck."""
        side = min(self.sides)
        if not self.has_wcs:
            return side > _LARGEST_UNPLACED_STAMP
        with suppress(Unusable):
            if size and side > _LARGEST_STAMP_TO_CROP and side >= 4 * size.pixels(self.pixel_scale):
                return True
        return side > _LARGEST_STAMP

    def refusal(self) -> InputError:
        """For a mosaic that was given as a stamp."""
        first = "" if self.has_wcs else "save it as FITS with a WCS, and "
        return InputError(
            f"{self.file.path} is {' × '.join(map(str, self.sides))} px, a mosaic and not a stamp; "
            f"{first}give a --size, with --detect to find its galaxies or with a --catalog of "
            "positions. If it is a stamp of one object, give --match name"
        )


def glance_at_some(files: Sequence[File]) -> list[Glance]:
    """At the largest of `files`, and at a few others spread evenly. Weights are passed over."""
    step = max(1, len(files) // _SAMPLE_SIZE)
    largest = heapq.nlargest(_SAMPLE_SIZE, files, key=attrgetter("size"))
    sample = [*islice(filter(_is_science, largest), 1), *filter(_is_science, files[::step])]
    return list(filter(None, map(glance, dict.fromkeys(sample or largest))))


def _is_science(file: File) -> bool:
    return not is_auxiliary(stem(file))


def glance(file: File) -> Glance | None:
    """None for a file that starts with no image or cannot be read."""
    name = file.name.lower()
    with suppress(Unusable), reading(file):
        if name.endswith(".npy"):
            with file.open(_READ_AHEAD) as stream:
                shape, _, dtype = read_npy_header(stream)
            return Glance(file, shape) if len(shape) > 1 and dtype.kind in "fiu" else None
        if name.endswith(PICTURE_SUFFIXES):
            with file.open(_READ_AHEAD) as stream:
                return Glance(file, Picture(stream).shape[1:])
        with open_fits_bytes(file, _READ_AHEAD) as stream:
            first = _first_image(file, stream)
            if first and first.has_wcs and not first.is_mosaic(None):
                return replace(first, has_several_places=_has_several_places(file, stream))
            return first
    return None


def _has_several_places(file: File, stream: IO[bytes]) -> bool:
    with suppress(Unusable), reading(file):
        return show_several_places([*islice(fits_images(file, stream), SAMPLED_EXTENSIONS)])
    return False


def _first_image(file: File, stream: IO[bytes]) -> Glance | None:
    """By its header alone: astropy's HDU would first unzip its way to the end of the pixels."""
    if stream.read(6) != b"SIMPLE":
        return None
    stream.seek(0)
    header = fits.Header.fromfile(stream)
    if not header["NAXIS"]:
        header = fits.Header.fromfile(stream)
    axis = "ZNAXIS" if header.get("ZIMAGE") else "NAXIS"
    is_table = axis == "NAXIS" and "TFIELDS" in header
    if is_table or header[axis] < 2 or is_auxiliary(str(header.get("EXTNAME", ""))):
        return None
    shape = tuple(header[f"{axis}{number}"] for number in range(header[axis], 0, -1))
    is_cube = any(header.get(keyword) for keyword in ("BAND0", "BAND1", "CTYPE3", "CTYPE4"))
    has_wcs = str(header.get("CTYPE1")).startswith(("RA--", "DEC-", "GLON", "GLAT"))
    scale = _rough_scale(header) if has_wcs else None
    extension = str(header.get("EXTNAME", ""))
    return Glance(file, shape, True, has_wcs or "PLTRAH" in header, is_cube, scale, extension)


def _rough_scale(header: fits.Header) -> float:
    """Arcseconds per pixel, along x."""
    by_matrix = math.hypot(header.get("CD1_1", 0), header.get("CD1_2", 0))
    turned = math.hypot(header.get("PC1_1", 1), header.get("PC1_2", 0))
    return 3600 * float(by_matrix or abs(header.get("CDELT1", 1)) * turned)
