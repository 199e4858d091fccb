"""Choosing, among the images in one FITS file, the science image of each band."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import IO

from lensspark.errors import Status, Unusable
from lensspark.files import File
from lensspark.imaging.bands import band_key
from lensspark.imaging.fits import FitsImage, fits_images
from lensspark.imaging.planes import listing
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.science import has_word, is_auxiliary, pick_science, science_choices


class NotScience(Unusable):
    """A sound file that holds only tables, weights, masks or models."""


def science_images(file: File, stream: IO[bytes], request: ImageRequest) -> list[FitsImage]:
    """The images that `request` singles out, less the PSFs, noise maps, masks and models."""
    images, word = list(fits_images(file, stream)), request.science
    if word:
        named = [each for each in images if has_word(each.role, word) or word == str(each.number)]
        if word.isdigit() and named:
            return named
        images = named or images
    # An extension that is asked for by name is read whatever its header says that it is.
    keys = {band_key(band) for band in request.bands or ()}
    nameable = [each for each in images if not is_auxiliary(each.extension)]
    science = [
        image
        for image in images
        if not is_auxiliary(image.role, word)
        or (image in nameable and band_key(image.extension) in keys)
    ]
    if not science:
        kinds = f", only {listing(image.role for image in images)}" if images else ""
        names = listing(image.extension for image in nameable if image.number and image.extension)
        remedy = f"name an extension with --bands: {names}" if names else "leave it out"
        raise NotScience(Status.UNREADABLE, f"{file.path} holds no science image{kinds}; {remedy}")
    return science


def without_rivals(
    file: File, images: Sequence[FitsImage], bands: tuple[str, ...] | None
) -> list[FitsImage]:
    """Of `images`, which show one place, one for each band.

    Raises:
        Unusable: If several may be the science image of a band that is wanted.
    """
    if len(images) == 1 or any(map(str.isdigit, bands or ())):
        return list(images)
    if named := named_extensions(images, bands):
        rivals = _grouped(named, [band_key(image.extension) for image in named])
    else:
        rivals = _grouped(images, [image.bands for image in images])
        # With no bands asked, an image that names none could be any of them.
        if not bands and not all(image.bands for image in images):
            rivals = [list(images)]
    return list(_winners(file, rivals, bands))


def named_extensions(images: Sequence[FitsImage], bands: tuple[str, ...] | None) -> list[FitsImage]:
    """The images whose extensions `bands` name; none, unless it names only extensions."""
    keys = {band_key(band) for band in bands or ()}
    named = [image for image in images if band_key(image.extension) in keys]
    return named if keys == {band_key(image.extension) for image in named} else []


def _grouped(images: Sequence[FitsImage], keys: Sequence[object]) -> list[list[FitsImage]]:
    groups: dict[object, list[FitsImage]] = defaultdict(list)
    for key, image in zip(keys, images, strict=True):
        groups[key].append(image)
    return list(groups.values())


def _winners(
    file: File, groups: list[list[FitsImage]], bands: tuple[str, ...] | None
) -> Iterator[FitsImage]:
    for rivals in groups:
        left = [rivals[place] for place in pick_science([image.role for image in rivals])]
        if len(left) == 1:
            yield left[0]
        elif not bands or left[0].bands or len(groups) == 1:
            raise _ambiguous(file, left)


def _ambiguous(file: File, images: Sequence[FitsImage]) -> Unusable:
    choices = science_choices([image.role for image in images])
    names = [image.extension for image in images]
    if len(choices) < len(images) or not all(image.role for image in images):
        choices = [str(image.number) for image in images]
    if not all(names) or len(set(names)) < len(names):
        names = [str(place) for place in range(len(images))]
    return Unusable(
        Status.MISSING_BAND,
        f"{file.path} holds {len(images)} images that no band name tells apart; choose the "
        f"science image with --science ({listing(choices)}) or, if they are bands, give "
        f"--bands {','.join(names[:12])}",
    )
