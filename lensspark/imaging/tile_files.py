"""Choosing, by their names, which of a survey's files may be its tiles."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from lensspark.errors import InputError
from lensspark.files import File
from lensspark.imaging.bands import band_key, group_by_band, plain_band
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.science import is_auxiliary, named_paths, with_word


def select_tile_files(
    files: Sequence[File], request: ImageRequest, name_pattern: str | None = None
) -> tuple[list[File], list[File]]:
    """The files whose headers are worth reading, and those named as something other than science.

    Args:
        name_pattern: A regular expression searched for in each file name, with a group `tile`
            and optional groups `band` and `version`. If it fits any, the others are left out, and
            the highest version of each band wins.
    """
    newest = name_pattern and _newest(files, request.bands, _compile(name_pattern))
    named = with_word(newest or files, request.science)
    science = [
        file
        for file, path in zip(named, named_paths(named), strict=True)
        if not _is_auxiliary(path, request.science)
    ]
    in_bands = {file for _, group in group_by_band(science, request.bands) for file in group}
    return sorted(in_bands), sorted({*files} - {*science})


def _is_auxiliary(path: str, science: str | None) -> bool:
    """By its name, or by a folder with no other name than `weights` or the like."""
    *folders, name = path.split("/")
    return any(is_auxiliary(part, science) for part in (name, *filter(str.isalpha, folders)))


def _newest(
    files: Iterable[File], bands: tuple[str, ...] | None, pattern: re.Pattern[str]
) -> list[File]:
    versions: dict[tuple[str, str], dict[str, list[File]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        if match := pattern.search(file.name):
            parts = match.groupdict("")
            tile = parts["tile"], band_key(parts.get("band", ""))
            versions[tile][_natural_order(parts.get("version", ""))].append(file)
    named = {band for _, band in versions}
    wanted = set[str]()
    for asked in map(band_key, bands or ()):
        wanted |= named & {asked} or {band for band in named if plain_band(band) == asked}
    wanted = wanted or named  # Their headers may spell the bands otherwise.
    return [
        file
        for (_, band), by_version in versions.items()
        if band in wanted or not band
        for file in by_version[max(by_version)]
    ]


def _compile(name_pattern: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(name_pattern)
    except re.error as error:
        raise InputError(
            f"the tile name pattern {name_pattern} is not a regular expression: {error}"
        ) from None
    if "tile" not in pattern.groupindex:
        raise InputError(f"the tile name pattern {name_pattern} needs a group (?P<tile>...)")
    return pattern


def _natural_order(version: str) -> str:
    """A key by which v10 follows v9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), version)
