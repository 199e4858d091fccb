"""Spark's failures as plain errors: the cause, without the stack traces around it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from lensspark.errors import InputError, UnreadableFile

_WORKER_UNREADABLE = re.compile(r"lensspark\.errors\.UnreadableFile: (.+?) cannot be read: (.*)")
_WORKER_REFUSAL = re.compile(r"lensspark\.errors\.(?:InputError|Unusable): (.*)")
_WORKER_CUT_OFF = re.compile(r"ConnectionError: (.+ could not be fetched: .*)")
_JVM_UNREADABLE = re.compile(r"(?:while reading file|Path does not exist:) (file:/.+?|\S+)\. +(.*)")
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded|File too large")
_BAD_VALUE = re.compile(
    r"\[(?:DIVIDE_BY_ZERO|CAST_INVALID_INPUT)\] (.+?)(?: If necessary| SQLSTATE)"
)
_NO_DELTA = re.compile(r"DATA_SOURCE_NOT_FOUND.*delta|DELTA_CONFIGURE_SPARK_SESSION")
_NO_CLIENT = re.compile(
    r'No FileSystem for scheme "?(\w+)|Class org.apache.hadoop.fs.(\w+)\S* not found'
)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise InputError for failures that a user can mend, wherever in the cluster they arose."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise _explain(str(error)) or error from None


def local_path(uri: str) -> str:
    """The path in one of Spark's `file:` URIs. Other URIs are only decoded."""
    return re.sub(r"^file:/+", "/", unquote(uri))


def _explain(text: str) -> Exception | None:
    if found := _WORKER_UNREADABLE.search(text):
        return UnreadableFile(found[1], found[2])
    if found := _WORKER_REFUSAL.search(text):
        return InputError(found[1])
    if found := _WORKER_CUT_OFF.search(text):
        return ConnectionError(f"{found[1]}. Run again; finished work is kept")
    if found := _DISK_FULL.search(text):
        return InputError(
            f"writing failed: {found[0]}; free some space and run again. Finished work is kept"
        )
    if found := _JVM_UNREADABLE.search(text):
        reason = found[2].partition("SQLSTATE")[0]
        return UnreadableFile(local_path(found[1]), reason.strip() or "it is damaged or gone")
    if found := _BAD_VALUE.search(text):
        return InputError(f"a value does not fit the SQL condition or its column: {found[1]}")
    if "TorchDistributor failed" in text:
        return InputError("a training process died; its last words are above. Run again to resume")
    if found := _NO_CLIENT.search(text):
        return InputError(
            f"only Spark can reach this table, and it has no client for {found[1] or found[2]}; "
            "check the URI, or add Hadoop's connector to the session"
        )
    if _NO_DELTA.search(text):
        return InputError(
            "this table needs Delta in the Spark session; start it with Delta's package and "
            "settings, as conf/spark-defaults.conf shows"
        )
    return None
