"""What every kind of output does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import TypeAlias, TypeVar

import pyarrow as pa

from lensspark.console import note
from lensspark.errors import InputError
from lensspark.spark.locations import Location
from lensspark.spark.outputs.pieces import Piece, Staged
from lensspark.spark.stream import Stream
from lensspark.spark.tables import Table, find_table
from lensspark.storage.commits import Conflict
from lensspark.storage.schemas import widen
from lensspark.storage.snapshot import Format, Notes, Revision
from lensspark.storage.tally import Changes, Tally

T = TypeVar("T")
# From the edits, their facts and the notes, to a new version's state; or Conflict, and no change.
Commit: TypeAlias = Callable[[Stream | None, Sequence[str], Notes], int | str]

_ATTEMPTS = 10


class Output(ABC):
    """A table open for writing.

    Attributes:
        key: The columns that tell its rows apart.
        model: In a score table, whose rows this run is about. The caller sets it.
        stored: What it holds now, or None if it does not exist yet.
        tally, changes: The rows that this run has computed, and what it has done to the table.
        up_to_date: How many rows this run found done already.
        is_vouched: Whether those show the run to be sound, even if all its new rows are unusable.
    """

    def __init__(
        self, location: Location, stored: Table | None, format: Format, key: Sequence[str]
    ) -> None:
        self.location, self.stored, self.format, self.key = location, stored, format, key
        self.tally, self.changes, self.up_to_date, self.is_vouched = Tally(), Changes(), 0, False
        self.model: str | None = None
        self._before_source = (0, 0)

    def begin_source(self) -> None:
        """Count what follows on top of the sources so far."""
        self._before_source = (self.up_to_date, self.tally.total)

    def found_done(self, count: int) -> None:
        """This many rows need nothing done, counting any from the run's earlier attempts."""
        done, computed = self._before_source
        self.up_to_date = done + max(0, count - (self.tally.total - computed))
        self.is_vouched |= count > 0

    @property
    def revision(self) -> Revision:
        return self.stored.revision if self.stored else Revision()

    def retrying(self, update: Callable[[], T]) -> T:
        """`update()`, afresh each time that another writer changes the table's rows under it."""
        failures = 0
        while failures < _ATTEMPTS:
            before = self.tally.usable
            with suppress(Conflict):
                return update()
            note(f"Another writer changed {self.location.text}; checking what is left to do")
            failures = 1 if self.tally.usable > before else failures + 1
        raise InputError(f"other runs keep writing {self.location.text}; run again when they end")

    def write(
        self, pieces: Sequence[Piece], notes: Callable[[Tally | None], Notes] | None = None
    ) -> None:
        """Commit each piece in turn. Nothing changes until the run has shown a usable row.

        Args:
            notes: What a commit records for `model`. The last is told of all the rows written.

        Raises:
            Conflict: If the table's rows are no longer those of `stored`, which is then reloaded.
        """
        put_off, found, written = list[Piece](), Tally(), Tally()
        queue = list(pieces)
        for piece in queue:
            if not (piece.rows or piece.edits) and (
                not notes or self._noted(notes(written)) == self.revision.notes
            ):
                continue
            with self._staging(piece.rows, self._widened(piece)) as (staged, commit):
                if not (self.is_vouched or self.tally.usable or staged.tally.usable):
                    put_off.append(piece)
                    found.add(staged.tally)
                    continue
                queue += put_off
                put_off.clear()
                written.add(staged.tally)
                noted = self._noted(notes(written if piece is queue[-1] else None) if notes else {})
                is_latest = self._commit(
                    partial(commit, staged.spare(piece.edits), piece.facts, noted)
                )
            self.tally.add(staged.tally)
            self.changes.add(staged.changes(piece.changes))
            if not is_latest:
                raise Conflict
        if not (self.is_vouched or self.tally.usable):
            lines = "\n".join(found.lines()) or "  there were no rows"
            raise InputError(f"nothing usable to write to {self.location.text}:\n{lines}")

    def rows_done(self) -> int:
        return self.tally.total

    @abstractmethod
    def tidy(self, keep_days: float | None, compacts: bool) -> tuple[int, int] | None:
        """Merge small files if it `compacts`, then as `delete_old_files`, where sizes are known."""

    @abstractmethod
    def _staging(
        self, rows: Sequence[Stream], schema: pa.Schema
    ) -> AbstractContextManager[tuple[Staged, Commit]]:
        """Compute `rows`, and hold them until the block ends."""

    def _noted(self, own: Notes) -> Notes:
        """`own`, with the notes on other models, whose rows this run leaves alone."""
        notes = {**self.revision.notes, str(self.model): own}
        return {model: each for model, each in notes.items() if each}

    def _widened(self, piece: Piece) -> pa.Schema:
        schema = self.stored.schema if self.stored else None
        facts = pa.schema(map(piece.edits.schema.field, piece.facts) if piece.edits else ())
        for new in (*(rows.schema for rows in piece.rows), facts):
            schema = widen(schema, new, self.location.text)
        return schema

    def _commit(self, commit: Callable[[], int | str]) -> bool:
        """Whether ours is still the last change, once it has landed.

        Another's commit that changed no row, such as `OPTIMIZE`, does not outdate our rows.
        """
        state, made = self.revision.state, None
        for _ in range(_ATTEMPTS):
            with suppress(Conflict):
                made = commit()
            self.stored = find_table(self.location)
            if made is not None:
                return self.revision.state in (made, state)
            if self.revision.state != state:
                break
        raise Conflict
