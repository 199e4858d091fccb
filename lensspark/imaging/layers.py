"""What a mosaic's file holds, from its headers alone: planes, each on a grid on the sky."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lensspark.errors import Status, Unusable
from lensspark.files import STREAMING_BYTES, File
from lensspark.imaging.bands import band_in_name, ends_in_another_band
from lensspark.imaging.extensions import named_extensions, science_images, without_rivals
from lensspark.imaging.fits import FitsImage
from lensspark.imaging.hdus import open_fits_bytes
from lensspark.imaging.planes import choose_planes, holds_band
from lensspark.imaging.reading import reading
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.rows import StoredPlane
from lensspark.imaging.sky_grid import Footprint, has_stray_sip, is_drizzled, sky_grid

_HEADER_BYTES = 2**16


@dataclass(frozen=True, slots=True)
class Layer:
    """One plane of a mosaic.

    Attributes:
        name: Its file's path; for one CCD of several, with `[HDU number]` after it.
        role: What its extension's name and header say that it is.
        asked: The entry of --bands that it answers, if any.
        band, zero_point: As its header states them.
        wcs: For `sky_grid`.
        remark: What a user should know of its WCS.
    """

    name: str
    role: str
    asked: str | None
    band: str | None
    zero_point: float | None
    plane: StoredPlane
    shape: tuple[int, int]
    pixel_scale: float
    wcs: bytes
    footprint: Footprint
    remark: str | None


def read_layers(file: File, request: ImageRequest) -> list[Layer]:
    """The science planes of `file` that hold bands asked for, or else all of them.

    Raises:
        Unusable: If it is damaged, has no WCS, or does not tell which image is the science.
    """
    read_ahead = STREAMING_BYTES if file.is_sequential else _HEADER_BYTES
    with reading(file), open_fits_bytes(file, read_ahead) as stream:
        places = _by_place(science_images(file, stream, request), request.bands)
        are_ccds = len(places) > 1 and len({images[0].bands for images in places}) == 1
        return [
            layer
            for images in places
            for layer in _layers(
                file, without_rivals(file, images, request.bands), request, are_ccds
            )
        ]


def _by_place(images: list[FitsImage], bands: tuple[str, ...] | None) -> list[list[FitsImage]]:
    """The images with each WCS. Those with none go with the first, unless they are its rivals."""
    if any(map(str.isdigit, bands or ())):
        return [images]
    images = named_extensions(images, bands) or images
    places: dict[object, list[FitsImage]] = defaultdict(list)
    for image in images:
        if image.pixel_scale:
            places[image.shape[1:], image.wcs].append(image)
    if not places:
        return [images]
    first, *others = places.values()
    placed = {image.bands for each in places.values() for image in each}
    return [first + [i for i in images if not i.pixel_scale and i.bands not in placed], *others]


def _layers(
    file: File, images: Sequence[FitsImage], request: ImageRequest, are_ccds: bool
) -> Iterator[Layer]:
    wanted = _wanted(file, images, request.bands) if request.bands else None
    for place, plane in enumerate(choose_planes(file, images, wanted)):
        image, shape = plane.image, plane.image.shape[1:]
        pixel_scale = _checked_scale(file, image)
        yield Layer(
            name=f"{file.path}[{image.number}]" if are_ccds else file.path,
            role=image.role,
            asked=wanted[place] if wanted else None,
            band=image.bands[plane.index] if image.bands else None,
            zero_point=image.zero_point,
            plane=StoredPlane.locate(file, image, plane.index),
            shape=shape,
            pixel_scale=pixel_scale,
            wcs=image.wcs,
            footprint=sky_grid(image.wcs).footprint(shape),
            remark=_remark(image),
        )


def _wanted(
    file: File, images: Sequence[FitsImage], bands: tuple[str, ...]
) -> tuple[str, ...] | None:
    """Those of `bands` that these images can give. Other files may hold the rest."""
    if any(map(str.isdigit, bands)):
        return bands
    if held := tuple(band for band in bands if holds_band(file, images, band)):
        return held
    if any(image.bands for image in images):
        return None
    if images[0].shape[0] > 1:
        return bands
    if named := band_in_name(file, bands):
        return (named,)
    return None if all(ends_in_another_band(file, band) for band in bands) else bands


def _checked_scale(file: File, image: FitsImage) -> float:
    try:
        sky_grid(image.wcs)
        if image.pixel_scale is None:
            raise ValueError("it states no pixel scale")
    except ValueError as error:
        reason = str(error).strip().rpartition("\n")[2].rstrip(".")
        raise Unusable(
            Status.NO_POSITION,
            f"{file.path} has no usable celestial WCS ({reason}); "
            "add one, or ingest it as a stamp, matched by its name",
        ) from None
    return image.pixel_scale


def _remark(image: FitsImage) -> str | None:
    if not has_stray_sip(image.hdu.header):
        return None
    if is_drizzled(image.cards):
        return "is drizzled, so the SIP cards left in its header are ignored"
    return (
        "has SIP cards but no -SIP in CTYPE. They are applied, as astropy applies them; "
        "if the image is already undistorted, delete A_ORDER and B_ORDER"
    )
