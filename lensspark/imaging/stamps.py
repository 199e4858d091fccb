"""Reading one object's cutout from its file, or from one file a band."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from lensspark.errors import Status, Unusable
from lensspark.files import File
from lensspark.imaging.bands import FITS_SUFFIXES, SUFFIXES, bands_by_file, group_by_band, stem
from lensspark.imaging.cutouts import Cutouts, Pixels, crop_centre
from lensspark.imaging.fits import science_images
from lensspark.imaging.hdus import open_fits_bytes
from lensspark.imaging.pictures import NumpyArray, Picture
from lensspark.imaging.planes import Image, Plane, choose_planes, layout_of
from lensspark.imaging.reading import reading
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.size import Size

__all__ = ["FITS_SUFFIXES", "SUFFIXES", "group_stamps", "read_stamp", "stem"]

MAX_STAMP_BYTES = 256 * 2**20
_SCALE_TOLERANCE = 1e-3


def group_stamps(
    files: Iterable[File], request: ImageRequest
) -> list[tuple[str, tuple[File, ...]]]:
    """Each object's name and files, sorted."""
    return group_by_band(files, request.bands)


def read_stamp(files: Sequence[File], request: ImageRequest, size: Size | None) -> Cutouts:
    """One cutout, shaped (1, band, y, x), with the pixel values and type that its files hold.

    Args:
        files: One entry of `group_stamps`.
        size: The central square to keep. None keeps everything.

    Raises:
        Unusable: With the status to record for this object.
    """
    planes: list[Plane[Image]] = []
    arrays: list[Pixels] = []
    for file, wanted in bands_by_file(files, request.bands):
        with reading(file), _open_images(file) as images:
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
    return Cutouts(pixels, layout_of(planes, arrays[0].shape, dtype.name, request))


@contextmanager
def _open_images(file: File) -> Iterator[Iterable[Image]]:
    name = file.name.lower()
    if name.endswith((".png", ".jpg", ".jpeg", ".npy")):
        with file.open() as stream:
            yield [NumpyArray(file, stream) if name.endswith(".npy") else Picture(stream)]
    else:
        with open_fits_bytes(file) as stream:
            yield science_images(file, stream)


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
            f"{MAX_STAMP_BYTES >> 20}; to cut it as a tile, give a --catalog with positions",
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
