"""Sorting a survey's files into tiles by their names."""

import re
from collections import defaultdict
from collections.abc import Iterable

from lensspark.errors import InputError
from lensspark.files import File
from lensspark.imaging.bands import band_key, group_by_band, is_auxiliary, stem


def group_tiles(
    files: Iterable[File], bands: tuple[str, ...] | None, name_pattern: str | None = None
) -> list[tuple[File, ...]]:
    """The files of each tile, in the order of `bands`. Other bands' files are left out.

    Args:
        name_pattern: A regular expression searched for in each file name, with a group `tile`
            and optional groups `band` and `version`. Files that do not match are left out, and
            the highest version of each band wins. Without it, files go together as stamps do,
            less those whose names say that they are weights, masks or PSFs.
    """
    if name_pattern is not None:
        return _group_by_pattern(files, bands, _compile(name_pattern))
    files = list(files)
    science = [file for file in files if not is_auxiliary(stem(file))]
    return [group for _, group in group_by_band(science or files, bands)]


def _group_by_pattern(
    files: Iterable[File], bands: tuple[str, ...] | None, pattern: re.Pattern[str]
) -> list[tuple[File, ...]]:
    matches = [
        (match.groupdict(""), file) for file in files if (match := pattern.search(file.name))
    ]
    matches.sort(key=lambda match: (_natural_order(match[0].get("version", "")), match[1]))
    tiles: dict[str, dict[str, File]] = defaultdict(dict)
    for parts, file in matches:
        tiles[parts["tile"]][band_key(parts.get("band", ""))] = file
    wanted = list(map(band_key, bands)) if bands and "band" in pattern.groupindex else None
    groups = (
        tuple(by_band[band] for band in wanted or sorted(by_band) if band in by_band)
        for _, by_band in sorted(tiles.items())
    )
    return [group for group in groups if group]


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
