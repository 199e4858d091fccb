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
from lensspark.errors import Status
from lensspark.storage import recipes
from lensspark.storage.schemas import IF_ABSENT, KEY, cutout_columns

Mask = NDArray[np.bool_]

# Any other status says only that the pixels could not be had.
JUDGED = (Status.OK, Status.BLANK, Status.WRONG_SHAPE, Status.WRONG_SCALE)
COMPARED = cutout_columns("id", "ra", "dec", "status", "padded", "digest", "recipe")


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
DECISION = pa.schema(
    [
        IF_ABSENT,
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
        settings: Further columns that must agree, where they are stored, for a row to stay.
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
        stored = stored.take(np.argsort(~has_value(stored), kind="stable"))
        new = new.take(np.argsort(_is_absent(new), kind="stable"))
        by_key, offered = Lookup(_with_repeats(stored), KEY.name), Lookup(new, KEY.name)
        old, is_own = by_key.partners(new), _flag(stored, "_is_own")
        is_stored, is_valued = np.asarray(old[KEY.name].is_valid()), has_value(old)
        firsts = offered.find(new)
        is_absent = _is_absent(new)
        is_outdone = is_absent & ~is_absent[firsts]  # by an offered row with its key and pixels
        copies = np.bincount(firsts, ~is_outdone, len(new))[firsts]
        stored_rows = np.asarray(old["_rows"].fill_null(0))

        is_placed = np.asarray(pc.and_(new["ra"].is_valid(), new["dec"].is_valid()))
        has_moved = is_placed & ~(_equal(new["ra"], old["ra"]) & _equal(new["dec"], old["dec"]))
        is_single = (copies == 1) & (stored_rows == 1)
        is_same = np.where(
            is_single,
            _flag(new, "_is_settled") | (self._has_same_value(new, old) & ~has_moved),
            (copies == stored_rows) & _equal(new["status"], old["status"]) & ~is_valued,
        )
        stays = (is_stored & (is_same | (is_valued & is_absent)))[firsts]

        facts = self._facts(new, old)
        differs = is_single & ~_all([_equal(facts[n], old[n]) for n in self.facts], len(new))
        unchanged = np.where(differs, Action.AMEND, Action.KEEP)
        action = np.select(
            [is_outdone, stays, is_stored], [Action.KEEP, unchanged, Action.REPLACE], Action.ADD
        )
        is_guarded = is_valued & (copies == 1) & is_among(new["status"], (None, Status.OK))
        both_placed = is_placed & np.asarray(old["ra"].is_valid())
        place = np.where(lie_apart(new, old, ANOTHER_OBJECT_ARCSEC), Place.ELSEWHERE, Place.SAME)
        decided = {
            **facts,
            **{name: pc.if_else(is_placed, new[name], old[name]) for name in ("ra", "dec")},
            PIECE.name: new[PIECE.name].take(firsts),
            "_action": action,
            "_if_absent": pa.array(np.where(is_guarded, unchanged, action), mask=~is_stored),
            "_place": pa.array(
                np.where(both_placed, place, Place.UNKNOWN),
                mask=~is_stored | _flag(old, "_is_own"),
            ),
            "_stored_file": _column(old, "file"),
            "_is_first": firsts == np.arange(len(new)),
            "_is_held_back": stays & is_valued & is_absent & (has_moved | (copies > 1)),
            "_is_uncut": stays & ~is_same & is_among(old["status"], [Status.OK]),
            "_stored_rows": np.where(firsts == np.arange(len(new)), stored_rows, 0),
        }
        unoffered = offered.find(stored) < 0
        others = self._decide_unoffered(stored.filter(unoffered), is_own[unoffered])
        return [with_columns(new, decided), others]

    def schema(self, new: pa.Schema, stored: pa.Schema) -> pa.Schema:
        """The columns to keep of what `decide` gives."""
        facts = [(stored if name in stored.names else new).field(name) for name in self.facts]
        return pa.schema([*(f for f in new if f.name not in self.facts), *facts, *DECISION])

    def _has_same_value(self, new: pa.Table, old: pa.Table) -> Mask:
        """Whether reading the offered pixels would give the stored row, or a worse one."""
        is_unread = np.asarray(new["status"].is_null())
        has_digest = np.asarray(new["digest"].is_valid()) & is_among(new["status"], [Status.OK])
        is_cut = recipes.match(new, old) & ~is_among(old["status"], [Status.UNREADABLE])
        # A run that is given only this month's tiles must not trade a whole stamp for a padded one.
        is_whole = is_among(old["status"], [Status.OK]) & ~_flag(old, "padded")
        is_cut |= is_whole & _flag(new, "padded") & recipes.share_options(new, old)
        same = np.select(
            [is_unread, has_digest],
            [is_cut, _equal(new["digest"], old["digest"])],
            _equal(new["status"], old["status"]),
        )
        agree = [_equal(new[n], old[n]) | np.asarray(old[n].is_null()) for n in self.settings]
        return _all([same, *agree], len(new))

    def _facts(self, new: pa.Table, old: pa.Table) -> dict[str, pa.ChunkedArray]:
        is_listed = _flag(new, "_is_listed") | ("_is_listed" not in new.schema.names)
        facts = {}
        for name in self.facts:
            offered = _column(new, name, old[name].type)
            is_meant = pc.or_(offered.is_valid(), pa.array(is_listed & (name in self.stated)))
            facts[name] = pc.if_else(is_meant, offered, old[name])
        return facts

    def _decide_unoffered(self, stored: pa.Table, is_own: Mask) -> pa.Table:
        firsts = Lookup(stored, KEY.name).find(stored)
        decided = {
            "_action": np.where(is_own & self.removes, Action.REMOVE, Action.LEAVE),
            "_is_first": firsts == np.arange(len(stored)),
            "_is_uncut": is_among(stored["status"], [Status.OK]),
            "_stored_rows": np.ones(len(stored), np.int64),
        }
        return with_columns(stored, decided)


def has_value(rows: pa.Table | pa.RecordBatch) -> Mask:
    """Whether each row holds pixels, a score, or a status that was judged from its pixels."""
    return np.asarray(is_among(rows["status"], JUDGED) | _column(rows, "digest").is_valid())


def _is_absent(offered: pa.Table) -> Mask:
    """A null status means that the pixels are yet to be read."""
    return ~(_flag(offered, "_has_pixels") | is_among(offered["status"], (None, *JUDGED)))


def _with_repeats(rows: pa.Table) -> pa.Table:
    firsts = Lookup(rows, KEY.name).find(rows)
    return with_columns(rows, {"_rows": np.bincount(firsts, minlength=len(rows))[firsts]})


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
