"""Finding again the table that a score came from, though either may have moved."""

import math
import posixpath
from collections.abc import Iterator

from lensspark import stores
from lensspark.spark.locations import locate
from lensspark.spark.tables import Table, find_table


def link_to(table: Table, scores: str) -> str | None:
    """A `source_link`: the table's path from the score table if it has one, `#`, and its id."""
    if table.name is None:
        return None
    is_relative = _root(table.name) is not None and _root(table.name) == _root(scores)
    path = posixpath.relpath(f"/{table.name}", f"/{scores}") if is_relative else table.name
    return f"{path}#{table.birth.uuid}"


def find_source(source: str | None, link: str | None, scores: str | None) -> Table | None:
    """The table that rows of the score table `scores` name, else any that has taken its place."""
    uuid, successor = link and link.rpartition("#")[2], None
    for table in filter(None, map(find_table, map(locate, _places(source, link, scores)))):
        if uuid in (None, table.birth.uuid):
            return table
        successor = successor or table
    return successor


def came_from(table: Table, source: str | None, link: str | None, scores: Table) -> bool:
    """Whether `table` is the very one that these rows name: not a copy, nor a successor."""
    if table.name is None or link is None:
        return source is not None and source == table.name and table.birth.time <= _unlinked(scores)
    if link == link_to(table, str(scores)):
        return True
    if link.rpartition("#")[2] != table.birth.uuid:
        return False
    found = find_source(source, link, scores.name)
    is_there = found and found.birth.uuid == table.birth.uuid
    return found.name == table.name if found and is_there else bool(table.birth.uuid)


def _unlinked(scores: Table) -> float:
    """When rows with no link, as lensspark 0.1.0 wrote them, can last have been added."""
    for commit in scores.history():
        is_ours = "lensspark" in (commit.get("userMetadata") or "")
        if not is_ours and commit.get("operation", "").startswith(("WRITE", "CREATE")):
            return float(commit["timestamp"])
    return math.inf


def _places(source: str | None, link: str | None, scores: str | None) -> Iterator[str]:
    if link and link.startswith("..") and scores and (root := _root(scores)) is not None:
        below = f"{scores.removeprefix(root)}/{link.rpartition('#')[0]}"
        yield root + posixpath.normpath(below)
    if source:
        yield source


def _root(location: str) -> str | None:
    """The bucket, or "" for a disk; None for a name."""
    if stores.is_in_bucket(location):
        return "/".join(location.split("/")[:3])
    return "" if location.startswith("/") else None
