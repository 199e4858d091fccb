"""Reading tables: straight from their files where that is provably right, else through Spark."""

from lensspark.spark.tables.base import Table, TableLike
from lensspark.spark.tables.files import FileTable
from lensspark.spark.tables.frames import FrameTable, quoted
from lensspark.spark.tables.opening import find_table, open_table

__all__ = ["FileTable", "FrameTable", "Table", "TableLike", "find_table", "open_table", "quoted"]
