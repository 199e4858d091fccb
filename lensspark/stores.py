"""Disks and object stores behind one kind of path, with one set of keys for every client."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from fsspec import AbstractFileSystem, url_to_fs

from lensspark.errors import InputError

if TYPE_CHECKING:
    from upath import UPath

AnyPath: TypeAlias = "Path | UPath"

_EXTRAS = {"s3": "s3", "gs": "gcs", "abfss": "azure"}
_ALIASES = {"s3a": "s3", "s3n": "s3", "gcs": "gs", "abfs": "abfss"}
_URI = re.compile(r"([a-z][a-z0-9+]+):/")
_VARIABLES = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION"),
    *("AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_EC2_METADATA_DISABLED"),
)


def scheme(location: str) -> str | None:
    """The usual name of a URI's scheme: "s3" for `s3a://`. None for a path on a disk."""
    found = _URI.match(location)
    return _ALIASES.get(found[1], found[1]) if found and found[1] != "file" else None


def is_in_bucket(location: str) -> bool:
    """Whether `location` is in an object store that lensspark reads and writes by itself."""
    return scheme(location) in _EXTRAS


def canonical(location: str | os.PathLike[str]) -> str:
    """One spelling for each place: an absolute path without links, or a URI."""
    text = str(location)
    if name := scheme(text):
        return f"{name}:{text.partition(':')[2].rstrip('/')}"
    return str(Path(re.sub(r"^file:/+", "/", text)).expanduser().resolve())


def filesystem(location: str) -> tuple[AbstractFileSystem, str]:
    """The file system that holds `location`, and the path within it.

    Raises:
        InputError: If the store's extra is not installed, or its bucket cannot be reached.
    """
    if not is_in_bucket(location):
        found: tuple[AbstractFileSystem, str] = url_to_fs(location)
        return found
    found = url_to_fs(canonical(location), **_options(location)[0])
    return found


def any_path(location: "str | os.PathLike[str] | UPath") -> AnyPath:
    """`location` with the methods of a `Path`, on a disk or in a bucket."""
    text = str(location)
    if not is_in_bucket(text):
        return Path(re.sub(r"^file:/+", "/", text)).expanduser()
    from upath import UPath

    return UPath(canonical(text), **_options(text)[0])


def delta_options(location: str) -> dict[str, str] | None:
    """What delta-rs needs in order to reach `location` as `filesystem` does."""
    if not is_in_bucket(location):
        return None
    options, session = _options(location)
    found = {"aws_region": options["client_kwargs"]["region_name"]}
    if endpoint := options["endpoint_url"]:
        found |= {"aws_endpoint_url": endpoint, "aws_allow_http": "true"}
    if options["anon"]:
        return found | {"aws_skip_signature": "true"}
    keys = session.get_credentials().get_frozen_credentials()
    found |= {"aws_access_key_id": keys.access_key, "aws_secret_access_key": keys.secret_key}
    return found | ({"aws_session_token": keys.token} if keys.token else {})


def environment_for_workers() -> dict[str, str]:
    """The keys and endpoints in this process's environment, once it has used a bucket."""
    return dict(_environment()) if _connect.cache_info().currsize else {}


def _environment() -> tuple[tuple[str, str], ...]:
    return tuple((name, os.environ[name]) for name in _VARIABLES if name in os.environ)


def _options(location: str) -> tuple[dict[str, Any], Any]:
    return _connect("/".join(canonical(location).split("/")[:3]), _environment())


@lru_cache(maxsize=64)
def _connect(bucket: str, _environment: object) -> tuple[dict[str, Any], Any]:
    try:
        import botocore.session
        import s3fs  # noqa: F401
    except ImportError:
        extra = _EXTRAS[scheme(bucket) or ""]
        raise InputError(f'{bucket} needs a client; run pip install ".[{extra}]"') from None
    session = botocore.session.get_session()
    region = os.environ.get("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
    options = {
        "anon": session.get_credentials() is None,
        "endpoint_url": os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"),
        "client_kwargs": {"region_name": region},
        "use_listings_cache": False,
    }
    return options, session
