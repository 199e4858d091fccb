"""Bringing one model's scores up to date with a table of cutouts.

Comparing rows is always right. The one short cut is a note in the score table's last commit, which
says what state of the source its rows mirror. Then only files that were added since need a look.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensspark.batches import Lookup, is_among, with_columns
from lensspark.errors import Status
from lensspark.models.scoring import INPUT, Scorer
from lensspark.spark.ingestion.plan import number_pieces
from lensspark.spark.outputs.base import Output, Piece
from lensspark.spark.outputs.pending import Pending, find_pending
from lensspark.spark.scoring.gpus import scored
from lensspark.spark.scoring.sources import came_from, link_to
from lensspark.spark.stream import LIGHT_EFFORT, Stream
from lensspark.spark.tables import FileTable, Table
from lensspark.storage.pending import IF_ABSENT, Action, Rule, has_value
from lensspark.storage.schemas import FILE, KEY, SCORES, cutout_columns, with_key
from lensspark.storage.snapshot import Notes
from lensspark.storage.writing import is_sealed

_OFFERED = pa.schema([*(field for field in INPUT if field.name != "image"), FILE])
_SOURCE = ("source", "source_link")


@dataclass(frozen=True)
class _Mirror:
    """A note that the scores hold all `rows` of a source in one `state`, and none that it dropped.

    Attributes:
        is_alone: Whether the model has no other rows.
    """

    state: int | str | None
    settings: Mapping[str, str | int]
    rows: int
    is_alone: bool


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
        if self._mirror is None or self._mirror.state != self._table.revision.state:
            return False
        self._output.found_done(self._mirror.rows)
        return True

    def run(self, skipped: Collection[str], piece_bytes: int | None) -> None:
        """Score all but the `skipped` files, committing after about `piece_bytes` for each core."""
        table, mirror = self._table.only(skipped, invert=True), self._mirror
        then = mirror and isinstance(table, FileTable) and table.snapshot.files_at(mirror.state)
        settled = {file.path for file in then or ()}
        new = table.only(settled, invert=True)
        # `ingest` has checked the ids of the files that it wrote against the rest of their table.
        if isinstance(new, FileTable) and all(map(is_sealed, new.files)):
            is_appended = mirror and settled and settled <= table.file_sizes().keys()
            if (mirror and is_appended and mirror.is_alone) or not self._stored_sources:
                done = mirror.rows if mirror and is_appended else 0
                self._output.found_done(done)
                groups = _group(new.file_sizes(), piece_bytes)
                pieces = [
                    Piece([self._score(new.only(g).stream(INPUT, self._effort))]) for g in groups
                ]
                self._write(pieces, done, is_alone=True, is_mirror=not skipped)
                return
        removes = self._removes and not skipped
        with self._compare(table, settled, removes) as pending:
            sizes = table.file_sizes() if pending.parts() else {}
            groups = _group({part: sizes[part] for part in pending.parts()}, piece_bytes)
            pieces = pending.pieces(groups, partial(self._read, table, pending))
            done = pending.count(lambda kind: kind.action in (Action.KEEP, Action.AMEND))
            is_alone = not pending.count(lambda kind: kind.action == Action.LEAVE)
            self._write(pieces, done, is_alone, is_mirror=not skipped and (removes or is_alone))

    @cached_property
    def _stored_sources(self) -> set[tuple[str | None, str | None]]:
        if (stored := self._output.stored) is None:
            return set()
        listed = stored.stream(pa.schema(map(SCORES.field, ("model", *_SOURCE))))
        return set(listed.where("model", [self._model]).count(*_SOURCE))

    def _compare(
        self, table: Table, settled: Collection[str], removes: bool
    ) -> AbstractContextManager[Pending]:
        scores, settings = self._output.location.text, self._scorer.settings
        if self._stored_sources:
            keys = table.true_digests(_OFFERED, settled)
            has_labels = bool(table.stream(cutout_columns("label")).count("label").keys() - {None})
        else:  # There is no digest to compare with, so none is worked out.
            keys, has_labels = table.stream(_OFFERED.remove(_OFFERED.names.index("digest"))), False
        schema = pa.schema([*_OFFERED, *map(SCORES.field, (*settings, *_SOURCE))])
        own = [source for source in self._stored_sources if came_from(table, *source, scores)]
        offer = _Offer(table.name, self._link, own, settled, has_labels)
        rule = Rule(("label", *_SOURCE), {"label"}, list(settings), removes, FILE.name)
        return find_pending(keys.select(schema, **settings), self._output, SCORES, rule, offer.mark)

    def _read(
        self, table: Table, pending: Pending, paths: Collection[str], rows: Stream
    ) -> list[Stream]:
        part, kinds = table.only(paths), [kind for kind in pending.counts if kind.part in paths]
        is_plain = not pending.count(lambda k: not k.is_first or k.status == Status.MISSING_ID)
        if is_plain and all(kind.action == Action.ADD for kind in kinds):
            return [self._score(part.stream(INPUT, self._effort))]
        due = [kind for kind in kinds if kind.action in (Action.ADD, Action.REPLACE)]
        streams = []
        if count := sum(pending.counts[kind] for kind in due if kind.status == Status.OK):
            usable = rows.where("status", [Status.OK]).select(_OFFERED.append(IF_ABSENT))
            streams.append(part.take(usable, count, INPUT.append(IF_ABSENT), self._effort))
        if faults := {kind.status for kind in due} - {Status.OK}:
            streams.append(rows.where("status", faults).select(INPUT.append(IF_ABSENT)))
        return list(map(self._score, streams))

    def _score(self, cutouts: Stream) -> Stream:
        return scored(cutouts, self._scorer)

    def _write(self, pieces: Sequence[Piece], done: int, is_alone: bool, is_mirror: bool) -> None:
        """Commit, keeping the notes of other sources unless a stored row changes."""
        before, state = self._output.tally.total, self._table.revision.state
        others = self._output.revision.notes.get(self._model, {})
        if any(piece.edits for piece in pieces):
            others = {}
        elif any(piece.rows for piece in pieces):
            others = {
                link: note | {"is_alone": False}
                for link, note in others.items()
                if link != self._link
            }

        def notes(computed: int | None) -> Notes:
            if computed is None or state is None or not is_mirror:
                return others
            mirror = _Mirror(state, self._scorer.settings, done + computed - before, is_alone)
            return {**others, str(self._link): asdict(mirror)}

        self._output.write(pieces, notes)


@dataclass(frozen=True)
class _Offer:
    """What the rule needs to know of a table of cutouts.

    Attributes:
        own: Each stored `source` and `source_link` that names this very table.
        has_labels: A table with no label at all was never given any, so its blanks mean nothing.
    """

    name: str | None
    link: str | None
    own: Collection[tuple[str | None, str | None]]
    settled: Collection[str]
    has_labels: bool

    def mark(self, new: pa.Table, stored: pa.Table) -> tuple[pa.Table, pa.Table]:
        """Add the flags that `Rule` describes, and the statuses of blank and repeated ids."""
        own = pa.table({name: [each[n] for each in self.own] for n, name in enumerate(_SOURCE)})
        is_own = Lookup(with_key(own, _SOURCE), KEY.name).find(with_key(stored, _SOURCE)) >= 0
        stored = with_columns(stored, {"_is_own": is_own})
        old = Lookup(stored, KEY.name).partners(new)
        is_own = is_among(old["_is_own"], [True])
        has_moved = is_own & ~is_among(old["source_link"], [None, self.link])

        is_usable, firsts = is_among(new["status"], [Status.OK]), Lookup(new, KEY.name).find(new)
        is_blank = is_usable & np.asarray(new["id"].is_null())
        is_repeated = is_usable & (np.bincount(firsts, is_usable, len(new))[firsts] > 1)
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
            "_is_settled": is_among(new[FILE.name], self.settled),
            "_has_pixels": is_usable & ~is_blank,
        }
        return with_columns(new, columns), stored


def _group(sizes: Mapping[str, int], piece_bytes: int | None) -> list[set[str]]:
    numbered = zip(number_pieces(list(sizes.values()), piece_bytes), sizes, strict=True)
    return [{path for _, path in run} for _, run in groupby(numbered, lambda pair: pair[0])]
