"""Which of a user's columns hold the id, the position, the label, the group and the score."""

import re
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TypeAlias

from lensspark.catalog.storable import legal_name
from lensspark.errors import InputError
from lensspark.settings import suggest

# A role that several columns play together has their names, parted by commas.
Roles: TypeAlias = Mapping[str, str]
Given: TypeAlias = Mapping[str, str | None]
NONE_GIVEN: Given = MappingProxyType({})
UNIT_IN_NAME = re.compile(r"[\[(]([^\])]*)[\])]")

# In order of preference, as `_spelling` writes them. Euclid's lens release leaves blanks in
# object_id but not in id_str; a logit keeps the order that a saturated probability loses.
# Add new ones last, and no ids: a rerun would find other ids, and store every object twice.
_SPELLINGS = {
    "id": "id idstr objectid objid sourceid srcid targetid galaxyid galid lensid candidateid "
    "coaddobjectid lsid ident identifier name objectname objname iauname designation "
    "filename number",
    "ra": "ra rightascension radeg raj2000 ra2000 raicrs coordra alphaj2000 alphawinj2000 "
    "alphasky targetra objra rahms ramean rastack ira skycentroidra skycentroidicrsra skycoordra "
    "coordsra radegrees radegree rarad rahours raj2000deg j2000ra objectra "
    "lensra ralens galra ragal alphapeakj2000",
    "dec": "dec declination decdeg decj2000 dej2000 dec2000 decicrs deicrs dedeg coorddec "
    "deltaj2000 deltawinj2000 deltasky targetdec objdec decdms decl de decmean decstack idec "
    "idecl skycentroiddec skycentroidicrsdec skycoorddec coordsdec decdegrees decdegree decrad "
    "derad decj2000deg de2000 decl2000 j2000dec objectdec lensdec declens galdec "
    "decgal deltapeakj2000",
    "label": "label islens lens truth ytrue truelabel grade expertgrade",
    "group": "group groupid field fieldid tile tileindex tileid",
    "score": "logit logits score probs prob probability plens lensprobability lensprob "
    "prediction pred yscore ypred",
}
_ONLY_WHEN_ASKED = ("group", "score")
# Ids only for want of positions: beside those, they more often name the mosaic.
_NAMES_OF_IMAGES = "imageid imgid imagename cutoutid stampid filepath imagepath imgpath path file"
# In photutils's and JWST's catalogues, which have these, `label` numbers the segments.
_OF_SEGMENTS = {"xcentroid", "skycentroid", "skycentroidra", "segmentflux", "bboxxmin"}
_AXES = {"ra": "ra|alpha", "dec": "decl?|de|delta"}
_NOT_A_PLACE = re.compile(r"err|ivar|sig|unc|corr|cov|pm|off|^e_|^d_?(ra|de)", re.IGNORECASE)


def find_roles(
    names: Iterable[str], origin: str, given: Given = NONE_GIVEN, is_one_of_several: bool = False
) -> dict[str, str]:
    """The column that plays each role, for the roles that have one.

    `given` names columns outright. Group and score are sought by their usual spellings only where
    it has them as keys, but a column called `group` is always the group. `is_one_of_several`
    says that other tables are read with this one.
    """
    names = list(names)
    is_by_position = given.get("id") == "ra,dec"
    named = {**given, "id": None} if is_by_position else given
    roles = {role: _named(name, names, origin) for role, name in named.items() if name is not None}
    # Of `ra` and `RA [hms]`, the plain one wins. A column given one role is not guessed another,
    # unless it bears that role's very name.
    free = [name for name in names if name not in roles.values() and not _is_sign(name)]
    spelled = {_spelling(name): name for name in reversed(free)}
    spelled |= {name: name for name in names if name in _SPELLINGS}
    roles = _in_parts(names) | roles
    if spelled.keys() & _OF_SEGMENTS:
        spelled.pop("label", None)
    for role in _SPELLINGS.keys() - roles.keys():
        if found := [spelled[word] for word in _sought(role, given) if word in spelled]:
            roles[role] = found[0]
    if not roles.keys() & {"ra", "dec"} and len(matched := _of_matched_tables(names)) == 1:
        roles |= matched[0]
    if not named.get("id"):
        roles["id"] = "" if is_by_position else _key(roles, spelled, is_one_of_several)
    for role, name in roles.items():
        if names.count(name) > 1:
            raise InputError(f"{origin}: two columns are named {name!r}; keep one as the {role}")
    return {role: roles[role] for role in _SPELLINGS if roles.get(role)}


def role_columns(roles: Roles, names: Sequence[str]) -> list[str]:
    """Those of `names` that `roles` are read from, each once."""
    parts = (part for name in roles.values() for part in parts_of(name, names))
    return list(dict.fromkeys(parts))


def parts_of(name: str, names: Sequence[str]) -> list[str]:
    """The one column of `names`, or the several, that a role's `name` stands for."""
    return [name] if name in names else name.split(",")


def count_roles(names: Iterable[str], given: Given) -> int:
    """How many of `names` could play a role: what tells a catalogue's header from its title."""
    known = {spelling for role in _SPELLINGS for spelling in _sought(role, given)}
    known.update(_NAMES_OF_IMAGES.split(), ("ra1", "dec1", "rah", "ded"))
    for name in filter(None, given.values()):
        known.update(map(_spelling, [name, *name.split(",")]))
    return len(known.intersection(map(_spelling, names)))


def ask_for_positions(names: Iterable[str]) -> str:
    """The remedy for a catalogue whose positions are needed and were not found."""
    names = [name for name in names if name not in _AXES and not _NOT_A_PLACE.search(name)]
    ra, dec = (
        [name for name in names if re.search(f"(?i)^.?({axis})|(_|\\b)({axis})|({axis})$", name)]
        for axis in _AXES.values()
    )
    if not (ra and dec):
        return "name the columns of positions with --ra-col and --dec-col"
    return (
        f"choose the positions with --ra-col ({' or '.join(ra[:6])}) and --dec-col "
        f"({' or '.join(dec[:6])})"
    )


def _key(roles: Roles, spelled: Mapping[str, str], is_one_of_several: bool) -> str:
    """The id that `roles` has, unless it is a count that restarts; "" for ids from positions."""
    name, has_position = roles.get("id", ""), roles.keys() >= {"ra", "dec"}
    if _spelling(name) == "objid":  # The Legacy Surveys count from 0 in each brick.
        keys = [key for word, key in spelled.items() if re.fullmatch(r"lsid(dr\d+)?", word)]
        if brick := spelled.get("brickid", spelled.get("brickname")):
            keys.append(",".join(filter(None, [spelled.get("release"), brick, name])))
        return keys[0] if keys else name
    if _spelling(name) == "number" and is_one_of_several and has_position:
        return ""  # SExtractor counts from 1 in each image.
    if name:
        return name
    words = [] if has_position else _NAMES_OF_IMAGES.split()
    if has_position and (table := re.search(r"(?<=_)[\dxy]$", roles["ra"])):
        words = [word + table[0] for word in _SPELLINGS["id"].split()]
    return next((spelled[word] for word in words if word in spelled), "")


def _of_matched_tables(names: Sequence[str]) -> list[dict[str, str]]:
    """The positions in a join, where TOPCAT and astropy add `_1` and `_2`, and pandas `_x`."""
    tables: dict[str, dict[str, str]] = {}
    for name in names:
        stem, _, table = name.rpartition("_")
        for axis in _AXES:
            if re.fullmatch(r"[\dxy]", table) and _spelling(stem) in _SPELLINGS[axis].split():
                tables.setdefault(table, {}).setdefault(axis, name)
    return [position for position in tables.values() if len(position) == 2]


def _in_parts(names: Sequence[str]) -> dict[str, str]:
    """Positions that are split into columns, such as RAh, RAm, RAs and DE-, DEd, DEm, DEs."""
    spelled = {_spelling(name): name for name in names if not _is_sign(name)}
    if spelled.keys() & _SPELLINGS["ra"].split() or not spelled.keys() >= {"rah", "ram"}:
        return {}
    ra = [spelled.get(f"ra{part}") for part in "hms"]
    dec = [spelled.get(f"de{part}", spelled.get(f"dec{part}")) for part in "dms"]
    if not all(dec[:2]):
        return {}
    sign = next(filter(_is_sign, names), None)
    return {"ra": ",".join(filter(None, ra)), "dec": ",".join(filter(None, [sign, *dec]))}


def _is_sign(name: str) -> bool:
    return bool(re.fullmatch(r"(?i)dec?([-_]|_?sign|_?sgn)", name))


def _sought(role: str, given: Given) -> list[str]:
    if role in given or role not in _ONLY_WHEN_ASKED:
        return _SPELLINGS[role].split()
    return ["group"] if role == "group" else []


def _spelling(name: str) -> str:
    return re.sub(r"[\W_]", "", UNIT_IN_NAME.sub("", name).lower())


def _named(wanted: str, names: list[str], origin: str) -> str:
    if wanted in names:
        return wanted
    for name in names:
        if legal_name(name).lower() == legal_name(wanted).lower():
            return name
    if "," in wanted:
        return ",".join(_named(part.strip(), names, origin) for part in wanted.split(","))
    raise InputError(f"{origin} has no column {wanted!r}; {suggest(wanted, names)}")
