"""Reading tables: straight from their files where that is provably right, else through Spark."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from typing import TypeAlias
from weakref import WeakKeyDictionary

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, from_arrow_type, to_arrow_schema

from lensspark.errors import InputError, UnreadableFile
from lensspark.files import File
from lensspark.imaging.arrow import LAYOUT
from lensspark.spark.failures import local_path
from lensspark.spark.locations import Location, locate
from lensspark.spark.session import get_session
from lensspark.spark.stream import Stream
from lensspark.storage.reading import Span, divide, read_spans
from lensspark.storage.snapshot import Snapshot, read_snapshot
from lensspark.storage.writing import is_sealed

TableLike: TypeAlias = DataFrame | str | PathLike[str]

# The DataFrames that the verbs returned, so that passing one on keeps the direct read.
_ORIGINS: WeakKeyDictionary[DataFrame, "Table"] = WeakKeyDictionary()


class Table(ABC):
    """One version of a table.

    Its readers take the schema wanted: a column that the table lacks is null, and `digest`, when
    asked for, is true to the pixels even if someone has edited those.
    """

    name: str | None
    version: int | None
    schema: pa.Schema

    def __str__(self) -> str:
        return self.name or "the DataFrame"

    @abstractmethod
    def frame(self) -> DataFrame:
        """All the columns, as they are stored."""

    @abstractmethod
    def located(self, schema: pa.Schema) -> DataFrame:
        """The columns of `schema`, with each row's `_file` (a URI) and its size in `_bytes`."""

    @abstractmethod
    def stream(self, schema: pa.Schema) -> Stream:
        """The rows, in the workers."""

    @abstractmethod
    def batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """The rows, on the driver, in bounded memory."""

    @abstractmethod
    def sample(self, schema: pa.Schema) -> list[pa.RecordBatch]:
        """A few rows, cheaply, with pixels where the table has any."""

    @abstractmethod
    def only(self, paths: Collection[str]) -> "Table":
        """The rows in these files."""

    @abstractmethod
    def without(self, paths: Collection[str]) -> "Table":
        """The rows in all other files."""

    def estimate_rows(self) -> int | None:
        """About how many rows there are, if that is cheap to tell."""
        return None

    def published(self) -> DataFrame:
        """The DataFrame to give to a user."""
        frame = self.frame().select("*")
        _ORIGINS[frame] = self
        return frame


class FileTable(Table):
    """A table whose Parquet files hold exactly its rows, on a disk that all machines share."""

    def __init__(self, snapshot: Snapshot, files: Sequence[File]) -> None:
        self.name, self.version, self.schema = str(snapshot.path), snapshot.version, snapshot.schema
        self.snapshot, self.files = snapshot, files

    def frame(self) -> DataFrame:
        return self._read(self.files)

    def located(self, schema: pa.Schema) -> DataFrame:
        sealed = self._read([file for file in self.files if is_sealed(file)])
        others = self._read([file for file in self.files if not is_sealed(file)])
        return _select(_locate(sealed), schema, is_sealed=True).union(
            _select(_locate(others), schema, is_sealed=False)
        )

    def stream(self, schema: pa.Schema) -> Stream:
        nbytes = sum(file.size for file in self.files)
        read = partial(read_spans, schema=schema)
        return Stream.spread(partial(divide, self.files), read, schema, nbytes)

    def batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        return read_spans([Span(file) for file in self.files], schema)

    def sample(self, schema: pa.Schema) -> list[pa.RecordBatch]:
        found: list[pa.RecordBatch] = []
        for file in sorted(self.files, key=lambda file: -file.size):
            try:
                found += [next(read_spans([Span(file)], schema))]
            except (StopIteration, UnreadableFile):
                continue
            if len(found) == 3:
                break
        return found

    def estimate_rows(self) -> int | None:
        with suppress(OSError, ValueError):
            largest = max(self.files, key=lambda file: file.size)
            rows: int = pq.read_metadata(largest.path).num_rows
            return rows * sum(file.size for file in self.files) // largest.size
        return None

    def only(self, paths: Collection[str]) -> "FileTable":
        chosen = set(paths)
        return FileTable(self.snapshot, [file for file in self.files if file.path in chosen])

    def without(self, paths: Collection[str]) -> "FileTable":
        return self.only({file.path for file in self.files} - set(paths))

    def _read(self, files: Sequence[File]) -> DataFrame:
        spark = get_session()
        schema = from_arrow_schema(self.schema, prefer_timestamp_ntz=True)
        if not files:
            return spark.createDataFrame([], schema).limit(0)
        return spark.read.schema(schema).parquet(*(_literal(f"file://{f.path}") for f in files))


class FrameTable(Table):
    """A table that only Spark can read rightly, or any DataFrame."""

    def __init__(
        self, frame: DataFrame, name: str | None = None, version: int | None = None
    ) -> None:
        self.name, self.version = name, version
        self._frame = frame
        self.schema = to_arrow_schema(self.frame().schema)

    def frame(self) -> DataFrame:
        return self._frame.drop("_file", "_bytes")

    def located(self, schema: pa.Schema) -> DataFrame:
        return _select(self._located(), schema, is_sealed=False)

    def stream(self, schema: pa.Schema) -> Stream:
        return Stream.of(_select(self.frame(), schema, is_sealed=False))

    def batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        return self.stream(schema).batches()

    def sample(self, schema: pa.Schema) -> list[pa.RecordBatch]:
        rows = _select(self.frame(), schema, is_sealed=True)
        if "image" in schema.names:
            rows = rows.where(F.col("image").isNotNull())
        return [pa.RecordBatch.from_pylist([row.asDict(True) for row in rows.take(4)], schema)]

    def only(self, paths: Collection[str]) -> "FrameTable":
        return FrameTable(self._located().where(_in_files(paths)), self.name, self.version)

    def without(self, paths: Collection[str]) -> "FrameTable":
        if not paths:
            return self
        return FrameTable(self._located().where(~_in_files(paths)), self.name, self.version)

    def _located(self) -> DataFrame:
        return self._frame if "_file" in self._frame.columns else _locate(self._frame)


def open_table(table: TableLike, columns: Collection[str] | None = None) -> Table:
    """Pin the present version of a table. `columns` are all that will be read; None means all."""
    if isinstance(table, DataFrame):
        return _ORIGINS.get(table) or FrameTable(table)
    if found := find_table(locate(table), columns):
        return found
    raise InputError(f"{table} is not a Delta or Parquet table; check the path")


def find_table(location: Location, columns: Collection[str] | None = None) -> Table | None:
    """As `open_table`, but None where there is no table."""
    if location.path is None:
        return _find_in_spark(location)
    snapshot = read_snapshot(location.path)
    if snapshot is None:
        return None
    partitions = set(snapshot.partition_columns)
    if snapshot.is_plain and not (partitions if columns is None else partitions & set(columns)):
        return FileTable(snapshot, snapshot.files)
    if snapshot.format == "parquet":
        return FrameTable(get_session().read.parquet(_literal(location.uri)), location.text)
    return _read_delta(location, snapshot.version)


def _find_in_spark(location: Location) -> Table | None:
    spark = get_session()
    try:
        history = spark.sql(f"DESCRIBE HISTORY {location.delta_sql} LIMIT 1").collect()
    except AnalysisException:  # not a Delta table, or a session without Delta
        history = []
    if history:
        return _read_delta(location, history[0]["version"])
    if location.is_name:
        exists = spark.catalog.tableExists(location.text)
        return FrameTable(spark.table(location.text), location.text) if exists else None
    try:
        return FrameTable(spark.read.parquet(location.uri), location.text)
    except AnalysisException as error:
        if error.getCondition() in ("PATH_NOT_FOUND", "UNABLE_TO_INFER_SCHEMA"):
            return None
        raise


def _read_delta(location: Location, version: int | None) -> FrameTable:
    reader = get_session().read.format("delta")
    reader = reader if version is None else reader.option("versionAsOf", version)
    frame = reader.table(location.text) if location.is_name else reader.load(location.uri)
    return FrameTable(frame, location.text, version)


def _locate(frame: DataFrame) -> DataFrame:
    try:
        source = F.col("_metadata")
        located = frame.withColumns({"_file": source["file_path"], "_bytes": source["file_size"]})
        located.schema  # noqa: B018 (Spark Connect analyses only when asked)
    except AnalysisException:  # rows that come from no file count as one file
        return frame.withColumns({"_file": F.lit(""), "_bytes": F.lit(0).cast("long")})
    return located


def _in_files(paths: Collection[str]) -> Column:
    # The same decoding as `local_path`. URL decoding would read a plus as a space.
    decoded = F.url_decode(F.replace(F.col("_file"), F.lit("+"), F.lit("%2B")))
    return F.regexp_replace(decoded, "^file:/+", "/").isin(list(paths))


def _select(frame: DataFrame, schema: pa.Schema, is_sealed: bool) -> DataFrame:
    present = {field.name: field.dataType for field in frame.schema}
    columns = []
    for field in schema:
        kind = from_arrow_type(field.type, prefer_timestamp_ntz=True)
        column = quoted(field.name) if field.name in present else F.lit(None)
        if field.name == "digest" and "image" in present and not is_sealed:
            column = F.when(F.col("image").isNotNull(), F.xxhash64("image"))
        elif field.type == LAYOUT and field.name in present:
            column = column.dropFields("data")
        elif present.get(field.name) == kind:
            columns.append(column)
            continue
        columns.append(column.cast(kind).alias(field.name))
    return frame.select(*columns, *(name for name in ("_file", "_bytes") if name in present))


def files_of(located: DataFrame) -> list[str]:
    """The paths of the files that hold these rows of `Table.located`."""
    return [local_path(row[0]) for row in located.select("_file").distinct().collect()]


def quoted(name: str) -> Column:
    """The column of exactly this name, dots and all."""
    return F.col(f"`{name.replace('`', '``')}`")


def _literal(uri: str) -> str:
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", uri)  # Spark reads every path as a glob
