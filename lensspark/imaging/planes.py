"""Choosing, among the images in a file, the plane that holds each band."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from lensspark.errors import Status, Unusable
from lensspark.files import File
from lensspark.imaging.bands import band_in_name, band_key, ends_in_another_band, plain_band
from lensspark.imaging.cutouts import Layout, Pixels, if_all_known
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.science import has_word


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
    seen = list(images)
    planes = _planes(seen)
    if not bands:
        return planes
    if len(seen) == 1 and not seen[0].bands and not any(map(str.isdigit, bands)):
        _check_depth(file, len(planes), bands)
        if len(bands) == 1 and ends_in_another_band(file, bands[0]):
            raise Unusable(
                Status.MISSING_BAND,
                f"{file.path} has no band {bands[0]}; choose --bands from {band_in_name(file)}",
            )
        return [Plane(seen[0], index, band) for index, band in enumerate(bands)]
    return [_find(file, planes, band) for band in bands]


def holds_band(file: File, images: Iterable[Image], band: str) -> bool:
    """Whether the name of an extension, or the band that a header states, answers to `band`."""
    return bool(_matches(file, _planes(images), band))


def layout_of(
    planes: Sequence[Plane[Image]],
    shape: tuple[int, int],
    dtype: str,
    request: ImageRequest,
) -> Layout:
    """The layout of `planes` stacked at `shape` (y, x)."""
    bands = [plane.band for plane in planes]
    return Layout(
        shape=(len(planes), *shape),
        dtype=dtype,
        bands=if_all_known(bands),
        pixel_scale=next(
            filter(None, (plane.image.pixel_scale for plane in planes)), request.pixel_scale
        ),
        zero_point=request.zero_points(bands, [plane.image.zero_point for plane in planes]),
    )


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
    matches = _matches(file, planes, band)
    if len(matches) > 1:
        names = listing(plane.band or plane.image.extension for plane in matches)
        raise Unusable(
            Status.MISSING_BAND,
            f"{file.path} has several {band} bands; choose --bands from {names}",
        )
    if not matches:
        offered = (plane.band or f"{number} (unnamed)" for number, plane in enumerate(planes))
        raise Unusable(
            Status.MISSING_BAND,
            f"{file.path} has no band {band}; choose --bands from {listing(offered)}",
        )
    return Plane(matches[0].image, matches[0].index, band)


def _planes(images: Iterable[ImageT]) -> list[Plane[ImageT]]:
    return [
        Plane(image, index, image.bands[index] if image.bands else None)
        for image in images
        for index in range(image.shape[0])
    ]


def _matches(file: File, planes: list[Plane[ImageT]], band: str) -> list[Plane[ImageT]]:
    key, named = band_key(band), [(plane, plane.band) for plane in planes if plane.band]
    return (
        [plane for plane in planes if band_key(plane.image.extension) == key]
        or [plane for plane, name in named if band_key(name) == key]
        # `r` is a word of `OCAM_r_SDSS` and of `r.MP9602`.
        or [plane for plane, name in named if has_word(name, band) or plain_band(name) == key]
        # Euclid's file for DES-G says DECAM_g. A header that names another band is believed.
        or [
            plane
            for plane, name in named
            if plain_band(name) in (None, plain_band(band)) and band_in_name(file, (band,))
        ]
    )


def listing(names: Iterable[str], limit: int = 12) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:limit]) + (", ..." if len(distinct) > limit else "")
