"""Checking where a file will go, before the work, and then writing it whole."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from lensspark.errors import InputError
from lensspark.files import refuse_windows_path
from lensspark.stores import (
    AnyPath,
    PathName,
    any_path,
    canonical,
    filesystem,
    is_in_bucket,
    scheme,
)

PLOT_SUFFIXES = (".png", ".pdf", ".svg")

# Databricks mounts object storage here. On macOS, /Volumes holds ordinary disks.
_VOLUMES = ("/Volumes/",) if "DATABRICKS_RUNTIME_VERSION" in os.environ else ()


def output_path(out: PathName) -> AnyPath:
    """Where to write a file or a model. Refuses now what would fail after the work."""
    refuse_windows_path(str(out))
    path = any_path(out)
    refuse_inside_table(path)
    refuse_read_only(path)
    return path


def output_file(out: PathName, *suffixes: str) -> AnyPath:
    """As `output_path`, for a file whose name must end in one of `suffixes`."""
    path = output_path(out)
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{out} must be a file whose name ends in {' or '.join(suffixes)}")
    return path


def refuse_read_only(path: AnyPath) -> None:
    """Refuse a file or folder that could not be written."""
    if isinstance(path, Path):
        above = next(folder for folder in path.resolve().parents if folder.exists())
        if not (above.is_dir() and os.access(path if path.is_dir() else above, os.W_OK)):
            raise InputError(
                f"{path} cannot be written, as {above} is not a folder that you may write in"
            )
        return
    try:  # A bucket will not say what it allows.
        trial = (path if path.is_dir() else path.parent) / f".{path.name}.{uuid4().hex}"
        trial.write_bytes(b"")
        trial.unlink()
    except Exception as error:  # Each store's client has errors of its own.
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"{path} cannot be written: {reason}; use keys that may write and delete there"
        ) from None


def refuse_inside_table(location: PathName) -> None:
    """Refuse an output below a Delta table's folder. A URI that only Spark knows passes."""
    if scheme(str(location)) and not is_in_bucket(str(location)):
        return
    for folder in any_path(canonical(location)).parents:
        with suppress(PermissionError):  # Keys may open only a part of their bucket.
            if (folder / "_delta_log").exists():
                raise InputError(
                    f"{location} is inside the table {folder}, where VACUUM would delete it; "
                    "write it beside the table"
                )


def refuse_overwriting(path: PathName, inputs: Iterable[object], option: str = "--out") -> None:
    """Refuse to write over, or inside, any of `inputs` that is a path or a URI."""
    for each in inputs:
        is_place = isinstance(each, str | os.PathLike) or hasattr(each, "as_uri")
        if is_place and f"{canonical(path)}/".startswith(f"{canonical(str(each))}/"):
            raise InputError(f"{path} is being read, or is inside what is; choose another {option}")


@contextmanager
def replacing(path: AnyPath) -> Iterator[Path]:
    """A draft on a disk, which becomes `path` if the block succeeds: whole, or not at all.

    It makes the folders above `path`. A killed process can leave a folder `.NAME.*` beside it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    beside = path.parent if isinstance(path, Path) and not is_on_volume(path) else None
    with TemporaryDirectory(prefix=f".{path.name}.", dir=beside) as folder:
        draft = Path(folder, path.name)
        yield draft
        if beside:
            draft.replace(beside / path.name)
        else:  # An object store shows a file only once all of it has arrived.
            store, name = filesystem(str(path))
            store.put_file(str(draft), name)


def is_on_volume(path: Path) -> bool:
    """Whether `path` is in a Databricks volume, where a file is written once, from start to end.

    There are no random writes, hard links, locks or atomic renames.
    """
    return str(path.absolute()).startswith(_VOLUMES)
