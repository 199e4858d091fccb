"""A table that Spark reads."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructType

from lensspark.batches import Lookup
from lensspark.errors import WITH_PIXELS, Status
from lensspark.imaging.arrow import IMAGE, LAYOUT
from lensspark.spark.locations import Location
from lensspark.spark.session import get_session
from lensspark.spark.stream import Stream, arrow_schema
from lensspark.spark.tables.base import Birth, Table
from lensspark.storage.reading import null_status_is_ok
from lensspark.storage.schemas import FILE, assemble, cutout_columns
from lensspark.storage.snapshot import Revision

_BYTES = pa.field("_bytes", pa.int64())
_BROADCAST_ROWS = 1_000_000


class FrameTable(Table):
    """A table that only Spark can read rightly, or any DataFrame."""

    def __init__(
        self, frame: DataFrame, location: Location | None = None, revision: Revision | None = None
    ) -> None:
        self.name, self.revision = location.text if location else None, revision or Revision()
        self._frame, self._location = frame, location
        self.schema = arrow_schema(self.frame())

    @cached_property
    def birth(self) -> Birth:
        if self._location is None or self.revision.version is None:
            return Birth()
        detail = get_session().sql(f"DESCRIBE DETAIL {self._location.delta_sql}")
        return Birth(*detail.select("id", F.unix_millis("createdAt")).collect()[0])

    def history(self) -> Iterable[Mapping[str, Any]]:
        return describe_history(self._location) if self._location else ()

    def file_sizes(self) -> dict[str, int]:
        if self.name is None:
            return {"": 0}
        return dict(sorted(self._select(pa.schema([FILE, _BYTES])).distinct().collect()))

    def frame(self) -> DataFrame:
        return self._frame.drop(FILE.name, _BYTES.name)

    def stream(
        self, schema: pa.Schema, effort: float = 1, settled: Collection[str] | None = None
    ) -> Stream:
        return _stream(self._select(schema), schema)

    def take(self, keys: Stream, count: int, schema: pa.Schema, effort: float = 1) -> Stream:
        rows = self._select(cutout_columns("id", "status", "image", "digest"))
        rows = rows.where(F.col("status").isin(*map(str, WITH_PIXELS))).drop("status")
        listed = keys.frame().drop("digest")
        listed = F.broadcast(listed) if count <= _BROADCAST_ROWS else listed
        return _stream(rows.join(listed, "id"), schema)

    def look_up(self, objects: Lookup, schema: pa.Schema, effort: float = 1) -> Stream:
        ids = Stream.of(objects.rows.select(["id"])).frame()
        rows = self._select(schema).join(F.broadcast(ids), "id", "semi")
        return _stream(rows, schema).map(lambda b: assemble(schema, objects.join(b)), schema)

    def batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        return self.stream(schema).batches()

    def sample(self, schema: pa.Schema) -> list[pa.RecordBatch]:
        rows = self._select(schema, hashes=False)
        if "image" in schema.names:
            rows = rows.where(F.col("image").isNotNull())
        return [pa.RecordBatch.from_pylist([row.asDict(True) for row in rows.take(4)], schema)]

    def only(self, paths: Collection[str], invert: bool = False) -> "FrameTable":
        if self.name is None or (invert and not paths):
            return self
        part, is_listed = copy(self), F.col(FILE.name).isin(list(paths))
        part._frame = part._located = self._located.where(~is_listed if invert else is_listed)
        return part

    @cached_property
    def _located(self) -> DataFrame:
        """With each row's file, spelled as `local_path` does. Rows of no file count as one."""
        # URL decoding alone would read a plus as a space.
        uri = F.url_decode(F.replace(F.col("_metadata.file_path"), F.lit("+"), F.lit("%2B")))
        path, size = F.regexp_replace(uri, "^file:/+", "/"), F.col("_metadata.file_size")
        with suppress(AnalysisException):
            if self.name:
                located = self._frame.withColumns({FILE.name: path, _BYTES.name: size})
                located.schema  # noqa: B018 (Spark Connect analyses only when asked)
                return located
        return self._frame.withColumns({FILE.name: F.lit(""), _BYTES.name: F.lit(0)})

    @cached_property
    def _trusts_digests(self) -> bool:
        """A stored table's are trusted if every image has one. A DataFrame may have edited its."""
        if self.name is None or "digest" not in self.schema.names:
            return False
        return self._frame.where(F.isnull("digest") & F.isnotnull("image.dtype")).isEmpty()

    def _select(self, schema: pa.Schema, hashes: bool = True) -> DataFrame:
        frame = self._located if FILE in schema else self._frame
        present = {field.name: field.dataType for field in frame.schema}
        hashes &= (
            isinstance(image := present.get("image"), StructType) and image.names == IMAGE.names
        )
        columns = []
        for field in schema:
            kind = from_arrow_type(field.type, prefer_timestamp_ntz=True)
            column = quoted(field.name) if field.name in present else F.lit(None)
            if field.name == "digest" and hashes and not self._trusts_digests:
                column = F.when(F.col("image").isNotNull(), F.xxhash64("image"))
            elif field == pa.field("status", pa.string()) and null_status_is_ok(present):
                column = F.coalesce(column.cast(kind), F.lit(Status.OK.value))
            elif field.type == LAYOUT and field.name in present:
                column = column.dropFields("data")
            elif present.get(field.name) == kind:
                columns.append(column)
                continue
            columns.append(column.cast(kind).alias(field.name))
        return frame.select(*columns)


def describe_history(location: Location) -> Iterator[dict[str, Any]]:
    """As `Table.history`. Empty if it is not a Delta table, or the session has no Delta."""
    oldest = math.inf
    for limit in (" LIMIT 10", ""):  # The last few commits nearly always tell enough.
        with suppress(AnalysisException):
            commits = get_session().sql(f"DESCRIBE HISTORY {location.delta_sql}{limit}")
            for row in commits.withColumn("timestamp", F.unix_millis("timestamp")).collect():
                if row["version"] < oldest:
                    oldest = row["version"]
                    yield row.asDict()
        if oldest in (0, math.inf):
            return


def _stream(rows: DataFrame, schema: pa.Schema) -> Stream:
    return Stream(rows.select(*map(quoted, schema.names)), iter, schema)


def quoted(name: str) -> Column:
    """The column of exactly this name, dots and all."""
    return F.col(f"`{name.replace('`', '``')}`")


def literal_path(uri: str) -> str:
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", uri)  # Spark reads every path as a glob
