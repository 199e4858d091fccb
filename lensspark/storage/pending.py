"""The one rule for what a table lacks: each offered row, beside the stored row with its key."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import reduce
from operator import and_

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lensspark.batches import Lookup, is_among, with_columns
from lensspark.catalog.matching import ANOTHER_OBJECT_ARCSEC, lie_apart
from lensspark.errors import WITH_PIXELS, Status
from lensspark.storage import recipes
from lensspark.storage.schemas import KEY, OUTCOME, STORED, assemble, cutout_columns

Mask = NDArray[np.bool_]

# Any other status says only that the pixels could not be had.
JUDGED = (*WITH_PIXELS, Status.BLANK, Status.WRONG_SHAPE, Status.WRONG_SCALE)
_ROUNDING_ARCSEC = 0.01  # A catalogue that is saved again changes its last digits.
_LOGIT_ROUNDING = 1e-4  # Another processor sums in another order.
COMPARED = cutout_columns("id", "ra", "dec", "status", "bad_pixels", "padded", "digest", "recipe")


class Action(StrEnum):
    ADD = "add"
    REPLACE = "replace"
    AMEND = "amend"  # The stored pixels or score stay, under new labels or other columns.
    KEEP = "keep"
    REMOVE = "remove"
    LEAVE = "leave"  # A stored row that was not offered.


class Place(StrEnum):
    """Where an offered row lies, beside the stored one."""

    SAME = "same"
    ELSEWHERE = "elsewhere"
    UNKNOWN = "unknown"


PIECE = pa.field("_piece", pa.int32())  # Rows are committed by this number.
# Beside the action: whether this is the first row of its key, and then how many stored rows have
# that key; whether its position or repeated id goes unapplied; whether stored pixels stay that the
# run would not have cut.
DECISION = pa.schema(
    [
        STORED,
        *((name, pa.string()) for name in ("_action", "_place", "_stored_file")),
        *((name, pa.bool_()) for name in ("_is_first", "_is_held_back", "_is_uncut")),
        ("_stored_rows", pa.int64()),
    ]
)


@dataclass(frozen=True)
class Rule:
    """How one run's rows meet the stored ones.

    Offered rows may have the flags `_is_listed` (if not, the source has no record of the object, so
    its blanks mean nothing), `_is_settled` (known to be stored) and `_has_pixels` (whatever the
    status). Stored rows may have `_is_own`: they came from the very table that is offered.

    Attributes:
        facts: The columns that describe an object, and can change while its pixels do not.
        stated: The facts that the source has a column for. No other's blank replaces a value.
        settings: Further columns that must agree for a row to stay.
        removes: Whether the offer is a whole table, so that its own missing rows were deleted.
    """

    facts: Sequence[str] = ()
    stated: Collection[str] = ()
    settings: Collection[str] = ()
    removes: bool = False

    def decide(self, new: pa.Table, stored: pa.Table) -> list[pa.Table]:
        """`new`, completed from `stored` and with the columns of `DECISION`; and the rest.

        Both hold all the rows of their keys.
        """
        pairs = _Pairs(new, stored)
        new, old = pairs.new, pairs.old
        is_same = self._is_same(pairs)
        is_protected = pairs.is_valued & pairs.is_absent
        stays = (pairs.is_stored & (is_same | is_protected))[pairs.firsts]

        facts = self._facts(new, old)
        agrees = _all([_equal(facts[name], old[name]) for name in self.facts], len(new))
        if_staying = np.where(pairs.is_single & ~agrees, Action.AMEND, Action.KEEP)
        action = np.select(
            [pairs.is_outdone, stays, pairs.is_stored],
            [Action.KEEP, if_staying, Action.REPLACE],
            Action.ADD,
        )
        may_fail = (
            pairs.is_valued & (pairs.copies == 1) & is_among(new["status"], (None, *WITH_PIXELS))
        )
        decided = {
            **facts,
            **{name: pc.if_else(pairs.is_placed, new[name], old[name]) for name in ("ra", "dec")},
            PIECE.name: new[PIECE.name].take(pairs.firsts),
            STORED.name: self._stored(pairs, np.where(may_fail, if_staying, action), agrees),
            "_action": action,
            "_place": pairs.places(),
            "_stored_file": _column(old, "file"),
            "_is_first": pairs.is_first,
            "_is_held_back": stays & is_protected & (pairs.has_moved | (pairs.copies > 1)),
            "_is_uncut": stays & ~is_same & is_among(old["status"], [Status.OK]),
            "_stored_rows": pairs.stored_rows * pairs.is_first,
        }
        return [with_columns(new, decided), self._decide_unoffered(pairs.unoffered)]

    def schema(self, new: pa.Schema, stored: pa.Schema) -> pa.Schema:
        """The columns to keep of what `decide` gives."""
        facts = [(stored if name in stored.names else new).field(name) for name in self.facts]
        return pa.schema([*(f for f in new if f.name not in self.facts), *facts, *DECISION])

    def _stored(self, pairs: "_Pairs", if_absent: NDArray[np.str_], agrees: Mask) -> pa.StructArray:
        new, old = pairs.new, pairs.old
        agree = [_equal(new[n], old[n]) | np.asarray(old[n].is_null()) for n in self.settings]
        has_options = recipes.share_options(new, old) | np.asarray(new["status"].is_valid())
        is_alike = _all([pairs.is_single, ~pairs.has_moved, has_options, *agree], len(new))
        outcome = assemble(OUTCOME, old).take(pa.array(np.arange(len(new)), mask=~is_alike))
        fields = [
            pa.array(if_absent, pa.string()),
            pa.array(agrees),
            *(c.combine_chunks() for c in outcome.columns),
        ]
        return pa.StructArray.from_arrays(
            fields, fields=list(STORED.type), mask=pa.array(~pairs.is_stored)
        )

    def _is_same(self, pairs: "_Pairs") -> Mask:
        """Whether reading the offered pixels would give the stored row, or a worse one."""
        new, old = pairs.new, pairs.old
        has_same_status = _equal(new["status"], old["status"])
        is_unread = np.asarray(new["status"].is_null())
        has_digest = np.asarray(new["digest"].is_valid()) & is_among(new["status"], WITH_PIXELS)
        is_whole = is_among(old["status"], [Status.OK]) & is_among(old["bad_pixels"], [0.0])
        is_cut = recipes.match(new, old, is_whole) & ~is_among(old["status"], [Status.UNREADABLE])
        # A run that is given only this month's tiles must not trade a whole stamp for a padded one.
        is_cut |= is_whole & _flag(new, "padded") & recipes.share_options(new, old)
        has_same_digest = _equal(new["digest"], old["digest"]) & (
            _equal(new["bad_pixels"], old["bad_pixels"]) | np.asarray(new["bad_pixels"].is_null())
        )
        same = np.select([is_unread, has_digest], [is_cut, has_same_digest], has_same_status)
        agree = [_equal(new[name], old[name]) for name in self.settings]
        single = _flag(new, "_is_settled") | _all([same, ~pairs.has_moved, *agree], len(new))
        # Rows that share an id only say so, and there is nothing else in them to compare.
        repeated = (pairs.copies == pairs.stored_rows) & has_same_status & ~pairs.is_valued
        return np.where(pairs.is_single, single, repeated)

    def _facts(self, new: pa.Table, old: pa.Table) -> dict[str, pa.ChunkedArray]:
        is_listed = _flag(new, "_is_listed") | ("_is_listed" not in new.schema.names)
        facts = {}
        for name in self.facts:
            offered = _column(new, name, old[name].type)
            is_meant = pc.or_(offered.is_valid(), pa.array(is_listed & (name in self.stated)))
            facts[name] = pc.if_else(is_meant, offered, old[name])
        return facts

    def _decide_unoffered(self, stored: pa.Table) -> pa.Table:
        is_deleted = _flag(stored, "_is_own") & self.removes
        decided = {
            "_action": np.where(is_deleted, Action.REMOVE, Action.LEAVE),
            "_is_uncut": is_among(stored["status"], [Status.OK]),
            "_stored_rows": np.ones(len(stored), np.int64),
        }
        return with_columns(stored, decided)


class _Pairs:
    """Each offered row, beside the stored row with its key. The first of a key speaks for it.

    Attributes:
        new, old: The offered rows, and for each the stored one or a row of nulls.
        is_outdone: Offered with no pixels, beside an offered row of its key that has some.
        copies, stored_rows: How many rows have its key, on each side.
    """

    def __init__(self, new: pa.Table, stored: pa.Table) -> None:
        self.new = new = new.take(np.argsort(_is_absent(new), kind="stable"))
        stored = stored.take(np.argsort(~has_value(stored), kind="stable"))
        offered, kept = Lookup(new, KEY.name), Lookup(stored, KEY.name)
        found = kept.find(new)
        self.is_stored, self.stored_rows = found >= 0, np.append(kept.copies(), 0)[found]
        self.old = old = stored.take(pa.array(found, mask=found < 0))
        stored = with_columns(stored, {"_is_first": kept.firsts == np.arange(len(stored))})
        self.unoffered = stored.filter(~np.isin(kept.firsts, found))

        self.firsts, self.is_first = offered.firsts, offered.firsts == np.arange(len(new))
        self.is_absent, self.is_valued = _is_absent(new), has_value(old)
        self.is_outdone = self.is_absent & ~self.is_absent[self.firsts]
        self.copies = offered.copies(~self.is_outdone)
        self.is_single = (self.copies == 1) & (self.stored_rows == 1)
        self.is_placed = np.asarray(pc.and_(new["ra"].is_valid(), new["dec"].is_valid()))
        self.was_placed = np.asarray(pc.and_(old["ra"].is_valid(), old["dec"].is_valid()))
        self.has_moved = self.is_placed & ~self.was_placed | lie_apart(new, old, _ROUNDING_ARCSEC)

    def places(self) -> pa.Array:
        """Each row's `Place`. Null if it is new, or its table may move it where it likes."""
        is_far = lie_apart(self.new, self.old, ANOTHER_OBJECT_ARCSEC)
        is_known = self.is_placed & self.was_placed
        places = np.select([is_far, is_known], [Place.ELSEWHERE, Place.SAME], Place.UNKNOWN)
        return pa.array(places, mask=~self.is_stored | _flag(self.old, "_is_own"))


def has_value(rows: pa.Table | pa.RecordBatch) -> Mask:
    """Whether each row holds pixels, a score, or a status that was judged from its pixels."""
    return np.asarray(is_among(rows["status"], JUDGED) | _column(rows, "digest").is_valid())


def is_unchanged(rows: pa.RecordBatch) -> Mask:
    """Whether each new row, with `STORED`, came out as the one that it replaces."""
    stored = pa.record_batch(rows[STORED.name].flatten(), schema=pa.schema(STORED.type))
    new = assemble(OUTCOME, rows)
    logit, before = (np.asarray(each["logit"], np.float64) for each in (new, stored))
    is_close = np.isclose(logit, before, rtol=_LOGIT_ROUNDING, atol=_LOGIT_ROUNDING, equal_nan=True)
    equal = [_equal(new[name], stored[name]) for name in ("status", "digest", "bad_pixels")]
    return _all([is_among(stored["has_same_facts"], [True]), is_close, *equal], len(rows))


def _is_absent(offered: pa.Table) -> Mask:
    """A null status means that the pixels are yet to be read."""
    return ~(_flag(offered, "_has_pixels") | is_among(offered["status"], (None, *JUDGED)))


def _column(rows: pa.Table, name: str, kind: pa.DataType | None = None) -> pa.ChunkedArray:
    column = rows[name] if name in rows.schema.names else pa.nulls(len(rows))
    return column.cast(kind) if kind else column


def _flag(rows: pa.Table, name: str) -> Mask:
    return np.asarray(_column(rows, name, pa.bool_()).fill_null(False))


def _equal(one: pa.ChunkedArray, other: pa.ChunkedArray) -> Mask:
    """Null equals null, and NaN equals NaN."""
    if pa.types.is_nested(one.type):  # Arrow cannot compare lists row by row.
        pairs = zip(one.to_pylist(), other.to_pylist(), strict=True)
        return np.array([repr(left) == repr(right) for left, right in pairs], bool)
    both_null = pc.and_(one.is_null(nan_is_null=True), other.is_null(nan_is_null=True))
    return np.asarray(pc.or_(pc.equal(one, other).fill_null(False), both_null))


def _all(masks: Sequence[Mask], length: int) -> Mask:
    return reduce(and_, masks, np.ones(length, bool))
