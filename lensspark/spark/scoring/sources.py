"""Finding again the table that a score came from, though either may have moved."""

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
    return f"{path}#{table.uuid}"


def find_source(source: str | None, link: str | None, scores: str | None) -> Table | None:
    """The table that rows of the score table `scores` name, if it is still there."""
    uuid = link and link.rpartition("#")[2]
    found = (find_table(locate(place)) for place in _places(source, link, scores))
    return next((table for table in found if table and uuid in (None, table.uuid)), None)


def came_from(table: Table, source: str | None, link: str | None, scores: str) -> bool:
    """Whether `table` is the very one that these rows name: not a copy, nor a successor."""
    if table.name is None or link is None:
        return source is not None and source == table.name
    if link == link_to(table, scores) or link.rpartition("#")[2] != table.uuid:
        return link == link_to(table, scores)
    found = find_source(source, link, scores)
    return found.name == table.name if found else bool(table.uuid)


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
