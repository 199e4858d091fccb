"""Changing a table on a disk or in a bucket: whole files in and out, in one step."""

import json
import time
from collections.abc import Sequence

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, PostCommitHookProperties, Schema
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from lensspark import stores
from lensspark.errors import InputError
from lensspark.files import File
from lensspark.storage.snapshot import (
    DELTA_LOG,
    PARQUET_NOTES,
    PRIVATE,
    Notes,
    Snapshot,
    list_files,
    read_snapshot,
    state_of,
    write_notes,
)
from lensspark.storage.writing import Written, new_prefix

# The log is the record of which old files may be deleted, so its old entries stay.
KEEP_LOG = PostCommitHookProperties(cleanup_expired_logs=False)

_JOURNAL = "_commit.json"


class Conflict(Exception):
    """Another writer committed first, and nothing was changed."""


def prepare(base: Snapshot) -> str:
    """A prefix for new files, which no reader sees until they are committed."""
    is_delta = base.format == "delta"
    folder = f"{base.location}/{DELTA_LOG if is_delta else f'{PRIVATE}/staging'}"
    try:
        # A bucket has no empty folders, and with no log, a killed run would leave a Parquet table.
        stores.any_path(folder).mkdir(parents=True, exist_ok=True)
        (stores.any_path(folder) / PRIVATE).write_bytes(b"")
    except PermissionError as error:
        raise InputError(f"{base.location} cannot be written: {error}") from None
    return new_prefix(base.location if is_delta else folder)


def discard(location: str, prefix: str, but: Sequence[Written] = ()) -> None:
    """Delete the files with this prefix that the table does not hold, `but` for some."""
    filesystem, path = stores.filesystem(prefix)
    folder, _, start = path.rpartition("/")
    now = read_snapshot(location)
    held = {file.name for file in (*(now.files if now else ()), *(each.file for each in but))}
    names = [each.rpartition("/")[2] for each in filesystem.find(folder, maxdepth=1)]
    if left := [f"{folder}/{n}" for n in names if n.startswith(start) and n not in held]:
        filesystem.rm(left)


def commit(
    base: Snapshot,
    schema: pa.Schema,
    added: Sequence[Written],
    removed: Sequence[File] = (),
    notes: Notes | None = None,
) -> int | str:
    """Make the version that follows `base`, and return its state. A new table's has no schema.

    Raises:
        Conflict: If the table has such a version already.
    """
    return (_commit_delta if base.format == "delta" else _commit_parquet)(
        base, schema, added, [file.path[len(base.location) + 1 :] for file in removed], notes or {}
    )


def settle(location: str) -> None:
    """Finish a Parquet folder's commit if all its files arrived, and undo it if not."""
    root = stores.any_path(location)
    if (journal := root / _JOURNAL).exists():
        added, removed = json.loads(journal.read_bytes() or b"[[], []]")
        for name in removed if all((root / name).exists() for name in added) else added:
            (root / name).unlink(missing_ok=True)
        journal.unlink()


def _commit_parquet(
    base: Snapshot, schema: pa.Schema, added: Sequence[Written], removed: list[str], notes: Notes
) -> str:
    """With no log to make it one step, a journal lets the next run finish it."""
    root, (filesystem, path) = stores.any_path(base.location), stores.filesystem(base.location)
    if list_files(base.location) != list(base.files):
        raise Conflict
    (root / _JOURNAL).write_text(json.dumps([[each.file.name for each in added], removed]))
    try:
        for each in added:
            filesystem.mv(stores.filesystem(each.file.path)[1], f"{path}/{each.file.name}")
    finally:
        settle(base.location)
    state = state_of(list_files(base.location), base.location)
    (root / PARQUET_NOTES).write_text(write_notes(state, notes))
    return state


def _commit_delta(
    base: Snapshot, schema: pa.Schema, added: Sequence[Written], removed: list[str], notes: Notes
) -> int:
    now, columns = int(time.time() * 1000), Schema.from_arrow(schema)
    options = stores.delta_options(base.location)
    additions = [
        AddAction(file.name, file.size, {}, now, True, json.dumps({"numRecords": rows}))
        for file, rows in ((each.file, each.rows) for each in added)
    ]

    def strictly(version: int) -> CommitProperties:
        # delta-rs would otherwise put ours after another writer's, whose rows we have not seen.
        return CommitProperties({"userMetadata": write_notes(version, notes)}, max_commit_retries=0)

    try:
        if base.schema is None:
            create_table_with_add_actions(
                base.location,
                columns,
                additions,
                storage_options=options,
                commit_properties=strictly(0),
            )
            return 0
        log = DeltaTable(base.location, base.revision.version, options)
        if new := [field for field in columns.fields if field.name not in base.schema.names]:
            log.alter.add_columns(
                new,
                commit_properties=strictly(log.version() + 1),
                post_commithook_properties=KEEP_LOG,
            )
        log.create_write_transaction(
            [*additions, *(RemoveAction(path, True, now) for path in removed)],
            "append",
            log.schema(),
            commit_properties=strictly(log.version() + 1),
            post_commithook_properties=KEEP_LOG,
        )
        return log.version() + 1
    except DeltaError as error:
        if isinstance(error, CommitFailedError) or "already exists" in str(error):
            raise Conflict(str(error)) from None
        raise
