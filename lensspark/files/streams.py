"""Files read by ranges of bytes. Every failure of a store's client gets its meaning here."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from fsspec.spec import AbstractBufferedFile

from lensspark import stores
from lensspark.overlap import map_ahead

RANGES_IN_FLIGHT = 8
_RANGE_BYTES = 16 * 2**20
_PATIENCE_SECONDS = 60


class RangeStream(AbstractBufferedFile):  # type: ignore[misc]
    """Reads `read_ahead` bytes more than it is asked for, and keeps them for the next read."""

    def __init__(self, path: str, size: int, read_ahead: int) -> None:
        cache = "readahead" if read_ahead else "none"
        super().__init__(None, path, block_size=read_ahead, cache_type=cache, size=size)

    def read_buffer(self, nbytes: int) -> pa.Buffer:
        return pa.py_buffer(self.read(nbytes))

    # fsspec's own would ask the store about the file.
    __eq__, __hash__ = object.__eq__, object.__hash__


class DiskStream(RangeStream):
    """Given a real file, NumPy would read it in C, and take a disk's error for the file's end."""

    def __init__(self, path: str, read_ahead: int) -> None:
        self._file = Path(path).open("rb")  # noqa: SIM115
        super().__init__(path, os.fstat(self._file.fileno()).st_size, read_ahead)

    def _fetch_range(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        return self._file.read(min(end, self.size) - start)

    def close(self) -> None:
        self._file.close()
        super().close()


class StoreStream(RangeStream):
    """A file that fsspec reaches.

    A failed read raises ConnectionError, unless the file is gone or shorter than it was.
    """

    def read_buffer(self, nbytes: int) -> pa.Buffer:
        """As `read`, with no copy. pyarrow's readers look for this method."""
        start, self.loc = self.tell(), min(self.tell() + nbytes, self.size)
        return self._fetch(start, self.loc)

    def _fetch_range(self, start: int, end: int) -> bytes:
        def fetch(first: int) -> pa.Buffer:
            return self._fetch(first, min(first + _RANGE_BYTES, end, self.size))

        return b"".join(map_ahead(fetch, range(start, end, _RANGE_BYTES), RANGES_IN_FLIGHT))

    def _fetch(self, start: int, end: int) -> pa.Buffer:
        if start >= end:
            return pa.py_buffer(b"")
        try:
            with self._asking():
                if len(data := self._get(start, end)) != end - start:
                    raise OSError(f"it sent {len(data):,} of {end - start:,} bytes")
                return data
        except ConnectionError:
            # Each client words these two differently, but all can say what the file is now.
            with self._asking():
                size = self._size_now()
            if size is None:
                raise FileNotFoundError("it is no longer there") from None
            if size < end:
                raise OSError(f"it is truncated, at {size:,} of {self.size:,} bytes") from None
            raise

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # The stores' clients share no narrower base class.
            reason = " ".join(str(error).split()) or type(error).__name__
            raise ConnectionError(f"{self.path} could not be fetched: {reason}") from error

    def _get(self, start: int, end: int) -> pa.Buffer:
        filesystem, path = stores.filesystem(self.path)
        return pa.py_buffer(filesystem.cat_file(path, start=start, end=end))

    def _size_now(self) -> int | None:
        filesystem, path = stores.filesystem(self.path)
        try:
            return int(filesystem.size(path))
        except FileNotFoundError:
            return None


class S3Stream(StoreStream):
    """Through pyarrow's client, which takes less CPU than s3fs and leaves the GIL to the work."""

    def _get(self, start: int, end: int) -> pa.Buffer:
        file = _s3_file(*self._locate(), self.size)
        return file.get_stream(start, end - start).read_buffer(end - start)

    def _size_now(self) -> int | None:
        access, path = self._locate()
        size: int | None = _s3_client(access).get_file_info(path).size
        return size

    def _locate(self) -> tuple["_S3Access", str]:
        filesystem, path = stores.filesystem(self.path)
        options = stores.delta_options(self.path) or {}  # anew, since a role's keys expire
        names = ("aws_region", "aws_access_key_id", "aws_secret_access_key", "aws_session_token")
        region, key, secret, token = map(options.get, names)
        return _S3Access(os.getpid(), filesystem.endpoint_url, region, key, secret, token), path


class _S3Access(NamedTuple):
    process: int  # A forked process must not share its parent's connections.
    endpoint: str | None
    region: str | None
    key: str | None
    secret: str | None
    token: str | None


@lru_cache(maxsize=64)
def _s3_file(access: _S3Access, path: str, _size: int) -> pa.NativeFile:
    """Shared between streams, since opening costs a request, which learns only the size."""
    return _s3_client(access).open_input_file(path)


@lru_cache(maxsize=16)
def _s3_client(access: _S3Access) -> Any:
    """Told its region and its keys, or that there are none, it asks no metadata service."""
    from pyarrow.fs import S3FileSystem

    return S3FileSystem(
        endpoint_override=access.endpoint,
        region=access.region,
        anonymous=access.key is None,
        access_key=access.key,
        secret_key=access.secret,
        session_token=access.token,
        connect_timeout=_PATIENCE_SECONDS,
        request_timeout=_PATIENCE_SECONDS,
    )
