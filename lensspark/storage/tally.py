"""Accounting for every object of a run."""

from collections import Counter
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from lensspark.batches import count_values, is_among
from lensspark.errors import Status

_NAMED_PER_STATUS = 20


@dataclass
class Tally:
    """Rows by status.

    Attributes:
        named: For each status but `ok`, some of its objects, each with the reason.
        labelled: How many have a label.
    """

    statuses: Counter[str] = field(default_factory=Counter)
    named: dict[str, list[str]] = field(default_factory=dict)
    labelled: int = 0

    @property
    def total(self) -> int:
        return self.statuses.total()

    @property
    def usable(self) -> int:
        return self.statuses[Status.OK]

    def count(self, batch: pa.RecordBatch) -> None:
        """Count rows with `status`, `id` and `detail`."""
        is_ok = pc.equal(batch["status"], Status.OK.value)
        self.statuses[Status.OK.value] += is_ok.true_count
        self.labelled += (
            len(batch) - batch["label"].null_count if "label" in batch.schema.names else 0
        )
        if is_ok.true_count == len(batch):
            return
        faults = batch.select(["status", "id", "detail"]).filter(pc.invert(is_ok))
        for status, count in count_values(faults, "status").items():
            examples = faults.filter(is_among(faults["status"], [status]))[:_NAMED_PER_STATUS]
            self._record(status, count, [_name(row) for row in examples.to_pylist()])

    def add(self, other: "Tally") -> None:
        self.labelled += other.labelled
        for status, count in other.statuses.items():
            self._record(status, count, other.named.get(status, []))

    def lines(self) -> list[str]:
        """One line for each status, each followed by the objects that it names."""
        lines = []
        for status, count in sorted(
            (+self.statuses).items(), key=lambda item: item[0] != Status.OK
        ):
            named = self.named.get(status, [])
            lines += [f"  {count:,} {status}", *(f"      {name}" for name in named)]
            if len(named) == _NAMED_PER_STATUS < count:
                lines.append("      ... the table's `status` and `detail` columns name the rest")
        return lines

    def _record(self, status: str, count: int, named: list[str]) -> None:
        self.statuses[status] += count
        if named:
            self.named[status] = sorted({*self.named.get(status, ()), *named})[:_NAMED_PER_STATUS]


@dataclass
class Changes:
    """What a run did to a table, in rows.

    Attributes:
        amended: Those of the replaced that kept their pixels or score.
        spared: Stored rows that stayed, since the pixels to replace them could not be read.
    """

    added: int = 0
    replaced: int = 0
    removed: int = 0
    amended: int = 0
    spared: int = 0

    def add(self, other: "Changes") -> None:
        for name, count in vars(other).items():
            vars(self)[name] += count

    def __str__(self) -> str:
        return f"{self.added:,} added, {self.replaced:,} replaced, {self.removed:,} removed"


def _name(row: dict[str, str | None]) -> str:
    return ": ".join(filter(None, [row["id"], row["detail"]]))
