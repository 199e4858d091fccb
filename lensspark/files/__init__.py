"""Finding and opening input files, on a disk or in an object store."""

import errno
import re
from collections.abc import Iterable
from dataclasses import dataclass
from glob import has_magic
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from lensspark import stores
from lensspark.errors import InputError
from lensspark.files.streams import DiskStream, S3Stream, StoreStream

STREAMING_BYTES = 8 * 2**20
_DISK_READ_AHEAD = 2**16
# Any other number is the fault of the machine. An error with none is a decoder's complaint.
_FAULTS_OF_A_FILE = {
    *(None, errno.ENOENT, errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.ELOOP),
    *(errno.EINVAL, errno.EOVERFLOW),  # a seek to where a corrupt header points
}
_WINDOWS_PATH = re.compile(r"^[A-Za-z]:/|[\\\a\b\t\n\v\f\r]")


@dataclass(frozen=True, order=True, slots=True)
class File:
    """A file as it was when listed.

    Attributes:
        path: An absolute local path, or a URI as `stores.canonical` spells it.
        size: Bytes.
        version: Text that changes when the content does.
    """

    path: str
    size: int
    version: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return "://" not in self.path

    @property
    def is_gzipped(self) -> bool:
        return self.name.lower().endswith(".gz")

    def open(self, read_ahead: int = STREAMING_BYTES) -> IO[bytes]:
        """A stream that reads `read_ahead` bytes beyond those asked for."""
        if self.is_local:
            return DiskStream(self.path, min(read_ahead, _DISK_READ_AHEAD))
        kind = S3Stream if stores.scheme(self.path) == "s3" else StoreStream
        return kind(self.path, self.size, read_ahead)

    def open_ranges(self) -> "pa.NativeFile | StoreStream":
        """For pyarrow's readers: a stream that reads only the bytes asked for, and copies none.

        They are cheap to open, so each thread can have its own.
        """
        return pa.memory_map(self.path) if self.is_local else self.open(read_ahead=0)


def find_files(sources: Iterable[str], suffixes: tuple[str, ...]) -> list[File]:
    """The files that `sources` name, sorted, each once.

    A source is a file, a folder or a glob. Folders, at any depth, and globs give the files that
    end in one of `suffixes` (lower case) and are not hidden.
    """
    found: set[File] = set()
    for source in sources:
        try:
            filesystem, path = stores.filesystem(source)
            filesystem.invalidate_cache()
            entries = _list(filesystem, path, suffixes)
        except (ImportError, OSError, ValueError) as error:
            raise InputError(f"{source} cannot be listed: {error}") from None
        if not entries:
            refuse_windows_path(source)
            raise InputError(
                f"{source}: no such file or table, and no {', '.join(suffixes)} file there; "
                "check the path"
            )
        found.update(_describe(filesystem, entry) for entry in entries)
    return sorted(found)


def refuse_windows_path(path: str) -> None:
    """Here a backslash would be part of a name, and in YAML's double quotes `\\t` is a tab."""
    if _WINDOWS_PATH.search(path) and not Path(path).exists():
        raise InputError(
            f"{path!r} is written as on Windows; give the path on this machine, with / between "
            "its folders"
        )


def _list(
    filesystem: AbstractFileSystem, path: str, suffixes: tuple[str, ...]
) -> list[dict[str, Any]]:
    if filesystem.isfile(path):
        return [filesystem.info(path)]
    if filesystem.isdir(path):
        entries = filesystem.find(path, detail=True)
    elif has_magic(path):
        entries = filesystem.glob(path, detail=True)
        for folder in [name for name, entry in entries.items() if entry["type"] == "directory"]:
            entries |= filesystem.find(folder, detail=True)
    else:
        return []
    depth = len(PurePosixPath(path).parts) - has_magic(path)
    return [
        filesystem.info(name) if entry.get("islink") and filesystem.exists(name) else entry
        for name, entry in entries.items()
        if name.lower().endswith(suffixes)
        and entry["type"] != "directory"
        and not any(part.startswith(".") for part in PurePosixPath(name).parts[depth:])
    ]


def _describe(filesystem: AbstractFileSystem, entry: dict[str, Any]) -> File:
    is_local = isinstance(filesystem, LocalFileSystem)
    changed = next((entry[key] for key in ("ETag", "etag", "mtime") if key in entry), "")
    path = entry["name"] if is_local else filesystem.unstrip_protocol(entry["name"])
    return File(path, entry["size"], f"{entry['size']}:{changed}")


def is_transient(error: BaseException) -> bool:
    """Whether a failed read is the fault of the machine or the store, and not of the file."""
    if isinstance(error, ConnectionError | TimeoutError | MemoryError):
        return True
    return isinstance(error, OSError) and error.errno not in _FAULTS_OF_A_FILE
