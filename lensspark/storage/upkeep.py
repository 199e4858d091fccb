"""Keeping a Delta table lean: merging its small files, and deleting those that it has replaced."""

import json
import time
from contextlib import suppress
from urllib.parse import unquote

from deltalake.exceptions import CommitFailedError

from lensspark import stores
from lensspark.storage.commits import KEEP_LOG
from lensspark.storage.snapshot import DELTA_LOG, Snapshot

_MERGED_BYTES = 32 << 20
_MOST_SMALL_FILES = 4


def compact(table: Snapshot) -> None:
    """Merge small files, once there are enough to be worth a commit."""
    small = sum(file.size < _MERGED_BYTES // 4 for file in table.files)
    if table.log and small > _MOST_SMALL_FILES:
        with suppress(CommitFailedError):  # Another writer came first; the next run will do it.
            table.log.optimize.compact(
                target_size=_MERGED_BYTES, post_commithook_properties=KEEP_LOG
            )


def delete_old_files(table: Snapshot, keep_days: float | None) -> tuple[int, int]:
    """Delete the files that the log removed over `keep_days` ago. None deletes nothing.

    Returns:
        The bytes deleted, and the bytes of the removed files that are left.
    """
    filesystem, root = stores.filesystem(table.location)
    listed = filesystem.find(root, detail=True)
    held = {root + file.path.removeprefix(table.location) for file in table.files}
    others = {path for path in listed if "/_" not in path.removeprefix(root)} - held
    # Not VACUUM: it deletes any stray file, or, if told not to, forgets removals after a week.
    latest = f"{root}/{DELTA_LOG}/{table.revision.version:020}.json"
    logs = [n for n in listed if n.startswith(f"{root}/{DELTA_LOG}/0") and n.endswith(".json")]
    logs = [name for name in sorted(logs) if name <= latest] if others else []
    removed = {}
    for _, entry in sorted(filesystem.cat(logs).items()) if logs else ():
        for action in (json.loads(line) for line in entry.splitlines() if b'"remove"' in line):
            if (removal := action.get("remove")) and "deletionTimestamp" in removal:
                removed[f"{root}/{unquote(removal['path'])}"] = removal["deletionTimestamp"] / 1000
    old = others & removed.keys()
    due = {p for p in old if keep_days is not None and removed[p] < time.time() - keep_days * 86400}
    for path in due:
        filesystem.rm_file(path)
    freed, left = (sum(listed[path]["size"] for path in paths) for paths in (due, old - due))
    return freed, left
