"""HATS: a catalogue as Parquet files by HEALPix pixel, among margins, indexes and maps.

    collection.properties       names the catalogue, if the folder is a collection
    NAME/hats.properties        or `properties`: the kind of table, and its columns of positions
    NAME/dataset/Norder=k/Dir=d/Npix=n.parquet      a leaf, or a folder Npix=n/ of them

A margin cache is laid out just as its catalogue is, and repeats some of its rows.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lensspark import stores
from lensspark.catalog.formats.opening import naming
from lensspark.catalog.formats.parquet import read_footer
from lensspark.catalog.formats.table import Table
from lensspark.catalog.roles import Given
from lensspark.errors import InputError
from lensspark.files import File

_LEAF = re.compile(r"(.*)/dataset/(?:Norder=\d+/Dir=\d+/Npix=\d+(?:/[^/_])?|index/part\.)[^/]*")
_PROPERTY = re.compile(r"\s*(\w+)\s*[=:]\s*(.*\S)")
_CATALOGUES = ("object", "source")
LEAF_SUFFIXES = (".parquet", ".parq", ".pq")
_PART_BYTES = 128 << 20


@dataclass(frozen=True)
class Hats:
    """One table in the HATS layout. Of a partial download, the leaves that are there."""

    folder: str
    properties: dict[str, str]
    leaves: Sequence[File]

    @property
    def kind(self) -> str:
        return self.properties.get("dataproduct_type", "object")

    def with_positions(self, given: Given) -> Given:
        """`given`, with the catalogue's own choice of ra and dec where it makes none."""
        own = {role: self.properties.get(f"hats_col_{role}") for role in ("ra", "dec")}
        return {**given, **{role: name for role, name in own.items() if not given.get(role)}}

    def open(self) -> Table:
        """All the leaves as one table. They share their columns, so only one footer is read."""
        with naming(self.leaves[0]):
            schema, first, _ = read_footer(self.leaves[0])
        shares = (
            replace(first, file=leaf).divided(1 + leaf.size // _PART_BYTES) for leaf in self.leaves
        )
        return schema, [piece for pieces in shares for piece in pieces]


def find_hats(files: Sequence[File], source: str) -> Hats | None:
    """The HATS catalogue among the `files` of one `source`; None if no file is a leaf."""
    leaves = defaultdict(list)
    for file in files:
        if found := _LEAF.fullmatch(file.path):
            leaves[found[1]].append(file)
    tables = [
        Hats(folder, _properties(folder, "hats.properties", "properties"), its)
        for folder, its in leaves.items()
    ]
    if not tables:
        return None
    catalogues = [table for table in tables if table.kind in _CATALOGUES]
    if not catalogues:
        raise InputError(
            f"{tables[0].folder} is a HATS table of the kind {tables[0].kind!r}, and not a "
            "catalogue; name the folder of the catalogue that it belongs to"
        )
    if len(catalogues) > 1:
        catalogues = [each for each in catalogues if not _is_secondary(each)] or catalogues
    if len(catalogues) > 1:
        folders = ", ".join(each.folder for each in catalogues[:5])
        raise InputError(f"{source} holds several HATS catalogues ({folders}); name one of them")
    return catalogues[0]


def _is_secondary(table: Hats) -> bool:
    """Whether it lies in a collection that is about another table."""
    collection, name = posixpath.split(table.folder)
    primary = _properties(collection, "collection.properties").get("hats_primary_table_url", name)
    return posixpath.basename(primary.rstrip("/")) != name


def _properties(folder: str, *names: str) -> dict[str, str]:
    """The settings in the first of these Java properties files that `folder` has."""
    filesystem, path = stores.filesystem(folder)
    for name in names:
        with naming(File(f"{folder}/{name}", 0, "")):
            if filesystem.isfile(f"{path}/{name}"):
                text = filesystem.cat_file(f"{path}/{name}").decode("utf-8-sig", "replace")
                return {m[1]: m[2] for m in map(_PROPERTY.match, text.splitlines()) if m}
    return {}
