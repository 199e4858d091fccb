"""Gathering the votes of any grade files and tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from lensspark.batches import Lookup
from lensspark.catalog.formats.opening import suffixes_for
from lensspark.catalog.grades.sheet import Sheet, read_sheet
from lensspark.catalog.grades.votes import Reading, Vote, parse_votes
from lensspark.console import note
from lensspark.errors import InputError
from lensspark.files import find_files
from lensspark.spark.catalogs import Sources, is_table, open_catalog
from lensspark.spark.tables import TableLike, open_table

_PLACE = ("id", "ra", "dec")


@dataclass
class Ballots:
    """What some grade files hold.

    Attributes:
        votes: Each distinct one, with the file and line where it first stands.
        cast: How many rows were votes, repeats included.
    """

    origins: list[str] = field(default_factory=list)
    votes: dict[Vote, tuple[str, int]] = field(default_factory=dict)
    cast: int = 0
    ungraded: int = 0


def collect_ballots(
    sources: Sequence[TableLike], reading: Reading, catalog: Sources | None
) -> Ballots:
    """Read and check all of `sources`. `catalog` gives positions to the votes that have none."""
    ballots = Ballots()
    for sheet in (sheet for source in sources for sheet in _sheets(source, reading)):
        ballots.origins.append(sheet.origin)
        for line, vote in parse_votes(sheet, reading):
            ballots.ungraded += vote is None
            if vote:
                ballots.votes.setdefault(vote, (sheet.origin, line))
                ballots.cast += not vote.frozen
    if sources and not ballots.votes:
        raise InputError(
            f"{', '.join(ballots.origins)}: no row has a grade; there is nothing to add"
        )
    if catalog is not None:
        places = _look_up({vote.id for vote in ballots.votes if vote.ra is None}, catalog)
        ballots.votes = {
            vote._replace(**places.get(vote.id, {})) if vote.ra is None else vote: origin
            for vote, origin in ballots.votes.items()
        }
    if unplaced := {vote.id for vote in ballots.votes if vote.ra is None}:
        note(
            f"{len(unplaced):,} objects, such as {min(unplaced)!r}, have no position, so their "
            "labels follow their ids and will not carry to a new release; --catalog can place them"
        )
    return ballots


def _sheets(source: TableLike, reading: Reading) -> Iterator[Sheet]:
    if is_table(source):
        table = open_table(source)
        flat = pa.schema([each for each in table.schema if not pa.types.is_nested(each.type)])
        yield Sheet.of_table(table.stream(flat).gather(), str(table))
        return
    for file in find_files([str(source)], suffixes_for([str(source)])):
        yield read_sheet(file, reading.columns)


def _look_up(ids: set[str], catalog: Sources) -> dict[str, dict[str, Any]]:
    rows, _ = open_catalog(catalog, {}, (), _PLACE)
    wanted = Lookup(pa.table({"id": pa.array(ids, pa.string())}))
    placed = rows.map(wanted.join, rows.schema).gather().select(_PLACE).drop_null()
    return {row.pop("id"): row for row in placed.to_pylist()}
