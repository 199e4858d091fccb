"""Reading one object's cutout from its file, or from one file a band."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lensspark.errors import Status, Unusable
from lensspark.files import File
from lensspark.imaging.bands import FITS_SUFFIXES, SUFFIXES, bands_by_file, stem
from lensspark.imaging.cutouts import Cutouts, Pixels, crop_centre
from lensspark.imaging.extensions import science_images, without_rivals
from lensspark.imaging.fits import FitsImage
from lensspark.imaging.hdus import open_fits_bytes
from lensspark.imaging.pictures import NumpyArray, Picture
from lensspark.imaging.planes import Image, Plane, choose_planes, layout_of
from lensspark.imaging.reading import reading
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.size import Size
from lensspark.imaging.sky_grid import pack_wcs, sky_grid
from lensspark.imaging.stamp_files import group_stamps, names_science

__all__ = ["FITS_SUFFIXES", "SUFFIXES", "group_stamps", "read_stamp", "stem"]

MAX_STAMP_BYTES = 256 * 2**20
_SCALE_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Stamp(Cutouts):
    """One object's cutout.

    Attributes:
        wcs: That of its first band, for `sky_grid`; None if it has none.
        middle: The (x, y) in that image, from 0, of the middle of the pixels that were kept.
    """

    wcs: Callable[[], bytes] | None = None
    middle: tuple[float, float] = (0, 0)

    @property
    def centre(self) -> tuple[float, float] | None:
        """The ICRS RA and Dec of its middle, in degrees, if its header tells."""
        with suppress(ValueError):
            if self.wcs:
                ra, dec = sky_grid(self.wcs()).to_sky(*np.array(self.middle)[:, None])
                return (float(ra[0]), float(dec[0])) if np.isfinite(ra + dec).all() else None
        return None


def read_stamp(files: Sequence[File], request: ImageRequest, size: Size | None) -> Stamp:
    """One cutout, shaped (1, band, y, x), with the pixel values and type that its files hold.

    Args:
        files: One entry of `group_stamps`.
        size: The central square to keep. None keeps everything.

    Raises:
        Unusable: With the status to record for this object.
    """
    if len(files) > 1 and request.bands and names_science(request.bands):
        request = replace(request, bands=None, science=request.bands[0])
    planes: list[Plane[Image]] = []
    arrays: list[Pixels] = []
    for file, wanted in bands_by_file(files, request.bands):
        with reading(file), _open_images(file, replace(request, bands=wanted)) as images:
            chosen = choose_planes(file, images, wanted)
            planes += chosen
            _check_scales(file, planes)
            _check_bytes(file, chosen)
            arrays += [_crop(file, plane, size, request) for plane in chosen]
    if len(shapes := {array.shape for array in arrays}) > 1:
        raise Unusable(
            Status.WRONG_SHAPE,
            f"{files[0].path} has bands of different shapes, {sorted(shapes)}; "
            "choose some with --bands, or crop them with --size",
        )
    dtype = np.result_type(*arrays).newbyteorder("<")
    pixels = np.array([arrays], dtype=dtype, order="C")
    layout, image = layout_of(planes, arrays[0].shape, dtype.name, request), planes[0].image
    if not (isinstance(image, FitsImage) and image.pixel_scale):
        return Stamp(pixels, layout)
    sides = zip(image.shape[1:], arrays[0].shape, strict=True)
    y, x = ((whole - kept) // 2 + (kept - 1) / 2 for whole, kept in sides)
    return Stamp(pixels, layout, partial(pack_wcs, image.hdu.header, image.cards), (x, y))


@contextmanager
def _open_images(file: File, request: ImageRequest) -> Iterator[Iterable[Image]]:
    name = file.name.lower()
    if name.endswith((".png", ".jpg", ".jpeg", ".npy")):
        with file.open() as stream:
            yield [NumpyArray(file, stream) if name.endswith(".npy") else Picture(stream)]
    else:
        with open_fits_bytes(file) as stream:
            yield without_rivals(file, science_images(file, stream, request), request.bands)


def _check_scales(file: File, planes: list[Plane[Image]]) -> None:
    scales = sorted(filter(None, {plane.image.pixel_scale for plane in planes}))
    if scales and not math.isclose(scales[0], scales[-1], rel_tol=_SCALE_TOLERANCE):
        raise Unusable(
            Status.WRONG_SCALE,
            f"{file.path}: the bands are at {scales[0]}″ and {scales[-1]}″ per pixel; "
            "choose bands of one scale with --bands",
        )


def _check_bytes(file: File, planes: list[Plane[Image]]) -> None:
    images = {plane.image for plane in planes}
    nbytes = sum(math.prod(image.shape) * image.itemsize for image in images)
    if nbytes > MAX_STAMP_BYTES:
        raise Unusable(
            Status.WRONG_SHAPE,
            f"{file.path} holds {nbytes >> 20:,} MB of pixels, and a stamp at most "
            f"{MAX_STAMP_BYTES >> 20}; to cut it as a tile, give a --catalog or --detect",
        )


def _crop(file: File, plane: Plane[Image], size: Size | None, request: ImageRequest) -> Pixels:
    pixels: Pixels = plane.image.pixels[plane.index]
    if size is None:
        return pixels
    try:
        side = size.pixels(plane.image.pixel_scale or request.pixel_scale)
    except Unusable as fault:
        raise Unusable(fault.status, f"{file.path}: {fault}") from None
    height, width = pixels.shape
    if side > min(height, width):
        raise Unusable(
            Status.WRONG_SHAPE,
            f"{file.path} is {width} × {height} px, less than {side} px; give a smaller --size",
        )
    return crop_centre(pixels, side)
