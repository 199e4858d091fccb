"""A named table, or any other that only Spark may write."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, reduce

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lensspark.batches import Batches
from lensspark.spark.outputs.base import Commit, Output
from lensspark.spark.outputs.pieces import Staged
from lensspark.spark.session import get_session
from lensspark.spark.stream import Stream
from lensspark.spark.tables import find_table
from lensspark.storage.commits import Conflict
from lensspark.storage.pending import Action
from lensspark.storage.schemas import OUTCOME, STORED
from lensspark.storage.snapshot import Notes, write_notes

_NOTES = "spark.databricks.delta.commitInfo.userMetadata"
_CHECKS_RETENTION = "spark.databricks.delta.retentionDurationCheck.enabled"
_SKIPS_EMPTY = "spark.databricks.delta.skipRecordingEmptyCommits"
_TAKEN = "another writer has added this row"
_CONFLICT = re.compile(
    rf"DELTA_CONCURRENT|DELTA_\w+_CHANGED|ALREADY_EXISTS|DELTA_PATH_EXISTS|{_TAKEN} SQLSTATE"
)
# A new row is inserted, and the stored row that it replaces is deleted by its edit.
_MERGE = """
    MERGE WITH SCHEMA EVOLUTION INTO {target} stored USING {{changes}} new
    ON (new._action IS NOT NULL OR new._stored IS NULL) AND {same_key}
    WHEN MATCHED AND new._action IS NULL THEN UPDATE SET status = raise_error('{taken}')
    WHEN MATCHED AND new._action = '{amend}' THEN UPDATE SET {facts}
    WHEN MATCHED THEN DELETE
    WHEN NOT MATCHED AND new._action IS NULL THEN INSERT ({columns}) VALUES ({values})
"""


class MergingOutput(Output):
    """Each piece is computed whole and counted, and then committed by one `MERGE`."""

    def tidy(self, keep_days: float | None, compacts: bool) -> None:
        if self.format == "delta" and compacts:
            with suppress(Conflict), _conflicts():
                get_session().sql(f"OPTIMIZE {self.location.delta_sql}").collect()
        if self.format == "delta" and keep_days is not None:
            vacuum = f"VACUUM {self.location.delta_sql} LITE RETAIN {keep_days * 24:f} HOURS"
            with _setting({_CHECKS_RETENTION: "false"}):
                get_session().sql(vacuum).collect()

    @contextmanager
    def _staging(
        self, rows: Sequence[Stream], schema: pa.Schema
    ) -> Iterator[tuple[Staged, Commit]]:
        flagged = schema.append(STORED)
        rows = [each.select(flagged) for each in rows] or [Stream.of(flagged.empty_table())]
        with Stream.of(reduce(DataFrame.union, [each.frame() for each in rows])).kept() as kept:
            staged, frame = Staged(), kept.frame()
            counted = {"id", "label", "detail", *OUTCOME.names, STORED.name} & {*frame.columns}
            for task in Stream.of(frame.select(*counted)).reduce(_count):
                staged.add(task)
            if staged.spared:
                frame = frame.where(F.isnull("id") | ~F.col("id").isin(list(staged.spared)))
            yield staged, partial(self._merge, frame, schema.names)

    def _merge(
        self,
        rows: DataFrame,
        names: Sequence[str],
        edits: Stream | None,
        facts: Sequence[str],
        notes: Notes,
    ) -> int:
        now = find_table(self.location)
        if (now and now.revision.state) != self.revision.state:
            raise Conflict
        version = now.revision.version + 1 if now and now.revision.version is not None else 0
        with _conflicts(), _setting({_NOTES: write_notes(version, notes), _SKIPS_EMPTY: "false"}):
            if now is None:
                writer = rows.drop(STORED.name).write.format(self.format)
                (writer.saveAsTable if self.location.is_name else writer.save)(self.location.uri)
                return version
            changes = rows.withColumn("_action", F.lit(None).cast("string"))
            if edits:
                edited = edits.frame().select(*{*self.key, *facts}, "_action")
                changes = changes.unionByName(edited, allowMissingColumns=True)
            merge = _MERGE.format(
                target=_escaped(self.location.delta_sql),
                same_key=_each("stored.{0} <=> new.{0}", self.key, " AND "),
                taken=_TAKEN,
                amend=Action.AMEND,
                facts=_each("{0} = new.{0}", facts) or "id = new.id",
                columns=_each("{0}", names),
                values=_each("new.{0}", names),
            )
            get_session().sql(merge, changes=changes).collect()
        return version


def _count(batches: Batches) -> Staged:
    staged = Staged()
    for _ in staged.sift(batches):
        pass
    return staged


def _each(form: str, names: Sequence[str], between: str = ", ") -> str:
    return between.join(form.format(_escaped(f"`{name.replace('`', '``')}`")) for name in names)


def _escaped(sql: str) -> str:
    return sql.replace("{", "{{").replace("}", "}}")


@contextmanager
def _conflicts() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its class depends on Delta's version, and on Spark Connect.
        raise Conflict() if _CONFLICT.search(str(error)) else error from None


@contextmanager
def _setting(values: dict[str, str]) -> Iterator[None]:
    """Serverless Databricks refuses these, so its reruns compare rows, and it keeps 7 days."""
    conf = get_session().conf
    with ExitStack() as stack:
        for name, value in values.items():
            with suppress(PySparkException):
                before = conf.get(name, None)
                conf.set(name, value)
                stack.callback(
                    partial(conf.set, name, before) if before else partial(conf.unset, name)
                )
        yield
