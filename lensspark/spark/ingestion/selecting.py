"""Applying cuts to a catalogue, with few of the rejected rows ever reaching the JVM."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lensspark.catalog.cuts import Sieve
from lensspark.console import note
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.plan import as_conditions, columns_named, select_where
from lensspark.spark.stream import Stream

Stage: TypeAlias = Callable[[Stream], Stream]


@dataclass(frozen=True)
class Selection:
    """The rows of a catalogue that meet some SQL conditions.

    Attributes:
        tested: The columns that the conditions name, and `id`.
        rejected: The ids of the other rows.
    """

    catalog: Stream
    tested: set[str]
    conditions: Sequence[str] = ()
    sieve: Sieve | None = None
    rejected: DataFrame | None = None

    @classmethod
    def of(cls, catalog: Stream, options: IngestOptions) -> Self:
        """By `cuts` and `where`. Refuses a condition that does not fit the catalogue."""
        cuts = as_conditions(options.cuts)
        tested = {"id", *columns_named(catalog.schema, *cuts, options.where)}
        if not any([*cuts, options.where]):
            return cls(catalog, tested)
        from lensspark.catalog.cuts.parsing import make_sieve  # Its parser is slow to import.

        rows = catalog.scan(tested).frame()
        if not isinstance(options.cuts, str):
            cuts = _applicable(cuts, rows)
        conditions = list(filter(None, [*cuts, options.where]))
        _, rejected = select_where(rows, *conditions)
        return cls(catalog, tested, conditions, make_sieve(conditions, catalog.schema), rejected)

    def rows(self, pack: Stage, place: Stage) -> DataFrame:
        """The rows, after two steps that leave the `tested` columns alone."""
        sifted = pack(self.catalog.scan(self.catalog.schema.names, self.sieve))
        # Placing a row costs less than taking it back out of the JVM, if it is likely to stay.
        if not self.conditions or (self.sieve and self.sieve.is_tight):
            return self._meeting_conditions(place(sifted))
        return place(Stream.of(self._meeting_conditions(sifted))).frame()

    def has_distinct_ids(self) -> bool:
        """True only if each row surely has an id, and no other has the same."""
        ids = self.catalog.scan(self.tested, self.sieve)
        # Only a condition that was understood is known to choose the same rows each time.
        is_repeatable = self.sieve and self.sieve.is_tight
        rows = self._meeting_conditions(ids) if is_repeatable else ids.frame()
        copies = rows.groupBy(F.expr("if(id IS NULL, NULL, xxhash64(id)) AS hash")).count()
        return copies.where("count > 1 OR hash IS NULL").isEmpty()

    def _meeting_conditions(self, rows: Stream) -> DataFrame:
        frame = rows.frame()
        for condition in self.conditions:
            frame = frame.where(condition)
        return frame


def _applicable(cuts: list[str], catalog: DataFrame) -> list[str]:
    """Of a survey's list of cuts, those whose columns are in this one of its catalogues."""
    left_out = [cut for cut in cuts if _lacks_a_column(catalog, cut)]
    if left_out:
        note(f"The catalogue lacks columns, so these cuts do not apply: {'; '.join(left_out)}")
    return [cut for cut in cuts if cut not in left_out]


def _lacks_a_column(catalog: DataFrame, condition: str) -> bool:
    try:
        catalog.where(condition).schema  # noqa: B018 (Spark Connect analyses only when asked)
    except AnalysisException as error:
        return (error.getCondition() or "").startswith("UNRESOLVED_COLUMN")
    return False
