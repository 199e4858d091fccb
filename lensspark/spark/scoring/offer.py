"""A table of cutouts as an offer to a score table."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensspark.batches import Lookup, is_among, with_columns
from lensspark.errors import WITH_PIXELS, Status
from lensspark.storage.pending import has_value
from lensspark.storage.schemas import KEY, with_key

SOURCE = ("source", "source_link")


@dataclass(frozen=True)
class Offer:
    """What the rule needs to know of a table of cutouts.

    Attributes:
        own: Each stored `source` and `source_link` that names this very table.
        files: Each `FILE`, with its `PIECE` and whether it `_is_settled`.
        has_labels: If it has none, and had none, its blanks mean nothing.
    """

    name: str | None
    link: str | None
    own: Collection[tuple[str | None, str | None]]
    files: Lookup
    has_labels: bool

    def mark(self, new: pa.Table, stored: pa.Table) -> tuple[pa.Table, pa.Table]:
        """Add the flags that `Rule` describes, and the statuses of blank and repeated ids."""
        own = pa.table({name: [each[n] for each in self.own] for n, name in enumerate(SOURCE)})
        is_own = Lookup(with_key(own, SOURCE), KEY.name).find(with_key(stored, SOURCE)) >= 0
        stored = with_columns(stored, {"_is_own": is_own})
        old = Lookup(stored, KEY.name).partners(new)
        is_own = is_among(old["_is_own"], [True])
        has_moved = is_own & ~is_among(old["source_link"], [None, self.link])

        is_usable = is_among(new["status"], WITH_PIXELS)
        is_blank = is_usable & np.asarray(new["id"].is_null())
        is_repeated = is_usable & (Lookup(new, KEY.name).copies(is_usable) > 1)
        status, detail = new["status"], new["detail"]
        for applies, fault, reason in (
            (is_repeated, Status.DUPLICATE_ID, "several rows have this id"),
            (is_blank, Status.MISSING_ID, "a row with no id"),
        ):
            status, detail = pc.if_else(applies, fault, status), pc.if_else(applies, reason, detail)
        # Another table's row with no pixels has no say over a scored object.
        has_say = is_usable | is_own | ~has_value(old)
        columns = {
            "status": status,
            "detail": detail,
            "label": pc.if_else(has_say, new["label"], None),
            "source": pc.if_else(has_moved, pa.scalar(self.name, pa.string()), None),
            "source_link": pc.if_else(has_moved, pa.scalar(self.link, pa.string()), None),
            "_is_listed": has_say & self.has_labels,
            "_has_pixels": is_usable & ~is_blank,
        }
        return self.files.join(with_columns(new, columns)), stored
