"""What every kind of output does."""

from abc import ABC, abstractmethod
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lensspark.errors import Status
from lensspark.spark.joins import matching
from lensspark.spark.locations import Location
from lensspark.spark.stream import Stream
from lensspark.spark.tables import Table
from lensspark.storage.snapshot import Format
from lensspark.storage.tally import Tally


class Output(ABC):
    """A table open for writing.

    Attributes:
        stored: What it holds now, or None if it does not exist yet.
        tally: The rows that this run has written.
        up_to_date: How many rows this run found done already. The caller sets it.
        spared: How many stored rows stayed, since what would have replaced them was unusable.
        notes: A writer's cache of facts about the rows, lost if anyone else changes the table.
    """

    def __init__(self, location: Location, stored: Table | None, format: Format) -> None:
        self.location, self.stored, self.format = location, stored, format
        self.tally = Tally()
        self.up_to_date = self.spared = 0
        self.notes: dict[str, Any] = {}

    @property
    def has_usable_rows(self) -> bool:
        return bool(self.tally.usable or self.up_to_date)

    @abstractmethod
    def write(
        self, rows: Stream, stale: DataFrame | None = None, guarded: DataFrame | None = None
    ) -> None:
        """Add `rows`, and remove the stored rows that equal a row of `stale` in all its columns.

        An unusable row whose `id` is in `guarded` is counted, but the stored row stays instead.
        """

    def abandon_staged(self) -> None:  # noqa: B027 (a table that stages nothing does nothing)
        """Forget the rows that were written but not yet committed."""

    def save_notes(self) -> None:  # noqa: B027 (a table with nowhere to keep them does nothing)
        """Keep `notes` with the table as it is now."""

    def rows_done(self) -> int:
        return self.tally.total

    def _spare(
        self, rows: DataFrame, stale: DataFrame, guarded: DataFrame
    ) -> tuple[DataFrame, DataFrame]:
        """`rows` and `stale`, less the guarded objects that `rows` has no pixels for."""
        unusable = rows.where(F.col("status") != Status.OK.value).select("id")
        spared = matching(unusable, guarded, "left_semi").distinct()
        self.spared += spared.count()
        return matching(rows, spared, "left_anti"), matching(stale, spared, "left_anti")
