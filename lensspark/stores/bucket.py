"""What lensspark needs from each kind of object store."""

import os
from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias
from urllib.parse import urlsplit

from lensspark.errors import InputError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

Access: TypeAlias = dict[str, Any]

PATIENCE_SECONDS = 10


class Bucket(ABC):
    """A bucket that exists, and that this process may use.

    Attributes:
        uri: Such as `s3://survey`.
        name: What its paths start with, in `filesystem`.
        access: How to reach it, without any secret. `anon` says that there are no keys.
    """

    VARIABLES: ClassVar[tuple[str, ...]]
    WHERE_KEYS_GO: ClassVar[str]

    def __init__(self, uri: str, access: Access | None) -> None:
        self.uri, self.name = uri, uri.partition("://")[2].partition("@")[0]
        self.access = access or self._examine()

    @cached_property
    def filesystem(self) -> "AbstractFileSystem":
        # Others write here too, and keys change, so fsspec may keep neither listings nor clients.
        return self._connect(use_listings_cache=False, skip_instance_cache=True)

    @abstractmethod
    def delta_options(self) -> dict[str, str]:
        """An endpoint, and keys or the lack of them, so that delta-rs looks for neither."""

    def variables(self) -> dict[str, str]:
        """The keys and endpoints that a worker needs."""
        return {name: os.environ[name] for name in self.VARIABLES if name in os.environ}

    @abstractmethod
    def _connect(self, **options: bool) -> "AbstractFileSystem": ...

    @abstractmethod
    def _examine(self) -> Access:
        """Ask the store about the bucket, with no retries, and refuse what retries cannot mend.

        A busy store passes, as do keys that open only part of the bucket.
        """

    def _missing(self) -> InputError:
        return InputError(f"{self.uri}: no such bucket; check its name")

    def _private(self) -> InputError:
        return InputError(f"{self.uri} is not public, and no keys were found; {self.WHERE_KEYS_GO}")

    def _bad_keys(self, reason: str) -> InputError:
        return InputError(f"{self.uri}: the keys do not work ({reason}); {self.WHERE_KEYS_GO}")

    def _unreachable(self, endpoint: str) -> InputError:
        host = urlsplit(endpoint).netloc.rpartition("@")[2]  # the rest of a URL can hold a key
        return InputError(f"{self.uri}: {host} cannot be reached; check the endpoint and network")
