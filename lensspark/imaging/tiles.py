"""What is known of a survey tile from its headers alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lensspark.errors import Status, Unusable
from lensspark.files import STREAMING_BYTES, File
from lensspark.imaging.bands import band_key, bands_by_file
from lensspark.imaging.cutouts import Layout
from lensspark.imaging.fits import FitsImage, science_images
from lensspark.imaging.hdus import open_fits_bytes
from lensspark.imaging.planes import Plane, choose_planes, layout_of
from lensspark.imaging.reading import reading
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.rows import StoredPlane
from lensspark.imaging.sky_grid import Doubles, pack_wcs, sample_pixels, sky_grid
from lensspark.imaging.tile_files import group_tiles

__all__ = ["Tile", "describe_tile", "first_pixel", "group_tiles"]

_ALIGNMENT_PIXELS = 0.1
_HEADER_BYTES = 2**16


@dataclass(frozen=True, slots=True)
class Tile:
    """One patch of sky, with all its bands on one pixel grid.

    Attributes:
        name: The path of its first file; for one CCD of several, with `[HDU number]` after it.
        layout: That of the whole tile, with the float type that its cutouts get.
        pixel_scale: Arcseconds per pixel.
        planes: Where each band is stored.
        wcs: For `sky_grid`.
        centre, radius: A ball that holds the unit vector of every pixel.
    """

    name: str
    layout: Layout
    pixel_scale: float
    planes: tuple[StoredPlane, ...]
    wcs: bytes
    centre: tuple[float, float, float]
    radius: float

    @property
    def shape(self) -> tuple[int, int]:
        """(y, x)."""
        return self.layout.shape[1:]

    @property
    def files(self) -> list[File]:
        return list(dict.fromkeys(plane.file for plane in self.planes))


def first_pixel(centre: Doubles, side: int) -> NDArray[np.int64]:
    """Where stamps of `side` pixels start along one axis, by the rule of astropy's Cutout2D."""
    return np.ceil(centre - side / 2).astype(np.int64)


def describe_tile(files: Sequence[File], request: ImageRequest) -> list[Tile]:
    """The tile in one entry of `group_tiles`; or, for a camera's mosaic, a tile for each CCD.

    Raises:
        Unusable: If a file is damaged, lacks a band or a WCS, or is on another grid.
    """
    planes: list[tuple[File, Plane[FitsImage]]] = []
    for file, wanted in bands_by_file(files, request.bands):
        read_ahead = STREAMING_BYTES if file.is_gzipped else _HEADER_BYTES
        with reading(file), open_fits_bytes(file, read_ahead) as stream:
            images = list(science_images(file, stream))
            if len(files) == 1 and _are_ccds(images, wanted):
                return [_describe_ccd(file, image, wanted, request) for image in images]
            planes += [(file, plane) for plane in choose_planes(file, images, wanted)]
    with reading(files[0]):
        return [_describe(planes[0][0].path, planes, request)]


def _are_ccds(images: list[FitsImage], bands: tuple[str, ...] | None) -> bool:
    """Whether the images show different places in one band, and `bands` singles none out."""
    extensions = {band_key(image.extension) for image in images}
    return (
        len(images) > 1
        and not any(band.isdigit() or band_key(band) in extensions for band in bands or ())
        and len({image.bands for image in images}) == 1
        and len({pack_wcs(image.hdu.header) for image in images}) == len(images)
    )


def _describe_ccd(
    file: File, image: FitsImage, bands: tuple[str, ...] | None, request: ImageRequest
) -> Tile:
    planes = [(file, plane) for plane in choose_planes(file, [image], bands)]
    return _describe(f"{file.path}[{image.number}]", planes, request)


def _describe(
    name: str, planes: list[tuple[File, Plane[FitsImage]]], request: ImageRequest
) -> Tile:
    stored = tuple(StoredPlane.locate(file, plane.image, plane.index) for file, plane in planes)
    first_file, first = planes[0]
    shape = first.image.shape[1:]
    wcs, pixel_scale = _celestial_wcs(first_file, first.image)
    # Padding is NaN, so integers become the smallest float that holds them.
    dtype = np.result_type(np.float32, *(plane.dtype for plane in stored)).name
    layout = layout_of([plane for _, plane in planes], shape, dtype, request)
    tile = Tile(name, layout, pixel_scale, stored, wcs, *sky_grid(wcs).footprint(shape))
    for file, plane in planes[1:]:
        if not _is_on_grid(tile, file, plane.image):
            raise Unusable(
                Status.WRONG_SHAPE,
                f"{file.path}: band {plane.band} is not on the pixel grid of band {first.band} in "
                f"{first_file.name}; resample it, or choose bands of one grid with --bands",
            )
    return tile


def _celestial_wcs(file: File, image: FitsImage) -> tuple[bytes, float]:
    """The packed WCS and the pixel scale."""
    wcs = pack_wcs(image.hdu.header)
    try:
        sky_grid(wcs)
        if image.pixel_scale is None:
            raise ValueError("it states no pixel scale")
    except ValueError as error:
        reason = str(error).strip().rpartition("\n")[2].rstrip(".")
        raise Unusable(
            Status.NO_POSITION,
            f"{file.path} has no usable celestial WCS ({reason}); "
            "add one, or ingest it as a stamp, matched by its name",
        ) from None
    return wcs, image.pixel_scale


def _is_on_grid(tile: Tile, file: File, image: FitsImage) -> bool:
    if image.shape[1:] != tile.shape:
        return False
    wcs, _ = _celestial_wcs(file, image)
    if wcs == tile.wcs:
        return True
    x, y = sample_pixels(tile.shape)
    there_x, there_y = sky_grid(wcs).to_pixels(*sky_grid(tile.wcs).to_sky(x, y), tile.pixel_scale)
    return bool(np.all(np.hypot(there_x - x, there_y - y) < _ALIGNMENT_PIXELS))
