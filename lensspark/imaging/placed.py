"""FITS files that have an extension for each object, as their WCS shows."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from astropy.coordinates import angular_separation

from lensspark.errors import InputError
from lensspark.imaging.containers import Array
from lensspark.imaging.cutouts import Pixels
from lensspark.imaging.fits import FitsImage
from lensspark.imaging.keyed import read_parts
from lensspark.imaging.science import is_auxiliary
from lensspark.imaging.sky_grid import sky_grid

SAMPLED_EXTENSIONS = 16


def show_several_places(images: Sequence[FitsImage]) -> bool:
    """Whether the middle of one of the first few science images lies outside the first of all."""
    if len(science := _placed_science(images)) < 2:
        return False
    return bool(_pixels_apart(science)[0].max() > max(science[0].shape[1:]) / 2)


def stack_placed(arrays: dict[str, Array], path: str) -> dict[str, Array] | None:
    """As one stack with positions, and the extensions' names for ids; None for any other file."""
    by_image = {array.image: array for array in arrays.values() if array.image}
    if not show_several_places(list(by_image)):
        return None
    images = _placed_science(list(by_image))
    first, count = images[0], len(images)
    kinds = {
        (by_image[each].dtype, each.shape, each.bands, each.pixel_scale, each.zero_point)
        for each in images
    }
    is_repeated = np.triu(_pixels_apart(images) < 1, 1).any()
    if is_repeated or len(kinds) > 1:
        fault = "some have several" if is_repeated else "they differ in shape, band or calibration"
        raise InputError(
            f"{path} has extensions for several objects, and {fault}; save each object as a file "
            "of its own"
        )

    def coordinate(axis: int, start: int, stop: int) -> Pixels:
        return np.asarray(_centres(images[start:stop])[axis])

    parts, facts = [by_image[each] for each in images], {"bands": first.bands or ()}
    # With an axis for bands, the objects cannot be taken for them.
    parts = [part.as_one_row() if len(part.shape) == 2 else part for part in parts]
    shape, read = (count, *parts[0].shape), partial(read_parts, parts)
    stack = {"images": Array(shape, parts[0].dtype, read, image=first, attributes=lambda: [facts])}
    for axis, name in enumerate(("ra", "dec")):
        stack[name] = Array((count,), np.dtype(float), partial(coordinate, axis))
    ids = np.array([each.extension for each in images])
    if all(ids) and len(set(ids)) == count:
        stack["id"] = Array((count,), ids.dtype, lambda start, stop: ids[start:stop])
    return stack


def _placed_science(images: Sequence[FitsImage]) -> list[FitsImage]:
    return [each for each in images if each.pixel_scale and not is_auxiliary(each.role)]


def _centres(images: Sequence[FitsImage]) -> Pixels:
    """RA and Dec in degrees, shaped (2, n)."""
    middles = ((np.array(each.shape[:0:-1])[:, None] - 1) / 2 for each in images)
    pairs = zip(images, middles, strict=True)
    return np.hstack([sky_grid(each.wcs).to_sky(*middle) for each, middle in pairs])


def _pixels_apart(images: Sequence[FitsImage]) -> Pixels:
    """Between the middles of each pair of the first few."""
    ra, dec = np.radians(_centres(images[:SAMPLED_EXTENSIONS]))
    radians = angular_separation(ra, dec, ra[:, None], dec[:, None])
    return np.asarray(np.degrees(radians) * 3600 / images[0].pixel_scale)
