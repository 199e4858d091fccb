"""Bringing one model's scores up to date with a table of cutouts.

Comparing rows is always right. The one short cut is a note in the score table's last commit, which
says what state of the source its rows mirror. Then only files that were added since need a look.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import groupby

import pyarrow as pa

from lensspark.batches import Lookup
from lensspark.errors import WITH_PIXELS, Status
from lensspark.models.scoring import INPUT, Scorer
from lensspark.spark.ingestion.plan import number_pieces
from lensspark.spark.outputs.base import Output
from lensspark.spark.outputs.pending import Pending, find_pending, to_write
from lensspark.spark.outputs.pieces import Piece
from lensspark.spark.scoring.gpus import scored
from lensspark.spark.scoring.offer import SOURCE, Offer
from lensspark.spark.scoring.sources import came_from, link_to
from lensspark.spark.stream import LIGHT_EFFORT, Stream
from lensspark.spark.tables import FileTable, Table
from lensspark.storage.pending import PIECE, Action, Rule
from lensspark.storage.schemas import FILE, SCORES, STORED, cutout_columns
from lensspark.storage.snapshot import Notes
from lensspark.storage.tally import Tally
from lensspark.storage.writing import is_sealed

_OFFERED = pa.schema([*(field for field in INPUT if field.name != "image"), FILE])


@dataclass(frozen=True)
class _Mirror:
    """A note that the scores hold all `rows` of a source in one `state`, and none that it dropped.

    Attributes:
        time: As in `Revision`.
        is_alone: Whether the model has no other rows.
        has_labels: Whether any of them had a label.
    """

    state: int | str
    time: int | None
    settings: Mapping[str, str | int]
    rows: int
    is_alone: bool
    has_labels: bool


class Rescoring:
    """One attempt to update `output` from `table`, which only a whole table `removes` rows from."""

    def __init__(self, table: Table, scorer: Scorer, output: Output, removes: bool) -> None:
        self._table, self._output, self._removes = table, output, removes
        self._link, self._model = link_to(table, output.location.text), scorer.parcel.fingerprint
        source = {"source": table.name, "source_version": table.revision.version}
        self._scorer = replace(scorer, source=source | {"source_link": self._link})
        self._effort = LIGHT_EFFORT if scorer.parcel.card.kind == "linear" else 1
        noted = output.revision.notes.get(self._model, {}).get(self._link)
        self._mirror = _Mirror(**noted) if noted and noted["settings"] == scorer.settings else None

    def is_done(self) -> bool:
        """Whether the note alone shows that there is nothing to do."""
        mirror, now = self._mirror, self._table.revision
        if mirror is None or (mirror.state, mirror.time) != (now.state, now.time):
            return False
        self._output.found_done(mirror.rows)
        return True

    def run(self, skipped: Collection[str], piece_bytes: int | None) -> None:
        """Score all but the `skipped` files, committing after about `piece_bytes` for each core."""
        table = self._table.only(skipped, invert=True)
        settled, sizes = self._settled_files(), table.file_sizes()
        new, mirror = table.only(settled, invert=True), self._mirror
        had_labels = bool(mirror and mirror.has_labels)
        # `ingest` has checked the ids of the files that it wrote against the rest of their table.
        if isinstance(new, FileTable) and all(map(is_sealed, new.files)):
            has_grown = mirror and mirror.is_alone and settled and settled <= sizes.keys()
            if has_grown or not self._stored_sources:
                self._output.found_done(done := mirror.rows if mirror and has_grown else 0)
                self._write(self._whole(new, piece_bytes), done, True, had_labels, not skipped)
                return
        labels = table.stream(cutout_columns("label"), LIGHT_EFFORT)
        has_labels = bool(self._stored_sources and labels.count("label").keys() - {None})
        removes, numbers = self._removes and not skipped, _number(sizes, piece_bytes)
        with self._compare(table, numbers, settled, has_labels or had_labels, removes) as pending:
            pieces = pending.pieces(partial(self._read, table, pending))
            done = pending.count(lambda kind: kind.action in (Action.KEEP, Action.AMEND))
            is_alone = not pending.count(lambda kind: kind.action == Action.LEAVE)
            self._write(pieces, done, is_alone, has_labels, not skipped and (removes or is_alone))

    def _settled_files(self) -> set[str]:
        """Those that the source had when it was last mirrored."""
        if self._mirror is None or not isinstance(self._table, FileTable):
            return set()
        files = self._table.snapshot.files_at(self._mirror.state, self._mirror.time)
        return {file.path for file in files or ()}

    def _whole(self, table: Table, piece_bytes: int | None) -> list[Piece]:
        numbered = _number(table.file_sizes(), piece_bytes).items()
        parts = [table.only(dict(run)) for _, run in groupby(numbered, lambda pair: pair[1])]
        return [Piece([self._score(part.stream(INPUT, self._effort))]) for part in parts]

    @cached_property
    def _stored_sources(self) -> set[tuple[str | None, str | None]]:
        if (stored := self._output.stored) is None:
            return set()
        listed = stored.stream(pa.schema(map(SCORES.field, ("model", *SOURCE))))
        return set(listed.where("model", [self._model]).count(*SOURCE))

    def _compare(
        self,
        table: Table,
        pieces: Mapping[str, int],
        settled: Collection[str],
        has_labels: bool,
        removes: bool,
    ) -> AbstractContextManager[Pending]:
        scores, settings = self._output.stored, self._scorer.settings
        if self._stored_sources:
            keys = table.stream(_OFFERED, LIGHT_EFFORT, settled)
        else:  # There is no digest to compare with, so none is worked out.
            keys = table.stream(pa.schema(f for f in _OFFERED if f.name != "digest"), LIGHT_EFFORT)
        schema = pa.schema([*_OFFERED, PIECE, *map(SCORES.field, (*settings, *SOURCE))])
        own = [each for each in self._stored_sources if scores and came_from(table, *each, scores)]
        files = {FILE.name: list(pieces), PIECE.name: list(pieces.values())}
        files["_is_settled"] = [path in settled for path in pieces]
        offer = Offer(table.name, self._link, own, Lookup(pa.table(files), FILE.name), has_labels)
        rule = Rule(("label", *SOURCE), {"label"}, list(settings), removes)
        return find_pending(keys.select(schema, **settings), self._output, SCORES, rule, offer.mark)

    def _read(self, table: Table, pending: Pending, decided: Stream) -> list[Stream]:
        """The score rows of one piece."""
        is_flagged = pending.count(lambda k: not k.is_first or k.status == Status.MISSING_ID)
        counts = decided.count(FILE.name, "_action", "status")
        due = {kind: n for kind, n in counts.items() if kind[1] in (Action.ADD, Action.REPLACE)}
        part = table.only(paths := {path for path, _, _ in due})
        if not is_flagged and all(act == Action.ADD for path, act, _ in counts if path in paths):
            return [self._score(part.stream(INPUT, self._effort))]
        rows, streams = to_write(decided), []
        if count := sum(n for (_, _, status), n in due.items() if status in WITH_PIXELS):
            usable = rows.where("status", WITH_PIXELS).select(_OFFERED.append(STORED))
            streams.append(part.take(usable, count, INPUT.append(STORED), self._effort))
        if faults := {status for _, _, status in due} - {*WITH_PIXELS}:
            streams.append(rows.where("status", faults).select(INPUT.append(STORED)))
        return list(map(self._score, streams))

    def _score(self, cutouts: Stream) -> Stream:
        return scored(cutouts, self._scorer)

    def _write(
        self, pieces: Sequence[Piece], done: int, is_alone: bool, has_labels: bool, is_mirror: bool
    ) -> None:
        """Commit, keeping the notes of other sources unless a stored row changes."""
        now, settings = self._table.revision, self._scorer.settings
        others: Notes = self._output.revision.notes.get(self._model, {})
        if any(piece.edits for piece in pieces):
            others = {}
        elif any(piece.rows for piece in pieces):
            others = {
                link: note | {"is_alone": False}
                for link, note in others.items()
                if link != self._link
            }

        def notes(written: Tally | None) -> Notes:
            if written is None or now.state is None or not is_mirror:
                return others
            rows, labelled = done + written.total, has_labels or written.labelled > 0
            mirror = _Mirror(now.state, now.time, settings, rows, is_alone, labelled)
            return {**others, str(self._link): asdict(mirror)}

        self._output.write(pieces, notes)


def _number(sizes: Mapping[str, int], piece_bytes: int | None) -> dict[str, int]:
    return dict(zip(sizes, number_pieces(list(sizes.values()), piece_bytes).tolist(), strict=True))
