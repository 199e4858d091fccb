"""The part of a plan that an output lacks, in pieces to commit."""

from collections.abc import Iterator
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from lensspark.errors import Status
from lensspark.spark.ids import refuse_reused_ids
from lensspark.spark.ingestion.plan import Plan, options_of
from lensspark.spark.joins import matching
from lensspark.spark.outputs.base import Output
from lensspark.spark.stream import Stream, kept

_DONE = -1


@dataclass(frozen=True)
class Piece:
    """Cutout rows to commit together.

    Attributes:
        replaced: The keys of the stored rows that they replace.
        guarded: The ids among those that are stored with pixels.
    """

    rows: Stream
    replaced: DataFrame | None = None
    guarded: DataFrame | None = None


def pending_pieces(
    plan: Plan,
    output: Output,
    scope: dict[str, str] | None = None,
    is_current: Column | None = None,
) -> Iterator[Piece]:
    """What `output` lacks of `plan`. It also tells `output` how many objects need nothing done.

    Args:
        scope: Column values that pick the output's rows for this plan, such as one model's.
        is_current: Which of those may stay, if not all that match the plan.
    """
    if output.stored is None and plan.pieces == 1:
        yield Piece(plan.read(plan.objects))
        return
    number, marked = F.col("_piece"), plan.objects
    stored = output.stored.frame() if output.stored else None
    if stored is not None:
        for name, value in (scope or {}).items():
            stored = stored.where(F.col(name) == value)
        marked = _mark_done(marked, stored if is_current is None else stored.where(is_current))
    with kept(marked.sortWithinPartitions(number)) as objects:
        counts: dict[int, int] = dict(objects.groupBy(number).count().collect())
        output.up_to_date = counts.pop(_DONE, 0)
        if counts and stored is not None:
            refuse_reused_ids(objects, stored, output.location.text)
        for current in sorted(counts):
            piece = objects.where(number == current)
            if stored is None:
                yield Piece(plan.read(piece))
                continue
            keys = stored.select("id", "recipe", *(scope or {}))
            replaced = matching(keys, piece.select("id"), "left_semi").where(F.isnotnull("id"))
            if current == min(counts):
                # Rows with no id cannot be replaced one by one, so those no longer planned go.
                nameless = keys.where(F.isnull("id"))
                planned = objects.where(number == _DONE).select("id", "recipe")
                replaced = replaced.union(matching(nameless, planned, "left_anti"))
            yield Piece(plan.read(piece), replaced, piece.where("_has_pixels").select("id"))


def _mark_done(objects: DataFrame, stored: DataFrame) -> DataFrame:
    """Move to the piece `_DONE` the objects that are stored as planned, or better than planned."""
    is_ok = F.col("status") == Status.OK.value
    cut_as = F.struct(options_of(F.col("recipe")).alias("options"), "ra", "dec")
    # A file that could not be read is always tried again.
    settled = F.when(F.col("status") != Status.UNREADABLE.value, F.col("recipe"))
    known = stored.groupBy(F.col("id").alias("_id")).agg(
        F.collect_set(settled).alias("_recipes"),
        F.bool_or(is_ok).alias("_has_pixels"),
        F.bool_or(is_ok & (F.isnotnull("label") | F.isnotnull("ra"))).alias("_was_listed"),
        F.max(F.when(is_ok & ~F.coalesce("padded", F.lit(False)), cut_as)).alias("_whole"),
    )
    # A run that is given only this month's files or labels must not undo last month's.
    is_absent = F.col("status").isin(Status.NO_IMAGE.value, Status.OFF_TILES.value)
    is_worse = (is_absent & F.col("_has_pixels")) | (F.col("padded") & (F.col("_whole") == cut_as))
    if "_is_unlisted" in objects.columns:
        is_worse |= F.col("_is_unlisted") & F.col("_was_listed")
    is_done = F.array_contains("_recipes", F.col("recipe")) | is_worse
    joined = objects.join(known, F.col("id").eqNullSafe(F.col("_id")), "left")
    marked = joined.withColumn("_piece", F.when(is_done, _DONE).otherwise(F.col("_piece")))
    return marked.drop("_id", "_recipes", "_was_listed", "_whole")
