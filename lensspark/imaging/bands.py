"""Band names: their spellings, and how file names carry them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import zip_longest

from lensspark.errors import Status, Unusable
from lensspark.files import File

FITS_SUFFIXES = tuple(
    f".{kind}{packing}" for kind in ("fits", "fit", "fts") for packing in ("", ".gz", ".bz2", ".fz")
)
SUFFIXES = (*FITS_SUFFIXES, ".png", ".jpg", ".jpeg", ".npy")
# In order of wavelength.
COMMON_BANDS = (*"UGRI", "VIS", "Z", "Y", "NIR_Y", "J", "NIR_J", "H", "NIR_H", "K", "KS")
_SPACE_BAND = r"F\d{3,4}(?:W2?|M|N|X|LP)|W[1-4]"  # of HST, JWST and WISE

_JWST_AMONG_HST = re.compile("F(277W|322W2|323N|356W|405N|444W|466N|470N|560W|770W)")

_NUMBERED_BAND = re.compile(r"band[-_]?\d+$", re.IGNORECASE)  # as a folder
_SUFFIX = re.compile(f"({'|'.join(map(re.escape, SUFFIXES))})$", re.IGNORECASE)
_PLAIN_BAND = re.compile(rf"(?<![A-Z0-9])(?:({_SPACE_BAND}|VIS|KS|[UGZYJHK])|([RI])2?)(?![A-Z0-9])")


def band_key(name: str) -> str:
    """One spelling for `NIR-Y`, `nir_y` and `NIR Y`."""
    return name.upper().replace("-", "_").replace(" ", "_")


def plain_band(name: str) -> str | None:
    """The band in a filter's name, in upper case: G for `DECAM_g`, `HSC-G` and `g DECam c0001`."""
    found = _PLAIN_BAND.search(name.upper())
    return found and (found[1] or found[2])


def is_band(name: str) -> bool:
    """Whether `name` is a band that most astronomers would know, and nothing more."""
    return bool(_band_word(None).fullmatch(name))


def wavelength_order(band: str | None) -> tuple[float, str]:
    """A key that sorts bands from blue to red, and those that it does not know last."""
    plain = plain_band(band or "") or ""
    if plain in COMMON_BANDS:
        return COMMON_BANDS.index(plain), band or ""
    number = int(digits[0]) if (digits := re.search(r"\d{3,4}", plain)) else 10_000
    # JWST's filters, and HST's infrared ones, are named in tens of nanometres; most others in one.
    return number * (10 if _is_infrared(plain, number) else 1), band or ""


def _is_infrared(band: str, number: int) -> bool:
    return (
        number < 218 or bool(_JWST_AMONG_HST.match(band)) or (band.endswith("M") and number < 500)
    )


def band_in_name(file: File, bands: tuple[str, ...] | None = None) -> str | None:
    """The one of `bands` that a file's name or folder holds; by default any, as it is spelled."""
    split = _split_band(file, bands)
    return split and split[0]


def ends_in_another_band(file: File, band: str) -> bool:
    """Whether a file's name, such as `J1_g`, denies that it is in the well-known `band`."""
    last = re.split(r"[-_.]", stem(file))[1:][-1:]
    is_stated = is_band(band) and any(map(is_band, last))
    return is_stated and plain_band(last[0]) != plain_band(band)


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
    # Beside HSC-G, the other bands are spelled HSC-R, HSC-I and so on.
    prefixes = {band_key(band).rpartition("_")[0] for band in bands} - {""}
    alike = tuple(f"{prefix}_{band}" for prefix in sorted(prefixes) for band in COMMON_BANDS)
    for file in others:
        siblings = (_split_band(file, each) for each in {alike or None, None} if groups)
        if not any(sibling and sibling[1] in groups for sibling in siblings):
            entries.append((stem(file), (file,)))
    return sorted(entries)


def bands_by_file(
    files: Sequence[File], bands: tuple[str, ...] | None
) -> list[tuple[File, tuple[str, ...] | None]]:
    """The bands to take from each file of one group, in the order asked."""
    if len(files) == 1:
        return [(files[0], bands)]
    if not bands:
        return [(file, (band,) if (band := band_in_name(file)) else None) for file in files]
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


def _split_band(file: File, bands: tuple[str, ...] | None) -> tuple[str, tuple[str, str]] | None:
    """The band that a path names, and the (folder, name) that its companions share."""
    pattern = _band_word(bands)
    folder, name = file.path.rpartition("/")[0], stem(file)
    parent = folder.rpartition("/")[2]
    if words := list(pattern.finditer(name)):
        word = words[-1]
        if bands and len(word[0]) == 1 and _band_word(None).search(name, word.end()):
            return None  # HIGH-Z_g is in g.
        before, after = name[: word.start()], name[word.end() :]
        name = (before[:-1] + after if before else after[1:]) or parent
    elif whole := pattern.fullmatch(parent):
        word = whole
    else:
        return None
    band = next((band for band in bands or () if band_key(band) == band_key(word[0])), word[0])
    return band, (_band_word(None).sub("", pattern.sub("", _NUMBERED_BAND.sub("", folder))), name)


@lru_cache
def _band_word(bands: tuple[str, ...] | None) -> re.Pattern[str]:
    # A number picks a cube's plane: in a file name it is part of the id.
    names = [band_key(band) for band in bands or COMMON_BANDS if not band.isdigit()]
    names.sort(key=len, reverse=True)
    spellings = "|".join(re.escape(name).replace("_", "[-_ ]") for name in names) or "(?!)"
    spellings += "" if bands else f"|{_SPACE_BAND}"
    return re.compile(f"(?<![^-_./])(?:{spellings})(?![^-_./])", re.IGNORECASE)
