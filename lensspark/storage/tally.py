"""Accounting for every object of a run."""

from collections import Counter
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from lensspark.errors import Status

_NAMED_PER_STATUS = 20


@dataclass
class Tally:
    """Rows by status.

    Attributes:
        named: For each status but `ok`, some of its objects, each with the reason.
    """

    statuses: Counter[str] = field(default_factory=Counter)
    named: dict[str, list[str]] = field(default_factory=dict)

    @property
    def total(self) -> int:
        return self.statuses.total()

    @property
    def usable(self) -> int:
        return self.statuses[Status.OK]

    def count(self, batch: pa.RecordBatch) -> pa.BooleanArray:
        """Count rows with `status`, `id` and `detail`, and return which of them are usable."""
        is_ok = pc.equal(batch["status"], Status.OK.value)
        self.statuses[Status.OK.value] += is_ok.true_count
        if is_ok.true_count < len(batch):
            faults = batch.select(["status", "id", "detail"]).filter(pc.invert(is_ok))
            for status in faults["status"].unique():
                rows = faults.filter(pc.equal(faults["status"], status))
                examples = rows.slice(0, _NAMED_PER_STATUS).to_pylist()
                self._record(status.as_py(), len(rows), [_name(row) for row in examples])
        return is_ok

    def _record(self, status: str, count: int, named: list[str]) -> None:
        self.statuses[status] += count
        if named:
            self.named[status] = sorted({*self.named.get(status, ()), *named})[:_NAMED_PER_STATUS]

    def add(self, other: "Tally") -> None:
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


def _name(row: dict[str, str | None]) -> str:
    return ": ".join(filter(None, [row["id"], row["detail"]]))
