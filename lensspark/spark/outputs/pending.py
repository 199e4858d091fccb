"""Applying the rule for what is pending to a whole source and a whole table."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa

from lensspark.batches import Batches, is_among
from lensspark.console import note
from lensspark.errors import InputError
from lensspark.spark.outputs.base import Output, Piece
from lensspark.spark.stream import Stream, cogroup
from lensspark.storage.pending import COMPARED, IF_ABSENT, Action, Place, Rule
from lensspark.storage.schemas import KEY, assemble
from lensspark.storage.tally import Changes

_TO_WRITE = (Action.ADD, Action.REPLACE)
_TO_EDIT = (Action.REPLACE, Action.AMEND, Action.REMOVE)


class Kind(NamedTuple):
    """What the rule's decisions are counted by. `part` is the tile group or file of a row."""

    part: Any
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
        self.rows, self._output, self._rule, self._part = rows, output, rule, rule.part
        counted = ("_action", "status", "_place", "_is_first", "_is_held_back", "_is_uncut")
        counts = rows.count(rule.part, *counted, "_stored_rows")
        self.counts = Counter({Kind(*kind): count for kind, count in counts.items()})

    def count(self, test: Callable[[Kind], object]) -> int:
        return sum(count for kind, count in self.counts.items() if test(kind))

    def parts(self) -> list[Any]:
        """The parts that have rows to write."""
        return sorted({kind.part for kind in self.counts if kind.action in _TO_WRITE})

    def example(self, column: str, value: object) -> dict[str, Any]:
        """The least by id of the rows that have this value."""
        schema = pa.schema([each for each in self.rows.schema if not pa.types.is_nested(each.type)])
        rows = self.rows.where(column, [value]).select(schema)
        firsts = rows.reduce(lambda batches: [b.sort_by("id")[:1].to_pylist() for b in batches])
        return min((row for task in firsts for b in task for row in b), key=lambda r: r["id"] or "")

    def pieces(
        self, groups: Sequence[Collection[Any]], read: Callable[[Any, Stream], Sequence[Stream]]
    ) -> list[Piece]:
        """A piece for each group of parts, whose rows are `read(group, decisions)`.

        Rows are amended and removed with the last.
        """
        pieces = []
        for number, group in enumerate(groups or [()], 1):
            rows = self.rows.where(self._part, group).where("_action", _TO_WRITE)
            changes = self._changes(group, is_last := number >= len(groups))
            edits = self._edits(group, is_last) if changes != Changes() else None
            pieces.append(
                Piece(read(group, rows) if group else [], edits, self._rule.facts, changes)
            )
        return pieces

    def _changes(self, group: Collection[Any], is_last: bool) -> Changes:
        replacing = [k for k in self.counts if k.action == Action.REPLACE and k.part in group]
        new = sum(self.counts[kind] for kind in replacing)
        old = sum(self.counts[kind] * kind.stored_rows for kind in replacing)
        amended = self.count(lambda kind: kind.action == Action.AMEND and is_last)
        removed = self.count(lambda kind: kind.action == Action.REMOVE and is_last)
        return Changes(0, min(new, old) + amended, removed + max(old - new, 0), amended)

    def _edits(self, group: Collection[Any], is_last: bool) -> Stream:
        part, names = self._part, dict.fromkeys([*self._output.key, *self._rule.facts, "_action"])
        schema = pa.schema([*map(self.rows.schema.field, names), IF_ABSENT, KEY])

        def choose(rows: pa.RecordBatch) -> pa.RecordBatch:
            is_replaced = is_among(rows["_action"], [Action.REPLACE])
            is_due = is_replaced & is_among(rows[part], group) | ~is_replaced & is_last
            return assemble(schema, rows).filter(is_due)

        return self.rows.where("_action", _TO_EDIT).where("_is_first", [True]).map(choose, schema)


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
    names = {*output.key, *rule.facts, *rule.settings, "file"} - {*COMPARED.names}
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
        _refuse_reused_ids(pending, output.location.text)
        if held_back := pending.count(lambda kind: kind.is_held_back):
            note(
                f"{held_back:,} objects, such as {pending.example('_is_held_back', True)['id']!r}, "
                "keep their stored positions, since there are no pixels at their new ones"
            )
        output.found_done(pending.count(lambda kind: kind.action == Action.KEEP))
        output.is_vouched |= bool(pending.count(lambda kind: kind.action == Action.AMEND))
        yield pending


def update_rows(output: Output, rows: Stream, rule: Rule) -> None:
    """Bring `output` up to date with finished `rows`."""

    def update() -> None:
        if output.stored is None:
            output.write([Piece([rows])])
            return
        numbered = rows.select(rows.schema.append(pa.field("_piece", pa.int32())), _piece=0)
        with find_pending(numbered, output, rows.schema, rule) as pending:
            schema = rows.schema.append(IF_ABSENT)
            groups = [parts] if (parts := pending.parts()) else []
            output.write(pending.pieces(groups, lambda _, chosen: [chosen.select(schema)]))

    output.retrying(update)


def _refuse_reused_ids(pending: Pending, out: str) -> None:
    """A few moved objects are corrections. Most are another catalogue that also counts from 1."""
    moved = pending.count(lambda kind: kind.place == Place.ELSEWHERE)
    if moved > max(1, pending.count(lambda kind: kind.place == Place.SAME)):
        example = pending.example("_place", Place.ELSEWHERE)["id"]
        raise InputError(
            f"{moved:,} ids, such as {example!r}, belong to objects elsewhere on the sky in {out}; "
            "make the ids unique across catalogues, or choose another --out"
        )
