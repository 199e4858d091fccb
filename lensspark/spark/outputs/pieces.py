"""What is committed together, as planned and as it turns out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from lensspark.batches import Batches, is_among
from lensspark.spark.stream import Stream
from lensspark.storage.pending import Action, has_value
from lensspark.storage.schemas import IF_ABSENT, assemble
from lensspark.storage.tally import Changes, Tally


@dataclass(frozen=True)
class Piece:
    """What to commit together.

    Attributes:
        rows: New rows. `IF_ABSENT` is null for those whose key the table lacks.
        edits: The keys of stored rows, each once, with the `_action` and `IF_ABSENT` for them.
        facts: The columns of `edits` that an amended row takes.
        changes: All but the rows added, if every row of `rows` is written.
    """

    rows: Sequence[Stream]
    edits: Stream | None = None
    facts: Sequence[str] = ()
    changes: Changes = field(default_factory=Changes)


@dataclass
class Staged:
    """Computed rows, and the ids of those that are left out so that a stored value stays."""

    tally: Tally = field(default_factory=Tally)
    spared: dict[str, str] = field(default_factory=dict)

    def sift(self, batches: Batches) -> Batches:
        """Count `batches`, and pass on the rows to write."""
        for batch in batches:
            self.tally.count(batch)
            if IF_ABSENT.name not in batch.schema.names:
                yield batch
                continue
            is_guarded = is_among(batch[IF_ABSENT.name], (Action.KEEP, Action.AMEND))
            if (is_spared := is_guarded & ~has_value(batch)).any():
                rows = batch.filter(is_spared).to_pydict()
                self.spared |= dict(zip(rows["id"], rows[IF_ABSENT.name], strict=True))
                batch = batch.filter(~is_spared)
            yield batch

    def add(self, other: "Staged") -> None:
        self.tally.add(other.tally)
        self.spared |= other.spared

    def spare(self, edits: Stream | None) -> Stream | None:
        """`edits`, with the spared rows kept or amended where they were to be replaced."""
        ids = list(self.spared)

        def revise(rows: pa.RecordBatch) -> pa.RecordBatch:
            actions = np.where(is_among(rows["id"], ids), rows[IF_ABSENT.name], rows["_action"])
            return assemble(rows.schema, rows, {"_action": actions}).filter(actions != Action.KEEP)

        return edits.map(revise, edits.schema) if edits and ids else edits

    def changes(self, planned: Changes) -> Changes:
        spared, amended = len(self.spared), list(self.spared.values()).count(Action.AMEND)
        added = self.tally.total - (planned.replaced - planned.amended)
        replaced = planned.replaced - spared + amended
        return Changes(added, replaced, planned.removed, planned.amended + amended, spared)
