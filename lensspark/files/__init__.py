"""Finding and opening input files, on a disk or in an object store."""

import errno
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from glob import has_magic
from io import BytesIO, FileIO
from operator import attrgetter
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from lensspark import stores
from lensspark.errors import InputError
from lensspark.files.archives import Member, MemberStream, list_members
from lensspark.files.streams import DiskStream, RangeStream, S3Stream, StoreStream

STREAMING_BYTES = 8 * 2**20
_DISK_READ_AHEAD = 2**16
_MEMBER_HEADER_BYTES = 1024  # as a rule; a longer one costs a second request
_IN_ARCHIVE = re.compile(r"(.*?\.zip)(?:/(.*))?", re.IGNORECASE)
_HIDDEN = re.compile(r"(^|/)(\.|__MACOSX/)")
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
        path: An absolute local path, or a URI as `stores.canonical` spells it. A zip archive
            counts as a folder.
        size: Bytes.
        version: Text that changes when the content does, and that a move or an exact copy keeps.
        changed: When a disk last saw it change. No program can set that back, nor copy it.
        archive, member: The zip archive that it lies in, if any, and where.
        content: All its bytes, if they were `fetched`.
    """

    path: str
    size: int
    version: str
    changed: str = field(default="", compare=False)
    archive: "File | None" = field(default=None, compare=False)
    member: Member | None = field(default=None, compare=False)
    content: bytes | None = field(default=None, compare=False, repr=False)

    def __reduce__(self) -> tuple[type["File"], tuple[object, ...]]:
        """Quicker than a dataclass's own, and every stamp's file is sent to a worker."""
        return File, (self.path, self.size, self.version, self.changed, self.archive, self.member)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return "://" not in self.path

    @property
    def is_gzipped(self) -> bool:
        return self.name.lower().endswith(".gz")

    @property
    def is_zipped(self) -> bool:
        return self.name.lower().endswith((".gz", ".bz2"))

    @property
    def is_sequential(self) -> bool:
        """Whether reaching a byte means unpacking all those before it."""
        return self.is_zipped or bool(self.member and self.member.is_deflated)

    def open(self, read_ahead: int = STREAMING_BYTES) -> IO[bytes]:
        """A stream that reads `read_ahead` bytes beyond those asked for."""
        if self.content is not None:
            return BytesIO(self.content)
        if self.archive and self.member:
            ahead = min(read_ahead, self.member.packed_size + _MEMBER_HEADER_BYTES)
            return MemberStream(self.archive.open(ahead), self.member, self.size, read_ahead)
        if self.is_local:
            return DiskStream(self.path, min(read_ahead, _DISK_READ_AHEAD))
        kind = S3Stream if stores.scheme(self.path) == "s3" else StoreStream
        return kind(self.path, self.size, read_ahead)

    def open_ranges(self) -> "pa.NativeFile | RangeStream":
        """For pyarrow's readers: a stream that reads only the bytes asked for, and copies none.

        They are cheap to open, so each thread can have its own.
        """
        if self.member or not self.is_local:
            return self.open(read_ahead=0)
        try:
            return pa.memory_map(self.path)
        except OSError:  # Some mounts cannot map files. Any other fault shows again here.
            return pa.OSFile(self.path)

    def fetched(self) -> "File":
        """With its `content`, if one read would fetch it all. A fault shows when it is opened."""
        is_on_disk = self.is_local and not self.member
        if self.size <= (_DISK_READ_AHEAD if is_on_disk else STREAMING_BYTES):
            with suppress(Exception), FileIO(self.path) if is_on_disk else self.open() as stream:
                return File(self.path, self.size, self.version, content=stream.read())
        return self

    def members(self) -> dict[str, "File"]:
        """The files in this zip archive, by their names there."""
        with self.open(_DISK_READ_AHEAD) as stream:
            listed = list_members(self.path, self.size, stream)
        return {
            name: File(f"{self.path}/{name}", size, f"{size}:{member.crc}", "", self, member)
            for name, (size, member) in listed.items()
        }


def find_files(sources: Iterable[str], suffixes: tuple[str, ...]) -> list[File]:
    """The files that `sources` name, sorted, each once.

    A source is a file, a folder or a glob, or a zip archive or a path within one. All but a file
    give the files, at any depth, that end in one of `suffixes` (lower case) and are not hidden.
    """
    found: set[File] = set()
    for source in sources:
        if not (files := list_source(source, suffixes)):
            refuse_windows_path(source)
            raise InputError(
                f"{source}: no such file or table, and no {', '.join(suffixes)} file there; "
                "check the path"
            )
        found.update(files)
    return sorted(found, key=attrgetter("path"))


def list_source(source: str, suffixes: tuple[str, ...]) -> list[File]:
    """As `find_files`, for one source that may hold nothing, and in no order."""
    try:
        filesystem, path = stores.filesystem(source)
        filesystem.invalidate_cache()
        if (parts := _IN_ARCHIVE.fullmatch(path)) and filesystem.isfile(parts[1]):
            archive = _describe(filesystem, filesystem.info(parts[1]))
            return list_archive(archive, suffixes, parts[2] or "")
        return [_describe(filesystem, entry) for entry in _list(filesystem, path, suffixes)]
    except InputError:
        raise
    except (ImportError, OSError, ValueError) as error:
        raise InputError(f"{source} cannot be listed: {error}") from None


def list_archive(archive: File, suffixes: tuple[str, ...], within: str = "") -> list[File]:
    """As `list_source`, for a zip archive, or for a file, folder or glob `within` it."""
    members = archive.members()
    if within in members:
        return [members[within]]
    below = f"{within.rstrip('/')}/".lstrip("/")
    return [
        file
        for name, file in members.items()
        if name.lower().endswith(suffixes)
        and (name.startswith(below) or fnmatchcase(name, within))
        and not _HIDDEN.search(name)
    ]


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
        and not _HIDDEN.search(name.split("/", depth)[-1])
    ]


def _describe(filesystem: AbstractFileSystem, entry: dict[str, Any]) -> File:
    is_local = isinstance(filesystem, LocalFileSystem)
    written = next((entry[key] for key in ("ETag", "etag", "mtime") if key in entry), "")
    path = entry["name"] if is_local else filesystem.unstrip_protocol(entry["name"])
    # fsspec's "created" is the time of the inode's last change, or on macOS of its making.
    changed = str(entry["created"]) if is_local else ""
    return File(path, entry["size"], f"{entry['size']}:{written}", changed)


def is_transient(error: BaseException) -> bool:
    """Whether a failed read is the fault of the machine or the store, and not of the file."""
    if isinstance(error, ConnectionError | TimeoutError | MemoryError):
        return True
    return isinstance(error, OSError) and error.errno not in _FAULTS_OF_A_FILE
