"""Finding again the table that a score came from, though either may have moved."""

import math

from lensspark import stores
from lensspark.spark.locations import locate
from lensspark.spark.tables import Table, find_table


def link_to(table: Table, scores: str) -> str | None:
    """A `source_link`: the table's path from the score table if it has one, `#`, and its id."""
    return table.name and f"{stores.relative(table.name, scores)}#{table.birth.uuid}"


def find_source(source: str | None, link: str | None, scores: str | None) -> Table | None:
    """The table that rows of the score table `scores` name, else any that has taken its place."""
    way, _, uuid = (link or "").rpartition("#")
    places = dict.fromkeys(filter(None, [stores.absolute(way, scores or ""), source]))
    successor = None
    for table in filter(None, (find_table(locate(each)) for each in places if each[:2] != "..")):
        if uuid in ("", table.birth.uuid):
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
