"""Writing a table: one writer at a time, in commits that each leave it whole."""

import json
import shutil
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, reduce
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout
from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F
from xxhash import xxh64_hexdigest

from lensspark.errors import InputError, Status
from lensspark.spark.joins import matching
from lensspark.spark.locations import Location, locate
from lensspark.spark.session import get_session
from lensspark.spark.stream import Stream
from lensspark.spark.tables import FileTable, Table, files_of, find_table
from lensspark.storage.schemas import SCORES, assemble, check_format, cutout_columns, widen
from lensspark.storage.snapshot import DELTA_LOG, Format, Snapshot, commit, read_snapshot
from lensspark.storage.tally import Tally, name_object
from lensspark.storage.writing import FILE_PREFIX, Written, rows_written, write_files

# Spark, pyarrow and Delta's VACUUM all pass over folders that start with an underscore.
_PRIVATE = "_lensspark"


class Output(ABC):
    """A table open for writing.

    Attributes:
        stored: What it holds now, or None if it does not exist yet.
        tally: The rows that this run has written.
        up_to_date: How many rows this run found done already. The caller sets it.
        notes: A writer's cache of facts about the rows, lost if anyone else changes the table.
    """

    def __init__(self, location: Location, stored: Table | None, format: Format) -> None:
        self.location, self.stored, self.format = location, stored, format
        self.tally = Tally()
        self.up_to_date = 0
        self.notes: dict[str, Any] = {}

    @property
    def has_usable_rows(self) -> bool:
        return bool(self.tally.usable or self.up_to_date)

    @abstractmethod
    def write(self, rows: Stream, stale: DataFrame | None = None) -> None:
        """Add `rows`, and remove the stored rows that equal a row of `stale` in all its columns."""

    def count_up_to_date(self, rows: int) -> None:
        self.up_to_date = rows

    def abandon_staged(self) -> None:  # noqa: B027 (a table that stages nothing does nothing)
        """Forget the rows that were written but not yet committed."""

    def save_notes(self) -> None:  # noqa: B027 (a table with nowhere to keep them does nothing)
        """Keep `notes` with the table as it is now."""

    def rows_done(self) -> int:
        return self.tally.total


class _Folder(Output):
    """Workers write the files and the driver commits them, so no row passes through the JVM."""

    def __init__(self, location: Location, snapshot: Snapshot) -> None:
        super().__init__(location, None, snapshot.format)
        self._private = snapshot.path / _PRIVATE
        self._staging = self._private
        self._staged: list[Written] = []
        self._stale: list[DataFrame] = []
        self._adopt(snapshot)
        with suppress(OSError, ValueError):
            self.notes = json.loads(self._notes_file.read_bytes()).get(snapshot.state, {})

    def write(self, rows: Stream, stale: DataFrame | None = None) -> None:
        schema = widen(
            self._snapshot.schema, rows.schema, self.location.text, self.format == "delta"
        )
        files, tally = self._stage(rows, schema)
        self._staging = self._private
        self.tally.add(tally)
        self._staged += files
        self._stale += [] if stale is None else [stale]
        # A run that has yet to produce one usable row must not create or change anything.
        if self.has_usable_rows and (self._staged or self._stale):
            rewritten, survivors = self._drop_stale(schema)
            commit(self._snapshot, schema, self._staged + survivors, rewritten.files)
            self._staged, self._stale = [], []
            self._adopt(read_snapshot(self._snapshot.path) or self._snapshot)

    def abandon_staged(self) -> None:
        if self._staged:  # only before the first commit, so they are all that the tally holds
            self._staged, self._stale, self.tally = [], [], Tally()

    def save_notes(self) -> None:
        if self.stored and not self._staged:
            draft = self._private / "draft"
            draft.write_text(json.dumps({self._snapshot.state: self.notes}))
            draft.replace(self._notes_file)

    def rows_done(self) -> int:
        return self.tally.total + rows_written(self._staging)

    @property
    def _notes_file(self) -> Path:
        return self._private / "notes.json"

    def _adopt(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.stored = None if snapshot.schema is None else FileTable(snapshot, snapshot.files)

    def _stage(self, rows: Stream, schema: pa.Schema) -> tuple[list[Written], Tally]:
        self._staging = self._private / "staging" / uuid.uuid4().hex
        self._staging.mkdir(parents=True)
        if rows.schema != schema:
            rows = rows.map(partial(assemble, schema), schema)
        files, total = [], Tally()
        for written, tally in rows.reduce(
            partial(write_files, folder=self._staging, schema=schema)
        ):
            files += written
            total.add(tally)
        return files, total

    def _drop_stale(self, schema: pa.Schema) -> tuple[FileTable, list[Written]]:
        """The files that hold stale rows, and staged copies of their other rows."""
        table = FileTable(self._snapshot, self._snapshot.files)
        if not self._stale:
            return table.only([]), []
        stale = reduce(DataFrame.unionByName, self._stale)
        keys = table.located(pa.schema([table.schema.field(name) for name in stale.columns]))
        touched = table.only(files_of(matching(keys, stale, "left_semi")))
        if not touched.files:
            return touched, []
        survivors = matching(touched.frame(), stale, "left_anti")
        return touched, self._stage(Stream.of(survivors), schema)[0]


class _SparkTable(Output):
    """A named table, one in an object store, or a Delta table with features that only Spark has."""

    def write(self, rows: Stream, stale: DataFrame | None = None) -> None:
        before = self.stored
        if before is None:
            self._append(rows.frame())
        elif before.version is None:
            raise InputError(
                f"{before} exists and only Delta can be updated there; choose a new --out"
            )
        else:
            schema = widen(before.schema, rows.schema, self.location.text, may_add_columns=True)
            try:
                if stale is not None:
                    self._delete(stale)
                self._append(rows.map(partial(assemble, schema), schema).frame())
            except BaseException:
                self._restore(before.version)
                raise
            if not self.has_usable_rows:
                self._restore(before.version)
        self.stored = find_table(self.location)

    def _append(self, frame: DataFrame) -> None:
        observation, aggregates = Observation(), []
        for status in Status:
            example = F.when(F.col("status") == status.value, F.struct("id", "detail"))
            aggregates += [F.count(example).alias(status), F.min(example).alias(f"{status} first")]
        writer = frame.observe(observation, *aggregates).write.format(self.format).mode("append")
        writer = writer.option("mergeSchema", True)
        if self.location.is_name:
            writer.saveAsTable(self.location.text)
        else:
            writer.save(self.location.uri)
        found = observation.get
        for status in Status:
            first = None if status == Status.OK else found[f"{status} first"]
            self.tally.record(status.value, found[status], [name_object(*first)] if first else [])

    def _delete(self, stale: DataFrame) -> None:
        same = " AND ".join(f"stored.{name} <=> stale.{name}" for name in stale.columns)
        target = self.location.delta_sql.replace("{", "{{").replace("}", "}}")
        merge = (
            f"MERGE INTO {target} stored USING {{keys}} stale ON {same} WHEN MATCHED THEN DELETE"
        )
        get_session().sql(merge, keys=stale.distinct())

    def _restore(self, version: int) -> None:
        now = find_table(self.location)
        if now and now.version != version:
            get_session().sql(f"RESTORE TABLE {self.location.delta_sql} VERSION AS OF {version}")


@contextmanager
def open_output(
    out: str | PathLike[str], columns: pa.Schema, format: str | None = None
) -> Iterator[Output]:
    """Lock the table at `out`, which is new or has `columns`, and fail if nothing usable came.

    A new table is Delta unless `format` or its suffix says "parquet".
    """
    location = locate(out)
    if format not in (None, "delta", "parquet"):
        raise InputError(f"format is {format!r}; it must be delta or parquet")
    is_parquet = format == "parquet" if format else location.text.endswith(".parquet")
    with _locked(location):
        output = _open(location, "parquet" if is_parquet else "delta")
        if output.stored:
            _check_kind(output.stored, columns)
        yield output
        if not output.has_usable_rows:
            found = output.tally.lines() or ["  there were no rows"]
            raise InputError("\n".join([f"nothing usable to write to {out}:", *found]))


def _open(location: Location, format: Format) -> Output:
    if location.path is None:
        return _SparkTable(location, find_table(location), format)
    snapshot = read_snapshot(location.path)
    if snapshot is None:
        ours = (_PRIVATE, DELTA_LOG, FILE_PREFIX, ".")
        if any(not entry.name.startswith(ours) for entry in location.path.iterdir()):
            raise InputError(
                f"{location.path} is not empty and is not a table; choose another --out"
            )
        return _Folder(location, Snapshot(location.path, format))
    if snapshot.is_writable:
        return _Folder(location, snapshot)
    return _SparkTable(location, find_table(location), snapshot.format)


def _check_kind(stored: Table, columns: pa.Schema) -> None:
    if not set(columns.names) <= set(stored.schema.names):
        kind = "score" if columns == SCORES else "cutout"
        raise InputError(f"{stored} exists and is not a {kind} table; choose another --out")
    for rows in stored.sample(cutout_columns("format_version")):
        check_format(rows, str(stored))


@contextmanager
def _locked(location: Location) -> Iterator[None]:
    """Hold a lock that the system drops if this process dies, and clear up after the run."""
    if location.path is None:
        private = Path(
            tempfile.gettempdir(), f"lensspark-{xxh64_hexdigest(location.text.encode())}"
        )
    elif location.path.is_file():
        raise InputError(
            f"{location.path} is a file, and a table is a folder; choose another --out"
        )
    else:
        private = location.path / _PRIVATE
    created: Sequence[Path] = [folder for folder in private.parents if not folder.exists()]
    with ExitStack() as stack:
        try:
            private.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(private / "lock", timeout=0))
        except Timeout:
            raise InputError(
                f"another run is writing {location.text}; wait for it to end, then run again"
            ) from None
        except OSError as error:
            raise InputError(f"{location.text} cannot be written: {error.strerror}") from None
        shutil.rmtree(private / "staging", ignore_errors=True)
        try:
            yield
        finally:
            shutil.rmtree(private / "staging", ignore_errors=True)
            if location.path and not any(location.path.glob(f"{FILE_PREFIX}*")):
                shutil.rmtree(private, ignore_errors=True)
                for folder in [location.path / DELTA_LOG, *created]:
                    with suppress(OSError):
                        folder.rmdir()
