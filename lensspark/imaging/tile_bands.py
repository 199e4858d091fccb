"""Choosing, among the layers on one pixel grid, the science image of each band."""

from collections import defaultdict
from collections.abc import Sequence

from lensspark.errors import InputError
from lensspark.imaging.bands import band_in_name, band_key, stem, wavelength_order
from lensspark.imaging.layers import Layer
from lensspark.imaging.planes import listing
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.science import (
    auxiliary_words,
    has_word,
    kind_words,
    named_paths,
    pick_science,
    science_choices,
    words,
)

Rivals = dict[str | None, list[Layer]]


def rivals_by_band(layers: Sequence[Layer], bands: tuple[str, ...] | None) -> Rivals:
    """The layers that offer each band, in the tile's order. A band that none offers is left out."""
    if not bands:
        return _by_own_band(layers)
    offers = {band: [layer for layer in layers if layer.asked == band] for band in bands}
    rivals: Rivals = {}
    for band, offered in offers.items():
        # `--bands SCI` or `--bands 0` names the same extension in the file of every band.
        is_extension = band.isdigit() or all(_names_only_extension(each) for each in offered)
        if is_extension and len(bands) == 1 and len(by_band := _by_own_band(offered)) > 1:
            return by_band
        named = [layer for layer in offered if band_in_name(layer.plane.file, (band,))]
        stated = [layer for layer in offered if layer.band or layer in named]
        rivals[band] = named if len(named) == len(stated) > 0 else offered
    return {band: each for band, each in rivals.items() if each}


def choose_layer(rivals: Sequence[Layer], request: ImageRequest) -> Layer:
    """The science image among layers of one band on one grid.

    Raises:
        InputError: If neither their names nor their headers tell.
    """
    # Unpacking a file leaves its packed twin beside it, and the plain one is the quicker to read.
    twins = {_path_less_suffix(each): each for each in sorted(rivals, key=lambda e: -len(e.name))}
    left = [each for each in rivals if twins[_path_less_suffix(each)].name == each.name]
    names = describe(left)
    places = pick_science(names, request.science)
    if len(places) == 1:
        return left[places[0]]
    choices = science_choices([names[place] for place in places])
    remedy = f"choose with --science ({listing(choices)})" if choices else "give only one of them"
    files = listing(sorted(left[place].name for place in places), 6)
    if not request.bands and (bands := _distinct_words(left, choices)):
        remedy += f" or, if they are bands, give --bands {','.join(bands)}"
    raise InputError(
        f"{files} show the same field, and nothing says which is the science image; {remedy}"
    )


def describe(layers: Sequence[Layer]) -> list[str]:
    """For each, all that may say what it is: the end of its path, and its extension."""
    paths = named_paths([layer.plane.file for layer in layers])
    return [f"{path} {each.role}" for path, each in zip(paths, layers, strict=True)]


def _by_own_band(layers: Sequence[Layer]) -> Rivals:
    bands = [layer.band for layer in layers]
    if len({layer.name for layer in layers}) == 1 and len(set(bands) - {None}) == len(bands):
        return {layer.band: [layer] for layer in layers}  # in the order of their one file
    layers = [layer for layer in layers if layer.band or layer.asked or not layer.plane.index]
    # DES and HST give their detection images a band of their own.
    layers = [e for e in layers if not auxiliary_words(e.band or "", is_rival=True)] or layers
    by_key: dict[str | None, list[Layer]] = defaultdict(list)
    spellings: dict[str | None, str | None] = {}
    for layer in layers:
        band = layer.band or band_in_name(layer.plane.file)
        key = band and band_key(band)
        spellings.setdefault(key, band)
        by_key[key].append(layer)
    # A layer that names no band could be any of them.
    if None in by_key or not _differ_only_in_band(by_key):
        return {None: list(layers)}
    return {spellings[key]: by_key[key] for key in sorted(by_key, key=wavelength_order)}


def _differ_only_in_band(by_key: Rivals) -> bool:
    """Bands that only names give must be the names' one difference: `w1-img-u` is not in u."""
    kinds = [
        {frozenset(kind_words(words(stem(e.plane.file))) - {*words(key or "")}) for e in layers}
        for key, layers in by_key.items()
        if not any(layer.band for layer in layers)
    ]
    return not kinds or bool(set.intersection(*kinds))


def _names_only_extension(layer: Layer) -> bool:
    asked = layer.asked or ""
    return has_word(layer.role, asked) and not has_word(layer.band or "", asked)


def _distinct_words(layers: Sequence[Layer], choices: Sequence[str]) -> Sequence[str]:
    """`choices`, if each could be a band that one of `layers` has in its name."""
    named = {band_in_name(each.plane.file, tuple(choices)) for each in layers if not each.band}
    return sorted(choices) if len(named - {None}) == len(layers) else ()


def _path_less_suffix(layer: Layer) -> str:
    file = layer.plane.file
    return f"{file.path.removesuffix(file.name)}{stem(file)}"
