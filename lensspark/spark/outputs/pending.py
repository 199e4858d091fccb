"""Applying the rule for what is pending to a whole source and a whole table."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lensspark.batches import Batches, is_among
from lensspark.catalog.matching import ANOTHER_OBJECT_ARCSEC
from lensspark.console import note
from lensspark.errors import InputError, Status
from lensspark.spark.outputs.base import Output
from lensspark.spark.outputs.pieces import Piece
from lensspark.spark.stream import Stream, cogroup
from lensspark.storage.pending import COMPARED, PIECE, Action, Place, Rule
from lensspark.storage.schemas import KEY, STORED, assemble
from lensspark.storage.tally import Changes

_TO_WRITE = (Action.ADD, Action.REPLACE)
_TO_EDIT = (Action.REPLACE, Action.AMEND, Action.REMOVE)


class Kind(NamedTuple):
    """What the rule's decisions are counted by."""

    piece: int | None
    action: str
    status: str | None
    place: str | None
    is_first: bool
    is_held_back: bool | None
    is_uncut: bool
    stored_rows: int


class Pending:
    """The rule's decisions on every offered and stored row, and their `counts` by `Kind`."""

    def __init__(self, rows: Stream, output: Output, rule: Rule) -> None:
        self.rows, self._output, self._rule = rows, output, rule
        counted = ("_action", "status", "_place", "_is_first", "_is_held_back", "_is_uncut")
        counts = rows.count(PIECE.name, *counted, "_stored_rows")
        self.counts = Counter({Kind(*kind): count for kind, count in counts.items()})

    def count(self, test: Callable[[Kind], object]) -> int:
        return sum(count for kind, count in self.counts.items() if test(kind))

    def example(self, column: str, value: object) -> dict[str, Any]:
        """The least by id of the rows that have this value."""
        schema = pa.schema([each for each in self.rows.schema if not pa.types.is_nested(each.type)])
        rows = self.rows.where(column, [value]).select(schema)
        firsts = rows.map(lambda batch: batch.sort_by("id")[:1], schema).gather()
        return dict(firsts.sort_by("id").to_pylist()[0])

    def pieces(self, read: Callable[[Stream], Sequence[Stream]]) -> list[Piece]:
        """Each piece that has rows to write, which `read` makes from its decisions.

        Rows are amended and removed with the last.
        """
        numbers = sorted({k.piece or 0 for k in self.counts if k.action in _TO_WRITE}) or [-1]
        pieces = []
        for number in numbers:
            rows = read(self.rows.where(PIECE.name, [number])) if number >= 0 else []
            changes = self._changes(number, is_last := number == numbers[-1])
            edits = self._edits(number, is_last) if changes != Changes() else None
            pieces.append(Piece(rows, edits, self._rule.facts, changes))
        return pieces

    def _changes(self, number: int, is_last: bool) -> Changes:
        replacing = [k for k in self.counts if (k.action, k.piece) == (Action.REPLACE, number)]
        new = sum(self.counts[kind] for kind in replacing)
        old = sum(self.counts[kind] * kind.stored_rows for kind in replacing)
        amended = self.count(lambda kind: kind.action == Action.AMEND and is_last)
        removed = self.count(lambda kind: kind.action == Action.REMOVE and is_last)
        return Changes(0, min(new, old) + amended, removed + max(old - new, 0), amended)

    def _edits(self, number: int, is_last: bool) -> Stream:
        names = dict.fromkeys([*self._output.key, *self._rule.facts, "_action"])
        schema = pa.schema([*map(self.rows.schema.field, names), STORED, KEY])

        def choose(rows: pa.RecordBatch) -> pa.RecordBatch:
            is_replaced = is_among(rows["_action"], [Action.REPLACE])
            is_due = np.where(is_replaced, is_among(rows[PIECE.name], [number]), is_last)
            return assemble(schema, rows).filter(is_due)

        return self.rows.where("_action", _TO_EDIT).where("_is_first", [True]).map(choose, schema)


def to_write(decisions: Stream) -> Stream:
    return decisions.where("_action", _TO_WRITE)


@contextmanager
def find_pending(
    offered: Stream,
    output: Output,
    columns: pa.Schema,
    rule: Rule,
    mark: Callable[[pa.Table, pa.Table], tuple[pa.Table, pa.Table]] = lambda *both: both,
) -> Iterator[Pending]:
    """Decide on each of `offered`, and tell `output` how many need nothing done.

    Args:
        columns: Those that `output` has or is about to gain.
        mark: Changes offered and stored rows that share their keys, before the rule sees them.
    """
    names = {*output.key, *rule.facts, *rule.settings, "file", "logit"} - {*COMPARED.names}
    compared = pa.schema([*COMPARED, *(each for each in columns if each.name in names)])
    stored = output.stored.stream(compared) if output.stored else Stream.of(compared.empty_table())
    stored = stored.where("model", [output.model]) if output.model else stored
    missing = [each for each in COMPARED if each.name not in offered.schema.names]
    sides = [offered.select(pa.schema([*offered.schema, *missing])), stored]
    sides = [each.keyed(output.key) for each in sides]
    schema = rule.schema(sides[0].schema, compared)

    def step(new: pa.Table, old: pa.Table) -> Batches:
        for decided in rule.decide(*mark(new, old)):
            yield from assemble(schema, decided).to_batches()

    with cogroup(sides, step, schema).kept() as rows:
        pending = Pending(rows, output, rule)
        _check_moves(pending, output.location.text)
        if held_back := pending.count(lambda kind: kind.is_held_back):
            row = pending.example("_is_held_back", True)
            is_repeated = row["status"] == Status.DUPLICATE_ID
            reason = (
                "its id is repeated" if is_repeated else "there are no pixels at its new position"
            )
            note(
                f"{held_back:,} rows, such as {row['id']!r}, leave the stored position and pixels "
                f"as they are: {reason}"
            )
        output.found_done(pending.count(lambda k: k.action == Action.KEEP and not k.is_held_back))
        is_emptied = not pending.count(lambda k: k.action not in (Action.REMOVE, Action.LEAVE))
        edited = (Action.AMEND, Action.REMOVE) if is_emptied else (Action.AMEND,)
        output.is_vouched |= bool(held_back or pending.count(lambda k: k.action in edited))
        yield pending


def update_rows(output: Output, rows: Stream, rule: Rule) -> None:
    """Bring `output` up to date with finished `rows`."""

    def update() -> None:
        if output.stored is None:
            output.write([Piece([rows])])
            return
        numbered = rows.select(rows.schema.append(PIECE), _piece=0)
        with find_pending(numbered, output, rows.schema, rule) as pending:
            schema = rows.schema.append(STORED)
            output.write(pending.pieces(lambda decided: [to_write(decided).select(schema)]))

    output.retrying(update)


def _check_moves(pending: Pending, out: str) -> None:
    """A few moved objects are corrections. Most are another catalogue that also counts from 1."""
    if moved := pending.count(lambda kind: kind.place == Place.ELSEWHERE):
        ids = f"{moved:,} ids, such as {pending.example('_place', Place.ELSEWHERE)['id']!r},"
        if moved > max(1, pending.count(lambda kind: kind.place == Place.SAME)):
            raise InputError(
                f"{ids} belong to objects elsewhere on the sky in {out}; make the ids unique "
                "across catalogues, or choose another --out"
            )
        note(f"{ids} are given positions over {ANOTHER_OBJECT_ARCSEC:g}″ from their stored ones")
