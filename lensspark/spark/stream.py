"""Batches that exist only inside Python workers.

Carrying pixels through the JVM costs more than scoring them. So steps are chained in Python, and
Spark sees only what goes in (often just a list of files) and what comes out at the end.
"""

import gc
import os
import pickle
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from inspect import signature
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from lensspark import stores
from lensspark.batches import Batches, count_values, is_among
from lensspark.catalog.cuts import Sieve
from lensspark.spark.session import count_cores, get_session, has_session
from lensspark.storage.schemas import KEY, assemble, with_key

Step: TypeAlias = Callable[[Batches], Batches]
T = TypeVar("T")
Work = TypeVar("Work")

# Reading pixels, or scoring them with a linear model: one core does 2 GB before Spark could start.
LIGHT_EFFORT = 1 / 8

_NOT_WORTH_A_JVM_BYTES = 256 << 20
_TASK_BYTES = 2 << 30
_NOT_WORTH_A_JOB = 16


@dataclass(frozen=True)
class Stream:
    """A lazy, distributed sequence of Arrow batches.

    Attributes:
        tasks: The rows that are handed to the workers, or how many tasks to number for them.
        produce: From one task's rows to its batches.
        is_slight: Whether the whole is too little work to start Java for.
        reopen: For a source that can do a `scan` while it reads: its rows in this schema.
    """

    tasks: DataFrame | pa.Table | int
    produce: Step
    schema: pa.Schema
    is_slight: bool = False
    reopen: "Callable[[pa.Schema, Sieve | None], Stream] | None" = None

    @classmethod
    def of(cls, rows: DataFrame | pa.Table) -> Self:
        if isinstance(rows, pa.Table):
            return cls(rows, iter, rows.schema, is_slight=True)
        return cls(rows, iter, arrow_schema(rows))

    @classmethod
    def spread(
        cls,
        divide: Callable[[int], Sequence[Work]],
        read: Callable[[Work], Batches],
        schema: pa.Schema,
        nbytes: int,
        effort: float = 1,
    ) -> Self:
        """Have workers `read` the shares that `divide(tasks)` makes of `nbytes` of work.

        `effort` is the time that a byte will take, beside a byte of a catalogue.
        """
        stays_here = is_slight(nbytes * effort)
        shares = divide(1 if stays_here else count_tasks(nbytes))

        def produce(numbers: Batches) -> Batches:
            for batch in numbers:
                for number in batch["id"].to_pylist():
                    yield from read(shares[number])

        return cls(len(shares), produce, schema, stays_here)

    def then(self, step: Step, schema: pa.Schema) -> Self:
        """Follow with `step`, which takes all of a task's batches and gives batches in `schema`."""
        # Spark hands over times in the session's zone, and marks some columns "not null".
        conform = partial(map, partial(assemble, self.schema))
        produce: Step = conform if self.produce is iter else self.produce
        return replace(self, produce=lambda rows: step(produce(rows)), schema=schema, reopen=None)

    def map(self, change: Callable[[pa.RecordBatch], pa.RecordBatch], schema: pa.Schema) -> Self:
        return self.then(partial(map, change), schema)

    def select(self, schema: pa.Schema, **constants: Any) -> Self:
        """The columns of `schema`: from `constants`, else from the rows, else null."""
        return self.map(partial(assemble, schema, columns=constants), schema)

    def scan(self, names: Collection[str], sieve: Sieve | None = None) -> "Stream":
        """These columns of the rows that pass `sieve`. A source reads no more, if it can."""
        schema = pa.schema([field for field in self.schema if field.name in names])
        if self.reopen:
            return self.reopen(schema, sieve)
        rows = (
            self.map(lambda each: each.filter(sieve.passes(each)), self.schema) if sieve else self
        )
        return rows if schema == self.schema else rows.select(schema)

    def keyed(self, columns: Sequence[str]) -> Self:
        """With the `KEY` of these columns, for `cogroup`."""
        schema = pa.schema([*(each for each in self.schema if each.name != KEY.name), KEY])
        return self.map(lambda rows: assemble(schema, with_key(rows, columns)), schema)

    def where(self, column: str, values: Collection[Any]) -> Self:
        """The rows that have one of `values`. Rows that are `kept` are chosen where they lie."""
        if self.produce is iter and isinstance(self.tasks, DataFrame):
            return replace(self, tasks=self.tasks.where(F.col(column).isin(list(values))))
        if self.produce is iter and isinstance(self.tasks, pa.Table):
            return replace(self, tasks=self.tasks.filter(is_among(self.tasks[column], values)))
        return self.map(lambda rows: rows.filter(is_among(rows[column], values)), self.schema)

    @contextmanager
    def kept(self, level: StorageLevel = StorageLevel.MEMORY_AND_DISK) -> Iterator[Self]:
        """The rows, computed once however often the block uses them, where Spark can cache.

        Serverless Databricks cannot, so the stream must give the same rows each time.
        """
        with ExitStack() as stack:
            rows = self.gather() if self.is_slight else self.frame()
            if isinstance(rows, DataFrame):
                with suppress(PySparkException):
                    stack.callback(rows.persist(level).unpersist)
            yield replace(self.of(rows), schema=self.schema)

    def frame(self) -> DataFrame:
        """Hand the batches to the JVM."""
        tasks, produce, environment = self.tasks, self.produce, stores.environment_for_workers()
        if isinstance(tasks, int):
            tasks = get_session().range(tasks, numPartitions=max(tasks, 1))
        elif isinstance(tasks, pa.Table):
            columns = from_arrow_schema(tasks.schema, prefer_timestamp_ntz=True)
            tasks = get_session().createDataFrame(tasks, columns)
        if produce is iter:
            return tasks

        def run(rows: Batches) -> Iterator[pa.RecordBatch]:
            _keep_freed_memory()
            os.environ.update(environment)
            yield from produce(rows)
            # A worker collects garbage after each task: 50 ms if it must walk every module.
            gc.collect(1)
            gc.freeze()

        return tasks.mapInArrow(run, from_arrow_schema(self.schema, prefer_timestamp_ntz=True))

    def reduce(self, summarise: Callable[[Batches], T]) -> list[T]:
        """Run, and return what `summarise` makes of each task's batches."""
        if self.is_slight:
            _keep_freed_memory()
            tasks: Any = self.tasks
            tasks = pa.table({"id": range(tasks)}) if isinstance(tasks, int) else tasks
            return [summarise(self.produce(tasks.to_batches(1 << 17)))]
        results = self._pickled(lambda batches: [summarise(batches)])
        return [pickle.loads(row[0]) for row in results.collect()]

    def count(self, *columns: str) -> Counter[Any]:
        """Run, and return `count_values` of all the rows."""

        def count(batches: Batches) -> Counter[Any]:
            return _total(count_values(batch, *columns) for batch in batches)

        rows = self
        if self.produce is iter and isinstance(self.tasks, DataFrame):
            rows = self.of(self.tasks.select(*columns))
        return _total(rows.reduce(count))

    def gather(self) -> pa.Table:
        """Run, and bring all the rows to the driver."""
        tasks = self.reduce(list)
        return pa.Table.from_batches([batch for task in tasks for batch in task], self.schema)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Bring the batches to the driver, one task's at a time."""
        return (pickle.loads(row[0]) for row in self._pickled(iter).toLocalIterator())

    def _pickled(self, results: Callable[[Batches], Iterable[Any]]) -> DataFrame:
        schema = pa.schema([("result", pa.binary())])

        def step(batches: Batches) -> Batches:
            return (pa.record_batch([[pickle.dumps(each)]], schema) for each in results(batches))

        return self.then(step, schema).frame()


def cogroup(
    sides: Sequence[Stream], step: Callable[..., Batches], schema: pa.Schema, cost: float = 0
) -> Stream:
    """The one shuffle. `step` gets a table for each side, with all the rows of some `KEY`s.

    `cost` is the input that `step` itself will get through, as for `is_slight`.
    """
    if all(side.is_slight for side in sides) and is_slight(cost):
        tables = [side.gather() for side in sides]
        return Stream(1, lambda _: step(*tables), schema, is_slight=True)
    schemas = [side.schema for side in sides]
    boxed = [s.frame().select(KEY.name, F.struct("*").alias(f"_{n}")) for n, s in enumerate(sides)]
    rows = reduce(partial(DataFrame.unionByName, allowMissingColumns=True), boxed)
    rows = rows.repartition(count_cores(), KEY.name).sortWithinPartitions(KEY.name)

    def unbox(batches: Batches) -> Batches:
        for run in _whole_keys(batches):
            tables = (pa.Table.from_struct_array(side.drop_null()) for side in run.columns[1:])
            yield from step(*map(assemble, schemas, tables))

    return Stream.of(rows).then(unbox, schema)


def _whole_keys(batches: Batches) -> Iterator[pa.Table]:
    """Sorted rows, in runs that end where a key does."""
    waiting: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        last_starts = pc.index(batch[KEY.name], batch[KEY.name][-1]).as_py()
        if waiting and (last_starts or waiting[-1][KEY.name][-1] != batch[KEY.name][0]):
            yield pa.Table.from_batches([*waiting, batch[:last_starts]])
            waiting, batch = [], batch[last_starts:]
        waiting.append(batch)
    if waiting:
        yield pa.Table.from_batches(waiting)


def _total(counters: Iterable[Counter[T]]) -> Counter[T]:
    total = Counter[T]()
    for counter in counters:
        total.update(counter)
    return total


def arrow_schema(frame: DataFrame) -> pa.Schema:
    """The columns of `frame`, with times in UTC: Spark 4.0 assumes that, and 4.2 must be told."""
    must_be_told = "timezone" in signature(to_arrow_schema).parameters
    zone: dict[str, Any] = {"timezone": "UTC"} if must_be_told else {}
    return pa.schema(each.with_nullable(True) for each in to_arrow_schema(frame.schema, **zone))


def is_slight(nbytes: float) -> bool:
    """Whether Spark has yet to start, and one core would get through this much input first."""
    return nbytes < _NOT_WORTH_A_JVM_BYTES and not has_session()


def count_tasks(nbytes: int) -> int:
    """Whole waves of tasks for this much input, each task long enough to hide its start."""
    cores = count_cores()
    return cores * max(1, -(-nbytes // (cores * _TASK_BYTES)))


def deal(items: Sequence[T], shares: int) -> list[Sequence[T]]:
    """`items` in at most `shares` runs of about equal length."""
    step = max(1, -(-len(items) // shares))
    return [items[start : start + step] for start in range(0, len(items), step)]


def distribute(function: Callable[[Work], T], items: Sequence[Work]) -> list[T]:
    """`function` of each item, in order: in the workers, unless they are too few for a job."""
    if len(items) <= _NOT_WORTH_A_JOB:
        return list(map(function, items))
    apply = partial(map, function)
    results = Stream.spread(partial(deal, items), apply, pa.schema([]), _NOT_WORTH_A_JVM_BYTES)
    return [each for task in results.reduce(list) for each in task]


def _keep_freed_memory() -> None:
    # glibc gives large blocks back to the system, to be faulted in again for every batch, until it
    # has seen a larger one freed. This saves a fifth of the time of scoring.
    np.empty(30 << 20, np.uint8)
