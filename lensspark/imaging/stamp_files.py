"""Sorting loose files into objects by their names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from lensspark.files import File
from lensspark.imaging.bands import (
    band_in_name,
    band_key,
    group_by_band,
    is_band,
    stem,
    wavelength_order,
)
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.science import (
    PLAIN,
    auxiliary_words,
    is_science_word,
    named_paths,
    with_word,
    words,
)


def group_stamps(
    files: Iterable[File], request: ImageRequest
) -> list[tuple[str, tuple[File, ...]]]:
    """Each object's name and its files, one a band, sorted. Weights and PSFs are left out."""
    science = _without_companions(with_word(list(files), request.science), request.science)
    if request.science == PLAIN:
        science = _plain_only(science)
    bands = request.bands
    if not bands or names_science(bands):
        bands = _bands_in_names(science) or bands
    return group_by_band(science, bands)


def _plain_only(files: Sequence[File]) -> list[File]:
    """Leave out each file whose name is another's with one more word."""
    names = set(map(stem, files))
    shorter = (re.fullmatch(r"(.+)[-_.][A-Za-z]+", stem(file)) for file in files)
    return [f for f, name in zip(files, shorter, strict=True) if not (name and name[1] in names)]


def names_science(bands: tuple[str, ...]) -> bool:
    """Whether --bands only names the science extension, which each band's file has."""
    return len(bands) == 1 and is_science_word(bands[0])


def _without_companions(files: Sequence[File], science: str | None) -> list[File]:
    """`J1_wht` is no object if there is a `J1` or a `J1_sci`; `noise_3` alone may well be one."""
    names = named_paths(files)
    kinds = [{*auxiliary_words(name, is_rival=True)} - {*words(science or "")} for name in names]
    if not any(kinds):
        return list(files)
    siblings: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for place, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        own = (word for word in words(name) if word not in kind and word != "MAP")
        shared = (word for word in own if not is_science_word(word) and not is_band(word))
        siblings[tuple(shared)].append(place)
    companions: set[str] = set()
    for places in siblings.values():
        if len(places) > 1 and any(not kinds[place] for place in places):
            companions.update(*(kinds[place] for place in places))
    return [file for file, kind in zip(files, kinds, strict=True) if not kind & companions]


def _bands_in_names(files: Sequence[File]) -> tuple[str, ...] | None:
    """The bands, if every name has one and some objects have several files that differ in it."""
    found: dict[str, str] = {}
    for file in files:
        if (band := band_in_name(file)) is None:
            return None
        found.setdefault(band_key(band), band)
    bands = tuple(sorted(found.values(), key=wavelength_order))
    return bands if len(bands) > 1 and len(group_by_band(files, bands)) < len(files) else None
