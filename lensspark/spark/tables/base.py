"""What every kind of table offers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from os import PathLike
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import pyarrow as pa
from pyspark.sql import DataFrame

from lensspark.batches import Lookup
from lensspark.spark.stream import Stream
from lensspark.storage.snapshot import Revision

TableLike: TypeAlias = DataFrame | str | PathLike[str]

# The DataFrames that the verbs returned, so that passing one on keeps the direct read.
ORIGINS: WeakKeyDictionary[DataFrame, "Table"] = WeakKeyDictionary()


class Birth(NamedTuple):
    """Delta's id for a table, which a move keeps, and when it was made, in milliseconds."""

    uuid: str = ""
    time: int = 0


class Table(ABC):
    """One version of a table.

    Its readers take the schema wanted: a column that the table lacks is null, a cutout with no
    `status` is ok, and `FILE` says which file a row lies in.
    """

    name: str | None
    revision: Revision
    schema: pa.Schema

    def __str__(self) -> str:
        return self.name or "the DataFrame"

    @property
    @abstractmethod
    def birth(self) -> Birth: ...

    @abstractmethod
    def history(self) -> Iterable[Mapping[str, Any]]:
        """Delta's commits, newest first, with each `timestamp` in milliseconds."""

    @abstractmethod
    def file_sizes(self) -> dict[str, int]:
        """The bytes of each file."""

    @abstractmethod
    def frame(self) -> DataFrame:
        """All the columns, as they are stored."""

    @abstractmethod
    def stream(
        self, schema: pa.Schema, effort: float = 1, settled: Collection[str] | None = None
    ) -> Stream:
        """The rows, in the workers. `effort` is as for `Stream.spread`.

        Given `settled`, each `digest` outside those files is true even if its pixels were edited.
        """

    @abstractmethod
    def take(self, keys: Stream, count: int, schema: pa.Schema, effort: float = 1) -> Stream:
        """The usable rows with the `id` and `FILE` of `count` keys, under the keys' columns."""

    @abstractmethod
    def look_up(self, objects: Lookup, schema: pa.Schema, effort: float = 1) -> Stream:
        """The rows that share an id with `objects`, under their columns. It reads little else."""

    @abstractmethod
    def batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """The rows, on the driver, in bounded memory."""

    @abstractmethod
    def sample(self, schema: pa.Schema) -> list[pa.RecordBatch]:
        """A few rows, cheaply, with pixels where the table has any."""

    @abstractmethod
    def only(self, paths: Collection[str], invert: bool = False) -> "Table":
        """The rows in these files, or with `invert` in all the others."""

    def published(self) -> DataFrame:
        """The DataFrame to give to a user."""
        frame = self.frame()
        ORIGINS[frame] = self
        return frame
