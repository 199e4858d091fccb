"""Which of a file's arrays holds the images, and whether its first axis counts objects or bands."""

import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto

from lensspark.errors import InputError
from lensspark.imaging.attributes import stated_bands
from lensspark.imaging.bands import COMMON_BANDS, band_key
from lensspark.imaging.containers import Array
from lensspark.imaging.pictures import MAX_BANDS
from lensspark.imaging.science import is_auxiliary
from lensspark.settings import suggest

_MIN_SIDE = 8
_USUAL_NAME = re.compile(
    r"(image|img|cutout|stamp|pixel)s?|image_(array|flux)|flux|data|x|sci|primary", re.IGNORECASE
)
_PLURAL_NAME = re.compile(r"(image|img|cutout|stamp)s", re.IGNORECASE)
_OF_AN_OBJECT = re.compile(r"(.*[_/])?((obj)?ids?|labels?|is_?lens|y|ra|dec)", re.IGNORECASE)


class Holds(Enum):
    ONE_OBJECT = auto()
    OBJECTS = auto()
    EITHER = auto()  # a few planes, which may be bands


def leaf(name: str) -> str:
    """An array's name, less its groups."""
    return name.rpartition("/")[2]


def has_bands_last(shape: Sequence[int]) -> bool:
    """For a shape that ends in (band, y, x) or (y, x, band)."""
    is_square = len(shape) == 4 and shape[1] == shape[2]
    return (shape[-1] <= MAX_BANDS or is_square) and shape[-1] < min(shape[-3:-1])


def image_arrays(arrays: Mapping[str, Array]) -> list[str]:
    """The names of the arrays that could be images."""

    def could_be(array: Array) -> bool:
        shape = array.shape
        if array.dtype.kind not in "fiu" or not 2 <= len(shape) <= 4 or not all(shape):
            return False
        sides = shape[-3:-1] if len(shape) > 2 and has_bands_last(shape) else shape[-2:]
        # A long, thin array is a table of numbers.
        return min(sides) >= _MIN_SIDE and max(sides) <= (4 if shape[2:] else 2) * min(sides)

    return [name for name, array in arrays.items() if could_be(array)]


def choose_images(
    arrays: Mapping[str, Array], path: str, given: str | None, bands: tuple[str, ...] | None
) -> dict[str, str | None]:
    """The array that holds the images, or one for each band, with the band that it is named for."""
    candidates = image_arrays(arrays)
    if not candidates:
        held = ", ".join(f"{name} {array.shape}".strip() for name, array in [*arrays.items()][:8])
        raise InputError(
            f"{path} holds no array of images, among {held or 'pickled objects or nothing'}; save "
            f"them as numbers shaped (n, y, x), (n, band, y, x) or (n, y, x, band), {_MIN_SIDE} px "
            "wide or more"
        )
    if given is not None and candidates != [""]:
        named = [name for name in candidates if name.lower() == given.strip("/").lower()]
        if not named:
            raise InputError(f"{path} has no images in {given!r}; {suggest(given, candidates)}")
        return {named[0]: None}
    science = [name for name in candidates if not is_auxiliary(leaf(name))] or candidates
    science = [name for name in science if len(arrays[name].shape) > 2] or science
    by_band = {band_key(leaf(name)): name for name in science}
    wanted = bands or [leaf(by_band[band]) for band in COMMON_BANDS if band in by_band]
    chosen = {by_band.get(band_key(band), ""): band for band in wanted}
    is_whole = len(by_band) == len(science) and (bands or len(chosen) == len(science))
    if is_whole and "" not in chosen and len({arrays[name].shape for name in chosen}) == 1:
        return dict(chosen)
    usual = [name for name in science if _USUAL_NAME.fullmatch(leaf(name))] or science
    if len(usual) > 1:
        more = f" and {len(usual) - 8:,} more" * (len(usual) > 8)
        raise InputError(
            f"{path} has images in {', '.join(usual[:8])}{more}; name one array with --image-col"
        )
    return {usual[0]: None}


def judge_shape(shape: Sequence[int], bands: tuple[str, ...] | None) -> Holds:
    """What an array holds, as far as its shape and the bands asked of it tell."""
    if len(shape) == 4:
        return Holds.OBJECTS
    picks_planes = bands and (len(bands) > 1 or bands[0].isdigit())
    if len(shape) != 3 or has_bands_last(shape) or picks_planes:
        return Holds.ONE_OBJECT
    return Holds.OBJECTS if shape[0] > MAX_BANDS else Holds.EITHER


def judge_array(
    arrays: Mapping[str, Array], name: str, path: str, bands: tuple[str, ...] | None
) -> Holds:
    """As `judge_shape`, with the help of the array's name and of those beside it."""
    shape = arrays[name].shape
    holds = judge_shape(shape, bands)
    if holds == Holds.OBJECTS and len(shape) == 3 and shape[0] == shape[1] != shape[2]:
        raise InputError(
            f"{path} is shaped {shape}, as if its last axis counted the objects; put that first, "
            "with numpy.moveaxis(images, -1, 0)"
        )
    if holds != Holds.EITHER:
        return holds
    lengths = {array.shape[:1] for key, array in arrays.items() if _OF_AN_OBJECT.fullmatch(key)}
    if shape[:1] in lengths:
        return Holds.OBJECTS
    if lengths & {(), (1,)} or shape[0] == 1 or stated_bands(arrays[name].attributes(), shape[0]):
        return Holds.ONE_OBJECT
    return Holds.OBJECTS if _PLURAL_NAME.fullmatch(leaf(name)) else holds
