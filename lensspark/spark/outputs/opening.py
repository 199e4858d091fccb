"""Choosing how a table is written, and refusing one that must not be."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from os import PathLike
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout

from lensspark import stores
from lensspark.errors import InputError
from lensspark.saving import is_on_volume, refuse_inside_table
from lensspark.spark.locations import Location, locate
from lensspark.spark.outputs.base import Output
from lensspark.spark.outputs.direct import DirectOutput
from lensspark.spark.outputs.merging import MergingOutput
from lensspark.spark.session import get_session
from lensspark.spark.tables import FileTable, Table, find_table
from lensspark.storage.commits import settle
from lensspark.storage.schemas import SCORES, check_format, cutout_columns, has_columns
from lensspark.storage.snapshot import DELTA_LOG, PRIVATE, Format
from lensspark.storage.writing import FILE_PREFIX


@contextmanager
def open_output(
    out: str | PathLike[str],
    columns: pa.Schema,
    format: str | None = None,
    inputs: Iterable[object] = (),
    key: Sequence[str] = (),
) -> Iterator[Output]:
    """The table at `out`, which is new or has `columns`, and lies inside none of `inputs`.

    A new table is Delta unless `format` or its suffix says "parquet". The `key` of a row is by
    default its id, and its model if it has one.
    """
    location = locate(out)
    if format not in (None, "delta", "parquet"):
        raise InputError(f"format is {format!r}; it must be delta or parquet")
    is_parquet = format == "parquet" if format else location.text.endswith(".parquet")
    key = key or [name for name in ("id", "model") if name in columns.names]
    if not location.is_name:
        _refuse_nesting(location, inputs)
    is_direct = location.is_direct and not is_on_volume(Path(location.text))
    is_on_disk = is_direct and not stores.is_in_bucket(location.text)
    with _locked(Path(location.text)) if is_on_disk else nullcontext():
        # Each question to a bucket takes time, and a place that is not there needs no others.
        is_there = not location.is_direct or stores.any_path(location.text).exists()
        if is_direct and is_there:
            settle(location.text)
        stored = find_table(location) if is_there else None
        chosen: Format = "parquet" if is_parquet else "delta"
        if stored:
            _check_stored(stored, columns)
            is_direct &= isinstance(stored, FileTable) and stored.snapshot.is_writable
            chosen = "parquet" if stored.revision.version is None else "delta"
            if chosen == "parquet" and not is_direct:
                raise InputError(f"{stored} exists, and is not Delta; choose a new --out")
        elif is_there:
            _check_new(location)
        yield (DirectOutput if is_direct else MergingOutput)(location, stored, chosen, key)


def _refuse_nesting(location: Location, inputs: Iterable[object]) -> None:
    for source in (each for each in inputs if isinstance(each, str | PathLike)):
        if location.text.startswith(f"{stores.canonical(source)}/"):
            raise InputError(f"{location.text} is inside {source}, an input; choose another --out")
    if location.is_direct:
        refuse_inside_table(location.text)


def _check_stored(stored: Table, columns: pa.Schema) -> None:
    if not has_columns(stored.schema, columns):
        kind = "cutout" if "image" in columns.names else "score" if columns == SCORES else "label"
        raise InputError(f"{stored} exists and is not a {kind} table; choose another --out")
    # Notes are read only in this format, so a table that has them needs no look at its rows.
    for rows in () if stored.revision.notes else stored.sample(cutout_columns("format_version")):
        check_format(rows, str(stored))


def _check_new(location: Location) -> None:
    schema = location.text.rpartition(".")[0]
    if location.is_name and schema and not get_session().catalog.databaseExists(schema):
        raise InputError(f"{location.text}: there is no schema {schema}; create it first")
    if location.is_direct and (folder := stores.any_path(location.text)).exists():
        ours = (PRIVATE, DELTA_LOG, FILE_PREFIX, ".")
        if folder.is_file() or any(not each.name.startswith(ours) for each in folder.iterdir()):
            raise InputError(
                f"{location.text} is not empty and is not a table; choose another --out"
            )


@contextmanager
def _locked(table: Path) -> Iterator[None]:
    """Hold a lock that the system drops if this process dies, and clear up after the run.

    A Parquet folder needs it. For Delta the commit decides, and the lock only saves repeated work.
    """
    if table.is_file():
        raise InputError(f"{table} is a file, and a table is a folder; choose another --out")
    private = table / PRIVATE
    created = [folder for folder in private.parents if not folder.exists()]
    with ExitStack() as stack:
        try:
            private.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(private / "lock", timeout=0))
        except Timeout:
            raise InputError(
                f"another run is writing {table}; wait for it to end, then run again"
            ) from None
        except OSError as error:
            raise InputError(f"{table} cannot be written: {error.strerror}") from None
        try:
            yield
        finally:
            shutil.rmtree(private / "staging", ignore_errors=True)
            for count in private.glob("*.rows"):
                count.unlink(missing_ok=True)
            if not any(table.glob(f"{FILE_PREFIX}*")):
                shutil.rmtree(private, ignore_errors=True)
                (table / DELTA_LOG / PRIVATE).unlink(missing_ok=True)
                for folder in [table / DELTA_LOG, *created]:
                    with suppress(OSError):
                        folder.rmdir()
