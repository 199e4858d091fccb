"""Choosing how a table is read."""

from collections.abc import Collection

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame

from lensspark.errors import InputError
from lensspark.spark.locations import Location, locate
from lensspark.spark.session import get_session
from lensspark.spark.tables.base import ORIGINS, Table, TableLike
from lensspark.spark.tables.files import FileTable
from lensspark.spark.tables.frames import FrameTable, describe_history, literal_path
from lensspark.storage.snapshot import Revision, read_snapshot


def open_table(table: TableLike, columns: Collection[str] | None = None) -> Table:
    """Pin the present version of a table. `columns` are all that will be read; None means all."""
    if isinstance(table, DataFrame):
        return ORIGINS.get(table) or FrameTable(table)
    if found := find_table(locate(table), columns):
        return found
    raise InputError(f"{table} is not a Delta or Parquet table; check the path")


def find_table(location: Location, columns: Collection[str] | None = None) -> Table | None:
    """As `open_table`, but None where there is no table."""
    if location.is_direct:
        if (snapshot := read_snapshot(location.text)) is None:
            return None
        partitions = set(snapshot.partition_columns)
        if snapshot.is_plain and not (partitions if columns is None else partitions & set(columns)):
            return FileTable(snapshot)
    spark, revision = get_session(), Revision.of(describe_history(location))
    if revision.version is not None or (
        location.is_direct and snapshot and snapshot.format == "delta"
    ):
        reader = spark.read.format("delta").option("versionAsOf", revision.version)
        frame = reader.table(location.text) if location.is_name else reader.load(location.uri)
        return FrameTable(frame, location, revision)
    if location.is_name:
        exists = spark.catalog.tableExists(location.text)
        return FrameTable(spark.table(location.text), location) if exists else None
    try:
        return FrameTable(spark.read.parquet(literal_path(location.uri)), location)
    except AnalysisException as error:
        if error.getCondition() in ("PATH_NOT_FOUND", "UNABLE_TO_INFER_SCHEMA"):
            return None
        raise
