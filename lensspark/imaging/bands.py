"""Band names: their spellings, and how file names carry them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import zip_longest

from lensspark.errors import Status, Unusable
from lensspark.files import File

FITS_SUFFIXES = tuple(
    f".{kind}{packing}" for kind in ("fits", "fit", "fts") for packing in ("", ".gz", ".fz")
)
SUFFIXES = (*FITS_SUFFIXES, ".png", ".jpg", ".jpeg", ".npy")
COMMON_BANDS = (*"UGRIZYJHK", "KS", "VIS", "NIR_Y", "NIR_J", "NIR_H")

_SUFFIX = re.compile(f"({'|'.join(map(re.escape, SUFFIXES))})$", re.IGNORECASE)
_AUXILIARY = re.compile(
    r"(^|[_.])(PSF|RMS|FLAGS?|MASK|WEIGHTS?|WHT|ERR|ERROR|SIGMA|VAR|VARIANCE|IVAR|INVVAR|DQ|SEG|CTX)"
    r"\d*($|[_.])"
)


def band_key(name: str) -> str:
    """One spelling for `NIR-Y`, `nir_y` and `NIR Y`."""
    return name.upper().replace("-", "_").replace(" ", "_")


def is_auxiliary(name: str) -> bool:
    """Whether an extension's or a file's name says that it is a PSF, a noise map or a mask."""
    return bool(_AUXILIARY.search(band_key(name)))


def stem(file: File) -> str:
    """A file's name less its image suffixes. Other dots stay, since ids hold them."""
    return _SUFFIX.sub("", file.name)


def group_by_band(
    files: Iterable[File], bands: tuple[str, ...] | None
) -> list[tuple[str, tuple[File, ...]]]:
    """(name, files) for each object or tile, sorted, with its files in the order of `bands`.

    A band that is a word of a file's name, or is its folder, is not part of the name, and files
    that differ only in it go together. Their siblings in other common bands are left out.
    """
    if not bands:
        return sorted((stem(file), (file,)) for file in files)
    groups: dict[tuple[str, str], dict[str, list[File]]] = defaultdict(
        lambda: {band: [] for band in bands}
    )
    others = []
    for file in sorted(files):
        if split := _split_band(file, bands):
            band, identity = split
            groups[identity][band].append(file)
        else:
            others.append(file)
    entries = [
        (name, tuple(file for file in together if file))
        for (_, name), by_band in groups.items()
        for together in zip_longest(*by_band.values())
    ]
    for file in others:
        sibling = _split_band(file, COMMON_BANDS) if groups else None
        if not (sibling and sibling[1] in groups):
            entries.append((stem(file), (file,)))
    return sorted(entries)


def bands_by_file(
    files: Sequence[File], bands: tuple[str, ...] | None
) -> list[tuple[File, tuple[str, ...] | None]]:
    """The bands to take from each file of one group, in the order asked."""
    if not bands or len(files) == 1:
        return [(file, bands) for file in files]
    named = {split[0]: file for file in files if (split := _split_band(file, bands))}
    if not named and len(files) == len(bands):
        named = dict(zip(bands, files, strict=True))
    if missing := [band for band in bands if band not in named]:
        raise Unusable(
            Status.MISSING_BAND,
            f"{files[0].path} has no companion file for band {', '.join(missing)}; "
            "add it, or leave the band out of --bands",
        )
    return [(named[band], (band,)) for band in bands]


def _split_band(file: File, bands: tuple[str, ...]) -> tuple[str, tuple[str, str]] | None:
    """The band that a path names, and the (folder, name) that its companions share."""
    pattern = _band_word(bands)
    folder, name = file.path.rpartition("/")[0], stem(file)
    parent = folder.rpartition("/")[2]
    if words := list(pattern.finditer(name)):
        word = words[-1]
        before, after = name[: word.start()], name[word.end() :]
        name = (before[:-1] + after if before else after[1:]) or parent
    elif whole := pattern.fullmatch(parent):
        word = whole
    else:
        return None
    band = next(band for band in bands if band_key(band) == band_key(word[0]))
    return band, (_band_word((*bands, *COMMON_BANDS)).sub("", folder), name)


@lru_cache
def _band_word(bands: tuple[str, ...]) -> re.Pattern[str]:
    # A number picks a cube's plane: in a file name it is part of the id.
    names = sorted((band_key(band) for band in bands if not band.isdigit()), key=len, reverse=True)
    spellings = "|".join(re.escape(name).replace("_", "[-_ ]") for name in names) or "(?!)"
    return re.compile(f"(?<![^-_./])(?:{spellings})(?![^-_./])", re.IGNORECASE)
