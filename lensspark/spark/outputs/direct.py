"""A table on a disk or in a bucket, whose files the workers write."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lensspark.batches import Batches, Lookup, is_among
from lensspark.files import File
from lensspark.spark.outputs.base import Commit, Output
from lensspark.spark.outputs.pieces import Staged
from lensspark.spark.stream import Stream, cogroup
from lensspark.spark.tables import FileTable
from lensspark.storage import commits, upkeep
from lensspark.storage.pending import Action
from lensspark.storage.reading import Span, read_spans
from lensspark.storage.schemas import FILE, KEY, assemble, with_key
from lensspark.storage.snapshot import PRIVATE, Notes, Snapshot, read_snapshot
from lensspark.storage.writing import Written, write_files

_PROGRESS_SECONDS = 0.25


class DirectOutput(Output):
    """The driver only commits the files' names, so no row passes through the JVM."""

    _prefix = "none"  # of the files that are being written

    @property
    def _table(self) -> FileTable:
        if self.stored is None:
            return FileTable(Snapshot(self.location.text, self.format))
        if not (isinstance(self.stored, FileTable) and self.stored.snapshot.is_writable):
            raise commits.Conflict
        return self.stored

    def rows_done(self) -> int:
        with suppress(OSError):
            counts = Path(self.location.text, PRIVATE).glob(f"{Path(self._prefix).name}*.rows")
            return self.tally.total + sum(int(count.read_text() or 0) for count in counts)
        return self.tally.total

    def tidy(self, keep_days: float | None, compacts: bool) -> tuple[int, int] | None:
        if compacts:
            upkeep.compact(self._table.snapshot)
        now = read_snapshot(self.location.text)
        return upkeep.delete_old_files(now, keep_days) if now and now.log else (0, 0)

    @contextmanager
    def _staging(
        self, rows: Sequence[Stream], schema: pa.Schema
    ) -> Iterator[tuple[Staged, Commit]]:
        table, staged, files = self._table, Staged(), list[Written]()
        self._prefix = prefix = commits.prepare(table.snapshot)
        progress = Path(self.location.text, PRIVATE, Path(prefix).name)
        write = partial(write_files, prefix=prefix, schema=schema, table_bytes=table.nbytes)

        def stage(batches: Batches) -> tuple[list[Written], Staged]:
            task = Staged()
            sifted = _reporting(task.sift(batches), progress)
            return write(assemble(schema, batch) for batch in sifted), task

        with ExitStack() as unless_committed:
            unless_committed.callback(commits.discard, self.location.text, prefix)

            def commit(edits: Stream | None, facts: Sequence[str], notes: Notes) -> int | str:
                table = self._table
                touched, copies = self._rewrite(table, edits, facts, schema, write)
                # Unless it is refused, a commit may land even though it fails.
                undo = unless_committed.pop_all()
                try:
                    return commits.commit(table.snapshot, schema, files + copies, touched, notes)
                except commits.Conflict:
                    commits.discard(self.location.text, prefix, but=files)
                    unless_committed.push(undo)
                    raise

            for written, task in (each for stream in rows for each in stream.reduce(stage)):
                files += written
                staged.add(task)
            yield staged, commit
        self._prefix = DirectOutput._prefix

    def _rewrite(
        self,
        table: FileTable,
        edits: Stream | None,
        facts: Sequence[str],
        schema: pa.Schema,
        write: Callable[[Batches], list[Written]],
    ) -> tuple[Sequence[File], list[Written]]:
        """The files to take out of the table, and new ones with what is left of their rows."""
        touched, copies = table.only([]), []
        if edits:
            with self._locate(table, edits).kept() as located:
                touched = table.only(located.count(FILE.name))
                revise = partial(_revise, schema=schema, key=self.key, facts=facts)
                copies += touched.by_file(located, revise, schema, touched.nbytes).reduce(write)
        # With no log to hold the schema, every file must have every column.
        if self.format == "parquet" and table.files and schema != table.schema:
            copies += table.only(touched.file_sizes(), invert=True).stream(schema).reduce(write)
            touched = table
        return touched.files, [file for task in copies for file in task]

    def _locate(self, table: FileTable, edits: Stream) -> Stream:
        """Each edit, with the `FILE` of each stored row that it is for."""
        listed = pa.schema([*map(table.schema.field, self.key), FILE])
        keys = table.stream(listed).keyed(self.key)
        schema = edits.schema.append(FILE)

        def step(stored: pa.Table, edits: pa.Table) -> Batches:
            yield from assemble(schema, Lookup(edits, KEY.name).join(stored)).to_batches()

        return cogroup([keys, edits], step, schema)


def _revise(
    file: File, edits: pa.Table, schema: pa.Schema, key: Sequence[str], facts: Sequence[str]
) -> Batches:
    by_key = Lookup(with_key(edits, key), KEY.name)
    for rows in read_spans([Span(file)], schema):
        found = by_key.partners(with_key(rows, key))
        is_amended = is_among(found["_action"], [Action.AMEND])
        amended = {
            name: pc.if_else(
                is_amended, found[name].combine_chunks().cast(rows[name].type), rows[name]
            )
            for name in facts
        }
        yield assemble(schema, rows, amended).filter(
            is_among(found["_action"], [None, Action.AMEND])
        )


def _reporting(batches: Batches, prefix: Path) -> Batches:
    """On a disk, leave a running count of the rows for the driver's progress bar."""
    count, reported, rows = Path(f"{prefix}{uuid.uuid4().hex}.rows"), time.monotonic(), 0
    for batch in batches:
        yield batch
        rows += len(batch)
        if time.monotonic() - reported > _PROGRESS_SECONDS and count.parent.is_dir():
            count.write_text(str(rows))
            reported = time.monotonic()
