"""A path in a bucket."""

from typing import Any, Self

from fsspec import AbstractFileSystem
from upath.implementations.cloud import CloudPath

from lensspark import stores


class BucketPath(CloudPath):
    """A `UPath` that holds no keys, so it can be sent to workers, and keeps Azure's account."""

    __slots__ = ()

    def __new__(cls, *_: Any, **__: Any) -> Self:
        return object.__new__(cls)  # `UPath` would pick the class registered for the scheme.

    def __str__(self) -> str:
        if not self.is_absolute():
            return super().__str__()
        return f"{self.storage_options['bucket_uri']}/{self.path.partition('/')[2]}"

    @property
    def fs(self) -> AbstractFileSystem:
        return stores.filesystem(self.storage_options["bucket_uri"])[0]

    def mkdir(self, *_: Any, **__: Any) -> None:
        """A folder appears with its first file. The clients would try to create the bucket."""
