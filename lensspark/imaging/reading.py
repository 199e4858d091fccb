"""The boundary around image decoders: no warning gets out, and every failure is one status."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from lensspark.errors import InputError, Status, Unusable
from lensspark.files import File


@contextmanager
def reading(file: File) -> Iterator[None]:
    """Turn whatever goes wrong in decoding `file` into Unusable(UNREADABLE)."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:  # Decoders and object stores share no narrower base class.
        reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise Unusable(
            Status.UNREADABLE,
            f"{file.path} cannot be read ({reason if file.size else 'it is empty'}); "
            "fetch it again or leave it out",
        ) from error
