"""Choosing, among the images in a file, the plane that holds each band."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from lensspark.errors import Status, Unusable
from lensspark.files import File
from lensspark.imaging.bands import band_key
from lensspark.imaging.cutouts import Layout, Pixels
from lensspark.imaging.request import ImageRequest


class Image(Protocol):
    """A stack of planes whose pixels are not yet read. None is what the file does not state."""

    @property
    def extension(self) -> str: ...
    @property
    def shape(self) -> tuple[int, int, int]: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def bands(self) -> tuple[str, ...] | None: ...
    @property
    def pixel_scale(self) -> float | None: ...
    @property
    def zero_point(self) -> float | None: ...
    @property
    def pixels(self) -> Pixels: ...


ImageT = TypeVar("ImageT", bound=Image, covariant=True)


@dataclass(frozen=True)
class Plane(Generic[ImageT]):
    image: ImageT
    index: int
    band: str | None


def choose_planes(
    file: File, images: Iterable[ImageT], bands: tuple[str, ...] | None
) -> list[Plane[ImageT]]:
    """The planes that hold `bands`, in that order; with none asked, all that the file offers."""
    seen: list[ImageT] = []
    unseen = {band_key(band) for band in bands or ()}
    for image in images:
        seen.append(image)
        unseen.discard(band_key(image.extension))
        if bands and not unseen:
            break  # Later headers need not be parsed.
    if not seen:
        raise Unusable(Status.UNREADABLE, f"{file.path} holds no science image; leave it out")
    planes = [
        Plane(image, index, image.bands[index] if image.bands else None)
        for image in seen
        for index in range(image.shape[0])
    ]
    if not bands:
        names = {plane.band for plane in planes} - {None}
        if len(seen) > 1 and len(names) < len(planes):
            raise _ambiguous(file, seen)
        return planes
    if len(seen) == 1 and not seen[0].bands and not any(map(str.isdigit, bands)):
        _check_depth(file, len(planes), bands)
        return [Plane(seen[0], index, band) for index, band in enumerate(bands)]
    return [_find(file, planes, band) for band in bands]


def layout_of(
    planes: Sequence[Plane[Image]],
    shape: tuple[int, int],
    dtype: str,
    request: ImageRequest,
) -> Layout:
    """The layout of `planes` stacked at `shape` (y, x)."""
    bands = [plane.band for plane in planes]
    zero_points = [request.zero_point_of(plane.band, plane.image.zero_point) for plane in planes]
    return Layout(
        shape=(len(planes), *shape),
        dtype=dtype,
        bands=_if_all_known(bands),
        pixel_scale=next(
            filter(None, (plane.image.pixel_scale for plane in planes)), request.pixel_scale
        ),
        zero_point=_if_all_known(zero_points),
    )


_Value = TypeVar("_Value")


def _if_all_known(values: list[_Value | None]) -> tuple[_Value, ...] | None:
    known = tuple(value for value in values if value is not None)
    return known if len(known) == len(values) else None


def _check_depth(file: File, depth: int, bands: tuple[str, ...]) -> None:
    if depth != len(bands):
        remedy = (
            "add a file for each band, or ask for fewer"
            if depth < len(bands)
            else f"name all {depth} in order, or pick some by number, from 0"
        )
        raise Unusable(
            Status.MISSING_BAND,
            f"{file.path} holds {depth} unnamed band{'s' * (depth > 1)}, and --bands is "
            f"{','.join(bands)}; {remedy}",
        )


def _find(file: File, planes: list[Plane[ImageT]], band: str) -> Plane[ImageT]:
    if band.isdigit() and int(band) < len(planes):
        return planes[int(band)]
    key = band_key(band)
    matches = (
        [plane for plane in planes if band_key(plane.image.extension) == key]
        or [plane for plane in planes if band_key(plane.band or "") == key]
        # `r` is a word of `OCAM_r_SDSS` and of `DES_R`.
        or [plane for plane in planes if f"_{key}_" in f"_{band_key(plane.band or '')}_"]
    )
    if len(matches) > 1:
        raise _ambiguous(file, [plane.image for plane in matches])
    if not matches:
        offered = (plane.band or f"{number} (unnamed)" for number, plane in enumerate(planes))
        raise Unusable(
            Status.MISSING_BAND,
            f"{file.path} has no band {band}; choose --bands from {_listing(offered)}",
        )
    return Plane(matches[0].image, matches[0].index, band)


def _ambiguous(file: File, images: Sequence[Image]) -> Unusable:
    names = [image.extension for image in images]
    choices = _listing(names) if all(names) and len(set(names)) == len(names) else "0, 1, ..."
    return Unusable(
        Status.MISSING_BAND,
        f"{file.path} holds {len(images)} images that no band name tells apart; "
        f"name an extension with --bands: {choices}",
    )


def _listing(names: Iterable[str], limit: int = 12) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:limit]) + (", ..." if len(distinct) > limit else "")
