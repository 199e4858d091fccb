"""What a table on a disk or in a bucket holds at one moment."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal, TypeAlias
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, DeltaProtocolError, TableNotFoundError
from xxhash import xxh64_hexdigest

from lensspark import stores
from lensspark.errors import InputError, UnreadableFile
from lensspark.files import File
from lensspark.storage.reading import read_footer

Format: TypeAlias = Literal["delta", "parquet"]
Notes: TypeAlias = dict[str, Any]

DELTA_LOG = "_delta_log"
# Spark, pyarrow and Delta's VACUUM all pass over folders that start with an underscore.
PRIVATE = "_lensspark"
PARQUET_NOTES = f"{PRIVATE}/commit.json"

# Delta features that leave the rows of a data file meaning just what they say.
_HARMLESS = {"timestampNtz", "appendOnly", "invariants", "vacuumProtocolCheck"}
_CHANGES_NO_ROW = {"OPTIMIZE", "VACUUM START", "VACUUM END", "ADD COLUMN", "SET TBLPROPERTIES"}
# A file is removed by repeating its path in the log, and writers escape other characters unalike.
_PLAIN_PATH = re.compile(r"[\w./= -]+", re.ASCII)


@dataclass(frozen=True)
class Revision:
    """Where a table's history stands.

    Attributes:
        state: Equal for two versions of a table only if they hold the same rows. For Delta it is
            the last version that changed a row, so compaction leaves it alone.
        notes: What lensspark recorded with that change, if it made it.
        time: Of that change. A table that is restored from a backup uses its versions again.
    """

    version: int | None = None
    state: int | str | None = None
    notes: Notes = field(default_factory=dict)
    time: int | None = None

    @classmethod
    def of(cls, history: Iterable[Mapping[str, Any]]) -> "Revision":
        """From Delta's commits, newest first."""
        commits = iter(history)
        latest = changed = next(commits, {"version": None})
        while changed.get("operation") in _CHANGES_NO_ROW and (earlier := next(commits, None)):
            changed = earlier
        state = changed["version"]
        notes = _notes_for(state, changed.get("userMetadata"))
        return cls(latest["version"], state, notes, changed.get("timestamp"))


@dataclass(frozen=True)
class Snapshot:
    """One version of a table.

    Attributes:
        schema: The columns inside the files, so not partition columns. None for a new table.
        is_plain: Whether the rows in `files` are the table's rows. Deleted-row vectors and column
            mapping make them differ, and then only Spark may read the table.
        is_writable: Whether adding and removing whole files is a valid way to change it.
        rows: About how many there are, where the log tells.
    """

    location: str
    format: Format
    revision: Revision = field(default_factory=Revision)
    schema: pa.Schema | None = None
    files: Sequence[File] = ()
    partition_columns: Sequence[str] = ()
    is_plain: bool = False
    is_writable: bool = False
    log: DeltaTable | None = None
    rows: int | None = None

    def files_at(self, state: object, time: int | None) -> Sequence[File] | None:
        """The files that last held the rows of an earlier `state`, if the log still tells."""
        if self.log is None or not isinstance(state, int):
            return None
        later = takewhile(lambda commit: commit["version"] > state, self.log.history())
        changes = [
            each["version"] for each in later if each.get("operation") not in _CHANGES_NO_ROW
        ]
        with suppress(DeltaError):
            then = _read_delta(self.location, changes[-1] - 1) if changes else None
            if (
                then
                and then.is_plain
                and (then.revision.state, then.revision.time) == (state, time)
            ):
                return then.files
        return None


def read_snapshot(location: str) -> Snapshot | None:
    """The table at a `stores.canonical` location as it is now, or None if there is none."""
    filesystem, path = stores.filesystem(location)
    if not filesystem.isdir(f"{path}/{DELTA_LOG}"):
        return _read_parquet(location)
    try:
        return _read_delta(location)
    except TableNotFoundError:
        return None
    except DeltaProtocolError:
        return Snapshot(location, "delta")
    except DeltaError as error:
        raise InputError(f"{location} has a damaged Delta log: {error}") from None


def list_files(location: str) -> list[File]:
    """The Parquet files at or below `location`, less those that readers of tables pass over."""
    filesystem, path = stores.filesystem(location)
    found = []
    for name, entry in sorted(filesystem.find(path, detail=True).items()):
        below = name.removeprefix(path)
        # A Delta folder keeps the files of deleted rows, so it must not be read as loose files.
        if table := below.partition(f"/{DELTA_LOG}/")[0] if f"/{DELTA_LOG}/" in below else "":
            raise InputError(
                f"{location} is not a table, but holds the table {location}{table}; name that"
            )
        if name.lower().endswith((".parquet", ".pq")) and not re.search("/[_.]", below):
            size = filesystem.size(name) if entry.get("islink") else entry["size"]
            changed = entry.get("ETag") or entry.get("etag") or entry.get("mtime")
            found.append(File(location + below, size, f"{size}:{changed}"))
    return found


def state_of(files: Iterable[File], location: str) -> str:
    """The state of a Parquet folder, which a move leaves alone."""
    listing = (file.path.removeprefix(location) + file.version for file in files)
    return xxh64_hexdigest("".join(listing).encode())


def write_notes(state: int | str, notes: Notes) -> str:
    """Text that gives `notes` back only to a table that is in this state."""
    return json.dumps({"lensspark": {str(state): notes}})


def _notes_for(state: object, text: str | None) -> Notes:
    with suppress(ValueError, LookupError, TypeError):  # It is someone else's text.
        return dict(json.loads(text or "")["lensspark"][str(state)])
    return {}


def _read_delta(location: str, version: int | None = None) -> Snapshot:
    log = DeltaTable(location, version, stores.delta_options(location))
    protocol, revision = log.protocol(), Revision.of(log.history())
    # Databricks turns deletion vectors on for every table, but most tables have none.
    if not _is_harmless(
        protocol.min_reader_version, 1, protocol.reader_features, "deletionVectors"
    ):
        return Snapshot(location, "delta", revision, log=log)
    added = pa.table(log.get_add_actions(flatten=True))
    paths, sizes = added["path"].to_pylist(), added["size_bytes"].to_pylist()
    deleted = [added[n].drop_null() for n in added.column_names if n.startswith("deletion_vector")]
    is_plain = not any(map(len, deleted)) and not any(re.match(r"\w+:|/", each) for each in paths)
    paths, partitions = list(map(unquote, paths)), log.metadata().partition_columns
    fields = [each for each in pa.schema(log.schema().to_arrow()) if each.name not in partitions]
    files = [File(f"{location}/{p}", size, "") for p, size in zip(paths, sizes, strict=True)]
    is_writable = (
        is_plain
        and not partitions
        and all(map(_PLAIN_PATH.fullmatch, paths))
        and _is_harmless(protocol.min_writer_version, 2, protocol.writer_features)
    )
    schema, rows = pa.schema(fields), sum(filter(None, added["num_records"].to_pylist())) or None
    return Snapshot(
        location,
        "delta",
        revision,
        schema,
        sorted(files),
        partitions,
        is_plain,
        is_writable,
        log,
        rows,
    )


def _is_harmless(version: int, last_plain: int, features: list[str] | None, *also: str) -> bool:
    return version <= last_plain if features is None else {*features} <= {*_HARMLESS, *also}


def _read_parquet(location: str) -> Snapshot | None:
    if not (files := list_files(location)):
        return None
    folders = files[0].path.removeprefix(location).split("/")[1:-1]
    partitions = [folder.partition("=")[0] for folder in folders if "=" in folder]
    state, noted = state_of(files, location), stores.any_path(location) / PARQUET_NOTES
    revision = Revision(None, state, _notes_for(state, noted.read_text()) if noted.exists() else {})
    schema = _first_schema(files)
    return Snapshot(location, "parquet", revision, schema, files, partitions, True, not folders)


def _first_schema(files: Sequence[File]) -> pa.Schema:
    for file in files[:-1]:
        with suppress(UnreadableFile):
            return read_footer(file).schema.to_arrow_schema().remove_metadata()
    return read_footer(files[-1]).schema.to_arrow_schema().remove_metadata()
