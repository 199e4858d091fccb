"""A table that Python workers read for themselves."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby, islice
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema

from lensspark import stores
from lensspark.batches import Batches, Lookup, is_among
from lensspark.errors import WITH_PIXELS, UnreadableFile
from lensspark.files import File
from lensspark.overlap import map_ahead
from lensspark.spark.locations import locate
from lensspark.spark.session import get_session
from lensspark.spark.stream import Stream, cogroup
from lensspark.spark.tables.base import Birth, Table
from lensspark.spark.tables.frames import literal_path
from lensspark.storage.reading import Span, divide, read_spans
from lensspark.storage.schemas import CUTOUTS, FILE, KEY, assemble
from lensspark.storage.snapshot import Snapshot
from lensspark.storage.writing import BATCH_BYTES, is_sealed

_SAMPLED_BYTES = BATCH_BYTES // 2


class FileTable(Table):
    """A table whose Parquet files hold exactly its rows, and are in reach of every machine."""

    def __init__(self, snapshot: Snapshot, files: Sequence[File] | None = None) -> None:
        self.name, self.revision, self.schema = (
            snapshot.location,
            snapshot.revision,
            snapshot.schema,
        )
        self.snapshot, self.files = snapshot, snapshot.files if files is None else files
        self.nbytes = sum(file.size for file in self.files)

    @property
    def birth(self) -> Birth:
        stated = self.snapshot.log and self.snapshot.log.metadata()
        return Birth(str(stated.id), stated.created_time or 0) if stated else Birth()

    def history(self) -> Iterable[Mapping[str, Any]]:
        return self.snapshot.log.history() if self.snapshot.log else ()

    def file_sizes(self) -> dict[str, int]:
        return {file.path: file.size for file in self.files}

    def frame(self) -> DataFrame:
        root = self.snapshot.location
        if stores.is_in_bucket(root) or not self.files:  # Spark has no client for the store.
            return self.stream(self.schema).frame()
        uri, schema = locate(root).uri, from_arrow_schema(self.schema, prefer_timestamp_ntz=True)
        paths = [literal_path(uri + file.path.removeprefix(root)) for file in self.files]
        return get_session().read.schema(schema).parquet(*paths)

    def stream(
        self, schema: pa.Schema, effort: float = 1, settled: Collection[str] | None = None
    ) -> Stream:
        if settled is None:
            return self._spread(partial(read_spans, schema=schema), schema, effort)
        doubted = {file for file in self.files if not (is_sealed(file) or file.path in settled)}
        with_pixels = schema.append(CUTOUTS.field("image"))

        def read(spans: Sequence[Span]) -> Batches:
            for is_doubted, run in groupby(spans, lambda span: span.file in doubted):
                rows = read_spans(list(run), with_pixels if is_doubted else schema)
                yield from map(partial(assemble, schema), rows)

        return self._spread(read, schema, effort)

    def take(self, keys: Stream, count: int, schema: pa.Schema, effort: float = 1) -> Stream:
        def read(file: File, keys: pa.Table) -> Batches:
            wanted = Lookup(keys.drop_columns("digest"))
            for rows in read_spans([Span(file)], schema, wanted):
                usable = rows.filter(is_among(rows["status"], WITH_PIXELS))
                yield assemble(schema, wanted.join(usable))

        return self.by_file(keys, read, schema, min(self.nbytes, count * BATCH_BYTES) * effort)

    def by_file(
        self,
        keys: Stream,
        read: Callable[[File, pa.Table], Batches],
        schema: pa.Schema,
        cost: float,
    ) -> Stream:
        """What `read` makes of each file that `keys` name, and of all its keys."""
        files = {file.path: file for file in self.files}

        def step(rows: pa.Table) -> Batches:
            for path in rows[KEY.name].unique().to_pylist():
                yield from read(files[path], rows.filter(is_among(rows[KEY.name], [path])))

        return cogroup([keys.keyed([FILE.name])], step, schema, cost)

    def look_up(self, objects: Lookup, schema: pa.Schema, effort: float = 1) -> Stream:
        def read(spans: Sequence[Span]) -> Batches:
            return (assemble(schema, objects.join(b)) for b in read_spans(spans, schema, objects))

        # Ids are about a hundredth of a table, and each one wanted costs a row group at most.
        share = 0.01 + len(objects.rows) * BATCH_BYTES / max(self.nbytes, 1)
        return self._spread(read, schema, min(share, 1) * effort)

    def batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        return read_spans([Span(file) for file in self.files], schema)

    def sample(self, schema: pa.Schema) -> list[pa.RecordBatch]:
        def first_rows(file: File) -> pa.RecordBatch | None:
            with suppress(UnreadableFile):
                start = Span(file, stop=min(1, _SAMPLED_BYTES / max(file.size, 1)))
                return next(read_spans([start], schema), None)
            return None

        largest = sorted(self.files, key=lambda file: -file.size)
        ahead = 2 * stores.is_in_bucket(self.snapshot.location)
        return list(islice(filter(None, map_ahead(first_rows, largest, ahead)), 3))

    def only(self, paths: Collection[str], invert: bool = False) -> "FileTable":
        chosen = set(paths)
        return FileTable(self.snapshot, [f for f in self.files if (f.path in chosen) != invert])

    def _spread(
        self, read: Callable[[Sequence[Span]], Batches], schema: pa.Schema, effort: float
    ) -> Stream:
        return Stream.spread(partial(divide, self.files), read, schema, self.nbytes, effort)
