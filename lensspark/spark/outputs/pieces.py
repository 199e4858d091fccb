"""What is committed together, as planned and as it turns out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensspark.batches import Batches, is_among
from lensspark.spark.stream import Stream
from lensspark.storage.pending import Action, has_value, is_unchanged
from lensspark.storage.schemas import STORED, assemble
from lensspark.storage.tally import Changes, Tally


@dataclass(frozen=True)
class Piece:
    """What to commit together.

    Attributes:
        rows: New rows. `STORED` is null for those whose key the table lacks.
        edits: The keys of stored rows, each once, with the `_action` and `STORED` for them.
        facts: The columns of `edits` that an amended row takes.
        changes: All but the rows added, if every row of `rows` is written.
    """

    rows: Sequence[Stream]
    edits: Stream | None = None
    facts: Sequence[str] = ()
    changes: Changes = field(default_factory=Changes)


@dataclass
class Staged:
    """Computed rows.

    Attributes:
        spared: The ids of those left out so that a stored value stays, with what to do instead.
        unchanged: How many came out as they are stored. They are written for their bookkeeping.
    """

    tally: Tally = field(default_factory=Tally)
    spared: dict[str, str] = field(default_factory=dict)
    unchanged: int = 0

    def sift(self, batches: Batches) -> Batches:
        """Count `batches`, and pass on the rows to write."""
        for batch in batches:
            self.tally.count(batch)
            if STORED.name not in batch.schema.names:
                yield batch
                continue
            is_guarded = is_among(_if_absent(batch), (Action.KEEP, Action.AMEND))
            if (is_spared := is_guarded & ~has_value(batch)).any():
                rows = batch.filter(is_spared)
                self.spared |= zip(
                    rows["id"].to_pylist(), _if_absent(rows).to_pylist(), strict=True
                )
                batch = batch.filter(~is_spared)
            self.unchanged += int(is_unchanged(batch).sum())
            yield batch

    def add(self, other: "Staged") -> None:
        self.tally.add(other.tally)
        self.spared |= other.spared
        self.unchanged += other.unchanged

    def spare(self, edits: Stream | None) -> Stream | None:
        """`edits`, with the spared rows kept or amended where they were to be replaced."""
        ids = list(self.spared)

        def revise(rows: pa.RecordBatch) -> pa.RecordBatch:
            actions = np.where(is_among(rows["id"], ids), _if_absent(rows), rows["_action"])
            return assemble(rows.schema, rows, {"_action": actions}).filter(actions != Action.KEEP)

        return edits.map(revise, edits.schema) if edits and ids else edits

    def changes(self, planned: Changes) -> Changes:
        spared, amended = len(self.spared), list(self.spared.values()).count(Action.AMEND)
        added = self.tally.total - (planned.replaced - planned.amended)
        replaced = planned.replaced - spared + amended - self.unchanged
        return Changes(added, replaced, planned.removed, planned.amended + amended, spared)


def _if_absent(rows: pa.RecordBatch) -> pa.Array:
    return pc.struct_field(rows[STORED.name], "if_absent")
