"""Disks and object stores behind one kind of path, with one set of keys for every client."""

import json
import os
import posixpath
import re
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, Union

from lensspark.errors import InputError
from lensspark.stores.bucket import Bucket

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem
    from upath import UPath

AnyPath: TypeAlias = Union[Path, "UPath"]
PathName: TypeAlias = Union[str, os.PathLike[str], "UPath"]


class _Store(NamedTuple):
    extra: str  # also the name of its module here
    bucket_class: str


_STORES = {
    "s3": _Store("s3", "S3Bucket"),
    "gs": _Store("gcs", "GoogleBucket"),
    "abfss": _Store("azure", "AzureContainer"),
}
_ALIASES = {"s3a": "s3", "s3n": "s3", "gcs": "gs", "abfs": "abfss"}
_URI = re.compile(r"([a-z][a-z0-9+]+):/", re.IGNORECASE)
_CLIENT_VARIABLES = ("AWS_", "GOOGLE_", "STORAGE_EMULATOR_HOST", "AZURE_")
# What the driver learned about each bucket, so that workers need not ask again. It holds no key.
_EXAMINED = "LENSSPARK_EXAMINED_BUCKETS"

_opened: dict[object, dict[str, Bucket]] = {}


def scheme(location: str) -> str | None:
    """The usual name of a URI's scheme: "s3" for `s3a://`. None for a path on a disk."""
    name = found[1].lower() if (found := _URI.match(location)) else "file"
    return None if name == "file" else _ALIASES.get(name, name)


def is_in_bucket(location: str) -> bool:
    """Whether `location` is in an object store that lensspark reads and writes by itself."""
    return scheme(location) in _STORES


def canonical(location: PathName) -> str:
    """One spelling for each place: an absolute path without links, or a URI."""
    text = str(location)
    if is_in_bucket(text):
        return f"{scheme(text)}://{posixpath.normpath(text.partition(':')[2]).lstrip('/')}"
    return text.rstrip("/") if scheme(text) else str(_on_disk(text).resolve())


def relative(location: str, start: str) -> str:
    """The way from one canonical location to another, if they share a disk or a bucket."""
    if _root(location) is None or _root(location) != _root(start):
        return location
    return posixpath.relpath(f"/{location}", f"/{start}")


def absolute(way: str, start: str) -> str:
    """Where a way that `relative` gave leads, from `start`."""
    if not way.startswith("..") or (root := _root(start)) is None:
        return way
    return root + posixpath.normpath(f"{start.removeprefix(root)}/{way}")


def filesystem(location: str) -> "tuple[AbstractFileSystem, str]":
    """The file system that holds `location`, and the path within it.

    Its `unstrip_protocol` turns such a path back into a canonical URI.

    Raises:
        InputError: If the store's extra is not installed, or its bucket cannot be reached.
    """
    if is_in_bucket(location):
        bucket, uri = _bucket_of(location), canonical(location)
        return bucket.filesystem, bucket.name + uri.removeprefix(bucket.uri)
    from fsspec import url_to_fs

    found: tuple[AbstractFileSystem, str] = url_to_fs(location)
    return found


def any_path(location: PathName) -> AnyPath:
    """`location` with the methods of a `Path`, on a disk or in a bucket. Its `str` is its URI.

    Raises:
        InputError: For another kind of URI, or as `filesystem` does.
    """
    text = str(location)
    if not scheme(text):
        return _on_disk(text)
    if not is_in_bucket(text):
        raise InputError(
            f"{text} is a URL of a kind that cannot be used here; give a path, or one that starts "
            f"with {', '.join(f'{name}://' for name in _STORES)}"
        )
    from lensspark.stores.paths import BucketPath

    return BucketPath(canonical(text), protocol=scheme(text), bucket_uri=_bucket_of(text).uri)


def delta_options(location: str) -> dict[str, str] | None:
    """What delta-rs needs in order to reach `location` as `filesystem` does.

    They can hold a token that expires, so ask again for each commit.
    """
    return _bucket_of(location).delta_options() if is_in_bucket(location) else None


def environment_for_workers() -> dict[str, str]:
    """The variables with which another process reaches the buckets that this one has used."""
    buckets = list(_open_buckets().values())
    variables = {name: value for each in buckets for name, value in each.variables().items()}
    examined = json.dumps({each.uri: each.access for each in buckets})
    return variables | {_EXAMINED: examined} if buckets else {}


def _root(location: str) -> str | None:
    if is_in_bucket(location):
        return "/".join(location.split("/")[:3])
    return "" if location.startswith("/") else None


def _on_disk(text: str) -> Path:
    if (start := text.partition("//")[0]) != text and is_in_bucket(f"{start}:/"):
        raise InputError(f"{text} lacks a colon; write it as {start}://BUCKET/PATH")
    return Path(re.sub(r"(?i)^file:/+", "/", text)).expanduser()


def _open_buckets() -> dict[str, Bucket]:
    """Clients are made again when the keys change, and after a fork, which they do not survive."""
    settings = {name: os.getenv(name) for name in os.environ if name.startswith(_CLIENT_VARIABLES)}
    return _opened.setdefault((os.getpid(), frozenset(settings.items())), {})


def _bucket_of(location: str) -> Bucket:
    uri, buckets = "/".join(canonical(location).split("/")[:3]), _open_buckets()
    if uri not in buckets:
        buckets[uri] = _open(uri)
    return buckets[uri]


def _open(uri: str) -> Bucket:
    store = _STORES[uri.partition(":")[0]]
    if uri.endswith("://"):
        raise InputError(f"{uri} names no bucket; write it as {uri}BUCKET/PATH")
    try:
        module = import_module(f"{__name__}.{store.extra}")
    except ImportError:
        raise InputError(f'{uri} needs a client; run pip install ".[{store.extra}]"') from None
    kind: type[Bucket] = getattr(module, store.bucket_class)
    return kind(uri, json.loads(os.environ.get(_EXAMINED, "{}")).get(uri))
