"""The boundary around image decoders: no warning gets out, and every bad file is one status."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from lensspark.errors import InputError, Status, Unusable
from lensspark.files import File, is_transient


@contextmanager
def reading(file: File) -> Iterator[None]:
    """Turn whatever goes wrong in decoding `file` into Unusable(UNREADABLE).

    What is not the file's fault passes, so that Spark tries the task again.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:  # Decoders share no narrower base class.
        if is_transient(error):
            raise
        reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise Unusable(
            Status.UNREADABLE,
            f"{file.path} cannot be read ({reason if file.size else 'it is empty'}); "
            "fetch it again or leave it out",
        ) from error
