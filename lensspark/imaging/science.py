"""Telling the science image from the weights, masks and models beside it, by what names say."""

import re
from collections.abc import Sequence
from itertools import chain, pairwise, takewhile

from lensspark.files import File
from lensspark.imaging.bands import stem

PLAIN = "plain"  # For --science: the name that has no word of its own.

_SCIENCE = re.compile(r"SCI|SCIENCE|DATA|IMAGES?|IMG|FLUX|(BG|BKG|SKY)SUB|DR[CZ]|I2D")
_NEUTRAL = {"MOSAIC", "COADD", "STACK", "MAP", "PRIMARY"}
_AUXILIARY = re.compile(
    r"(PSF|COPSF|PSFSIZE|RMS|FLAG|MASK|MSK|MASKBIT|BPM|WEIGHT|WEIGHTMAP|WEI|WHT|WGT|ERR|ERROR|SIGMA"
    r"|UNCERT|UNCERTAINTY|VAR|VARIANCE|IVAR|INVVAR|DQ|DQMASK|SEG|SEGM|SEGMAP|SEGMENTATION|CTX|NOISE"
    r"|MODEL|BLOBMODEL|RESID|RESIDUAL|CHI2|DEPTH|GALDEPTH|NEXP|EXPMAP|EXPWT|BGMOD|BKG|BKGD"
    r"|BACKGROUND|TRANSMISSION|ANCILLARY)S?\d*"
)
# These could as well be part of a field's name, so they count only against a rival.
_DOUBTFUL = re.compile(
    r"WT|CON|CONF|M?COV|M?UNC|SIG|STD|EXP|NUM|AREA|DET|DETECTION|TOTAL|NOBKG|TEMPLATE|SKY"
)
_APPLIED = re.compile(r"[A-Z]+[^A-Z0-9](?=(SUB|SUBTRACTED|MATCH|MATCHED|CORRECTED)(?![A-Z]))")
_WORD = re.compile(r"[A-Z0-9]+")
_SERIAL = re.compile(r"(?!I2D$).*\d.*|[A-F]{6,}")  # tile numbers, dates and hashes


def words(name: str) -> list[str]:
    """In upper case. What a `psf_matched` or `bkg_sub` image was treated with is left out."""
    return _WORD.findall(_APPLIED.sub("", name.upper()))


def has_word(name: str, word: str) -> bool:
    """Whether `word`, which may be several, is in `name` in any case and punctuation."""
    wanted, own = ("_".join(_WORD.findall(each.upper())) for each in (word, name))
    return f"_{wanted}_" in f"_{own}_"


def named_paths(files: Sequence[File]) -> list[str]:
    """Each file's path from the folder that holds them all, less its suffixes."""
    paths = [file.path for file in files] or [""]
    pairs = zip(min(paths).split("/")[:-1], max(paths).split("/")[:-1], strict=False)
    shared = sum(len(one) + 1 for one, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    return [file.path[shared:].removesuffix(file.name) + stem(file) for file in files]


def with_word(files: Sequence[File], word: str | None) -> Sequence[File]:
    """The files that --science names. If none has the word, it may name an extension."""
    if not word or word.isdigit():
        return files
    paths = zip(files, named_paths(files), strict=True)
    return [file for file, path in paths if has_word(path, word)] or files


def auxiliary_words(name: str, is_rival: bool = False) -> list[str]:
    """The words that say a PSF, a noise map, a mask or a model."""
    return [
        word
        for word in words(name)
        if _AUXILIARY.fullmatch(word) or (is_rival and _DOUBTFUL.fullmatch(word))
    ]


def is_auxiliary(name: str, science: str | None = None) -> bool:
    """Whether an extension's or a file's name has such a word, other than the user's `science`."""
    return any(word not in words(science or "") for word in auxiliary_words(name))


def is_science_word(word: str) -> bool:
    return bool(_SCIENCE.fullmatch(word.upper()))


def without_science_word(name: str) -> str:
    """`J0123` for `J0123_sci`."""
    parts = re.fullmatch(r"(.+)[-_.]([^-_.]+)", name)
    return parts[1] if parts and is_science_word(parts[2]) else name


def own_words(names: Sequence[str]) -> list[list[str]]:
    """For each name, the words that not all the others have."""
    split = list(map(words, names))
    shared = set(split[0]).intersection(*split)
    return [[word for word in each if word not in shared] for each in split]


def kind_words(own: Sequence[str]) -> set[str]:
    """Those of a name's words that could say what kind of image it is."""
    return {word for word in own if not _SERIAL.fullmatch(word)} - _NEUTRAL


def pick_science(names: Sequence[str], science: str | None = None) -> list[int]:
    """Of the names of rival images, the places of those that may be the science image.

    The answer never depends on their order: if several are left, the user must choose.
    """
    own = own_words(names)
    kinds = list(map(kind_words, own))
    places = range(len(names))
    for preferred in (
        [n for n in places if science == PLAIN and not own[n]],
        [n for n in places if kinds[n] == {"DRC"}],  # HST's drz, with charge transfer corrected
        [n for n in places if kinds[n] and all(map(is_science_word, kinds[n]))],
        [n for n in places if not auxiliary_words(" ".join(own[n]), is_rival=True)],
    ):
        if 0 < len(preferred) < len(names):
            return [preferred[n] for n in pick_science([names[n] for n in preferred], science)]
    return list(places)


def science_choices(names: Sequence[str]) -> list[str]:
    """For each of these rivals, the value of --science that singles it out, or comes nearest."""
    choices = []
    for name, own in zip(names, own_words(names), strict=True):
        spelled = re.findall(r"[A-Za-z0-9]+", name)
        phrases = [word for word in spelled if word.upper() in own]
        phrases.sort(key=lambda word: word.upper() not in kind_words(own))
        pairs = [f"{one}-{other}" for one, other in pairwise(spelled)]
        unique = (p for p in (*phrases, *pairs) if sum(has_word(each, p) for each in names) == 1)
        if not own:
            choices.append(PLAIN)
        elif choice := next(chain(unique, phrases), None):
            choices.append(choice)
    return [] if choices.count(PLAIN) > 1 else list(dict.fromkeys(choices))
