"""Where a table is: somewhere that Python can read, or that only Spark can reach."""

import re
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from lensspark import stores
from lensspark.files import refuse_windows_path
from lensspark.saving import is_on_volume
from lensspark.spark.session import get_session, has_session

_NAME = re.compile(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`)){0,2}")


@dataclass(frozen=True)
class Location:
    """A table's path, URI or catalogue name.

    Attributes:
        text: Its one spelling.
        uri: As Spark's readers and writers take it: a bare path would mean HDFS on some clusters.
        is_direct: Whether Python reads its files itself, as it does on a disk and in a bucket.
    """

    text: str
    uri: str
    is_name: bool = False
    is_direct: bool = False

    @property
    def delta_sql(self) -> str:
        return self.text if self.is_name else f"delta.`{self.uri.replace('`', '``')}`"


def locate(table: str | PathLike[str]) -> Location:
    """Text is a table's name if the session has it, its schema or its catalogue; else a path."""
    text = fspath(table) if isinstance(table, PathLike) else str(table)
    if stores.scheme(text):
        return Location(stores.canonical(text), text, is_direct=stores.is_in_bucket(text))
    could_be_name = isinstance(table, str) and _NAME.fullmatch(text) and not Path(text).exists()
    if could_be_name and has_session() and _is_name(get_session(), text):
        return Location(text, text, is_name=True)
    refuse_windows_path(text)
    path = stores.canonical(text)
    # Spark knows a volume by its bare path, and not as a `file:`.
    return Location(path, path if is_on_volume(Path(path)) else f"file://{path}", is_direct=True)


def _is_name(spark: SparkSession, text: str) -> bool:
    schema, parts = text.rpartition(".")[0], text.lower().replace("`", "").split(".")
    try:
        if len(parts) == 3 and parts[0] in {each.name for each in spark.catalog.listCatalogs()}:
            return True
        return spark.catalog.tableExists(text) or bool(
            schema and spark.catalog.databaseExists(schema)
        )
    except AnalysisException:
        return False
