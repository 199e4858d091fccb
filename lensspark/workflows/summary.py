"""What a run that writes a table reports."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import ParamSpec, Protocol, Self

from pyspark.sql import DataFrame

from lensspark.errors import InputError
from lensspark.spark.failures import plain_errors
from lensspark.spark.outputs.base import Output
from lensspark.spark.tables import Table, open_table
from lensspark.storage.tally import Changes, Tally

P = ParamSpec("P")


@dataclass(frozen=True)
class Summary:
    """The totals of one run.

    Attributes:
        unreadable: The reason for each input file that it passed over.
        rejected: The ids that its selection left out.
    """

    verb: str
    output: Output
    unreadable: Sequence[str]
    seconds: float
    rejected: DataFrame | None = None

    @classmethod
    def of(
        cls,
        verb: str,
        output: Output,
        unreadable: Sequence[str],
        started: float,
        rejected: DataFrame | None = None,
    ) -> Self:
        return cls(verb, output, unreadable, time.monotonic() - started, rejected)

    @property
    def out(self) -> str:
        return self.output.location.text

    @property
    def stored(self) -> Table | None:
        return self.output.stored

    @property
    def tally(self) -> Tally:
        return self.output.tally

    @property
    def changes(self) -> Changes:
        return self.output.changes

    @property
    def up_to_date(self) -> int:
        return self.output.up_to_date

    def __str__(self) -> str:
        lines = [
            f"{self.verb} {self.tally.total:,} objects into {self.out} in {self.seconds:.1f} s"
        ]
        lines += self.tally.lines()
        if self.changes.spared:
            lines.append(f"  {self.changes.spared:,} of the unusable keep what they had before")
        if self.changes.amended:
            lines.append(f"  {self.changes.amended:,} had only a label or other column changed")
        if self.up_to_date:
            lines.append(f"  {self.up_to_date:,} more were up to date")
        if self.unreadable:
            lines.append(f"  {len(self.unreadable):,} file(s) passed over, to be tried next time")
            lines += [f"      {reason}" for reason in self.unreadable]
        return "\n".join([*lines, f"  Rows: {self.changes}"])


class Outcome(Protocol):
    """What a verb returns that has written the table `out`. It prints as the run's totals."""

    @property
    def out(self) -> str: ...

    @property
    def stored(self) -> Table | None: ...


def returning_table(run: Callable[P, Outcome]) -> Callable[P, DataFrame]:
    """The Python form of a verb: print its totals, and return the table that it wrote."""

    @wraps(run)
    def verb(*args: P.args, **kwargs: P.kwargs) -> DataFrame:
        summary = run(*args, **kwargs)
        print(summary)
        with plain_errors():
            return (summary.stored or open_table(summary.out)).published()

    return verb


def piece_bytes(piece_gb: float, output: Output) -> int | None:
    """Input bytes for each core between commits. Parquet has no log, so it takes one commit."""
    if not piece_gb > 0:
        raise InputError(f"piece_gb is {piece_gb}; it must be above 0")
    return max(1, int(piece_gb * 1e9)) if output.format == "delta" else None
