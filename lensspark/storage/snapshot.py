"""What a table on a mounted disk holds at one moment, and commits that change it."""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, Schema
from deltalake.exceptions import DeltaError, DeltaProtocolError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions
from xxhash import xxh64_hexdigest

from lensspark.errors import InputError, UnreadableFile
from lensspark.files import File
from lensspark.storage.writing import Written

Format: TypeAlias = Literal["delta", "parquet"]

DELTA_LOG = "_delta_log"
_JOURNAL = "_commit.json"

# Delta features that leave the rows of a data file meaning just what they say.
_HARMLESS_FEATURES = {"timestampNtz", "appendOnly", "invariants", "vacuumProtocolCheck"}


@dataclass(frozen=True)
class Snapshot:
    """One version of a table.

    Attributes:
        version: Delta's version number.
        state: Text that differs between any two states of the table at this path.
        schema: The columns inside the files, which excludes partition columns.
        is_plain: Whether the rows in `files` are the table's rows. Deletion vectors and column
            mapping make them differ, and then only Spark may read the table.
        is_writable: Whether adding and removing whole files is a valid way to change it.
    """

    path: Path
    format: Format
    version: int | None = None
    state: str = ""
    schema: pa.Schema | None = None
    files: Sequence[File] = ()
    partition_columns: Sequence[str] = ()
    is_plain: bool = False
    is_writable: bool = False


def read_snapshot(path: Path) -> Snapshot | None:
    """The table at `path` as it is now, or None if there is none."""
    if not (path / DELTA_LOG).is_dir():
        return _read_parquet(path)
    return _read_delta(path) if any((path / DELTA_LOG).glob("[0-9]*")) else None


def commit(
    base: Snapshot, schema: pa.Schema, added: Sequence[Written], removed: Sequence[File]
) -> None:
    """Move `added` into the table and take `removed` out; on any failure, change nothing.

    `base` is the table's present state: for a new table, a snapshot with no schema.
    """
    journal = base.path / _JOURNAL
    moved: list[Written] = []
    try:
        if base.format == "delta":  # first, so that a killed commit never passes for Parquet
            (base.path / DELTA_LOG).mkdir(exist_ok=True)
        else:
            names = [[file.path.name for file in added], [file.name for file in removed]]
            journal.write_text(json.dumps(names))
        for file in added:
            moved.append(replace(file, path=file.path.rename(base.path / file.path.name)))
        if base.format == "delta":
            _log_commit(base, schema, moved, removed)
    except (OSError, DeltaError):
        # The log may have taken the commit before failing at its checkpoint.
        now = read_snapshot(base.path) if base.format == "delta" else None
        if now is None or now.version == base.version:
            for file in moved:
                file.path.unlink()
        raise
    finally:
        settle(base.path)


def settle(path: Path) -> None:
    """Finish a Parquet folder's commit if all its files arrived, and undo it if not."""
    journal = path / _JOURNAL
    if journal.exists():
        added, removed = json.loads(journal.read_bytes() or b"[[], []]")
        for name in removed if all((path / name).exists() for name in added) else added:
            (path / name).unlink(missing_ok=True)
        journal.unlink()


def refuse_nested_tables(path: Path) -> None:
    """A Delta folder keeps the files of deleted rows, so it must not be read as loose files."""
    for log in path.glob(f"*/**/{DELTA_LOG}"):
        raise InputError(f"{path} is not a table, but holds the table {log.parent}; name that")


def _log_commit(
    base: Snapshot, schema: pa.Schema, added: Sequence[Written], removed: Sequence[File]
) -> None:
    additions = [_add_action(file) for file in added]
    columns = Schema.from_arrow(schema)
    if base.schema is None:
        create_table_with_add_actions(str(base.path), columns, additions)
        return
    table = DeltaTable(base.path, version=base.version)
    if new := [field for field in columns.fields if field.name not in base.schema.names]:
        table.alter.add_columns(new)
    removals = [RemoveAction(file.name, True, int(time.time() * 1000)) for file in removed]
    table.create_write_transaction([*additions, *removals], "append", table.schema())


def _add_action(file: Written) -> AddAction:
    stat, stats = file.path.stat(), json.dumps({"numRecords": file.rows})
    return AddAction(file.path.name, stat.st_size, {}, int(stat.st_mtime * 1000), True, stats)


def _read_delta(path: Path) -> Snapshot:
    try:
        table = DeltaTable(path)
        protocol, metadata = table.protocol(), table.metadata()
        if not _is_harmless(protocol.min_reader_version, 1, protocol.reader_features):
            return Snapshot(path, "delta", table.version())
        paths = table.file_uris()
    except DeltaProtocolError:
        return Snapshot(path, "delta")
    except DeltaError as error:
        raise InputError(f"{path} has a damaged Delta log: {error}") from None
    is_plain = all(name.startswith(f"{path}/") for name in paths)
    partitions = metadata.partition_columns
    fields = [
        field for field in pa.schema(table.schema().to_arrow()) if field.name not in partitions
    ]
    return Snapshot(
        path,
        "delta",
        table.version(),
        f"{metadata.id}@{table.version()}",
        pa.schema(fields),
        sorted(map(stat_file, paths)),
        partitions,
        is_plain,
        is_writable=is_plain
        and not partitions
        and _is_harmless(protocol.min_writer_version, 2, protocol.writer_features),
    )


def _is_harmless(version: int, last_plain_version: int, features: list[str] | None) -> bool:
    return version <= last_plain_version if features is None else {*features} <= _HARMLESS_FEATURES


def _read_parquet(path: Path) -> Snapshot | None:
    paths = [str(path)] if path.is_file() else []
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = [name for name in subfolders if not name.startswith(("_", "."))]
        paths += [f"{folder}/{name}" for name in names if not name.startswith(("_", "."))]
    files = sorted(stat_file(name) for name in paths if name.lower().endswith((".parquet", ".pq")))
    if not files:
        return None
    refuse_nested_tables(path)
    folders = Path(files[0].path).relative_to(path).parts[:-1]
    partitions = [folder.partition("=")[0] for folder in folders if "=" in folder]
    state = xxh64_hexdigest("".join(file.path + file.version for file in files).encode())
    schema = _first_schema(files)
    return Snapshot(path, "parquet", None, state, schema, files, partitions, True, not folders)


def _first_schema(files: Sequence[File]) -> pa.Schema:
    for file in files:
        try:
            return pq.read_schema(file.path).remove_metadata()
        except (OSError, pa.ArrowException) as error:
            fault = UnreadableFile(file.path, str(error))
    raise fault


def stat_file(path: str) -> File:
    """A local file as it is now. One that is gone is left for its reader to report."""
    try:
        stat = Path(path).stat()
    except FileNotFoundError:
        return File(path, 0, "gone")
    return File(path, stat.st_size, f"{stat.st_size}:{stat.st_mtime_ns}")
