"""A plan has one row for each object; carrying it out reads the pixels of those not yet stored."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from lensspark.errors import InputError, Status
from lensspark.imaging.cutouts import Layout
from lensspark.spark.joins import matching
from lensspark.spark.session import count_cores
from lensspark.spark.stream import Stream, is_slight, kept
from lensspark.spark.tables import quoted
from lensspark.storage.schemas import CUTOUTS


@dataclass(frozen=True)
class Plan:
    """What to read from one source.

    Attributes:
        objects: From `finish`, with a `_piece` number below `pieces`, and what `read` needs in
            other columns that start with an underscore.
        read: From some rows of `objects` to their cutout rows.
        layouts: Of a sample of the cutouts.
        skipped: Why each file that could not be used was passed over.
    """

    objects: DataFrame
    pieces: int
    read: Callable[[DataFrame], Stream]
    layouts: Sequence[Layout]
    skipped: Sequence[str] = field(default_factory=list)


def cutout_schema(catalog: pa.Schema) -> pa.Schema:
    """The standard columns, then the catalogue's others."""
    return pa.schema([*CUTOUTS, *(each for each in catalog if each.name not in CUTOUTS.names)])


def number_pieces(sizes: Sequence[int], bytes_per_core: int | None) -> NDArray[np.int32]:
    """For files of these sizes, taken in order, the piece in which each is read and committed."""
    starts = np.cumsum(sizes) - sizes
    total = sum(sizes)
    if bytes_per_core is None or total <= bytes_per_core:
        return np.zeros(len(sizes), np.int32)
    limit = bytes_per_core * (1 if is_slight(total) else count_cores())
    return np.unique(starts // limit, return_inverse=True)[1].astype(np.int32)


def select_where(objects: DataFrame, condition: str | None) -> DataFrame:
    """The rows that pass an SQL condition."""
    try:
        selected = objects.where(condition) if condition else objects
        selected.schema  # noqa: B018 (Spark Connect analyses only when asked)
    except AnalysisException as error:
        reason = str(error).strip().partition(" SQLSTATE")[0]
        raise InputError(
            f"the condition {condition!r} does not fit the catalogue: {reason}"
        ) from None
    return selected


def finish(objects: DataFrame, pixel_recipe: str) -> DataFrame:
    """Flag blank and repeated ids, and give each row its `recipe`: a hash of all that makes it.

    `objects` has `status`, `detail`, `padded`, `file`, and its file's `_version`.
    """
    copies = F.count("*").over(Window.partitionBy("id"))
    is_blank, is_repeated = F.col("id").isNull(), copies > 1
    status = F.when(is_blank, Status.MISSING_ID.value).when(is_repeated, Status.DUPLICATE_ID.value)
    place = F.format_string("a row with no id, at %s %s (%d in all)", "ra", "dec", copies)
    repeats = F.format_string("%d rows or files have this id", copies)
    flagged = objects.withColumns(
        {
            "status": status.otherwise(F.col("status")),
            "detail": F.when(is_blank, place).when(is_repeated, repeats).otherwise(F.col("detail")),
        }
    )
    stored = sorted(name for name in objects.columns if name[0] != "_" and name != "image")
    facts = F.to_json(F.struct(*map(quoted, stored), "_version"))
    return flagged.withColumn("recipe", F.xxhash64(facts, F.lit(pixel_recipe)))


@dataclass(frozen=True)
class Piece:
    """Cutout rows to commit together, and the ids of the stored rows that they replace."""

    rows: Stream
    replaced: DataFrame | None


def pending_pieces(
    plan: Plan,
    stored: DataFrame | None,
    report_done: Callable[[int], None],
    is_current: Column | None = None,
) -> Iterator[Piece]:
    """The part of `plan` that `stored` lacks.

    Args:
        stored: `id`, `recipe`, `status` and `padded` of the rows that the output has already.
        report_done: Called first, with the number of objects that need nothing done.
        is_current: Which stored rows may stay, if not all that match the plan.
    """
    if stored is None and plan.pieces == 1:
        yield Piece(plan.read(plan.objects), None)
        return
    number = F.col("_piece")
    marked = plan.objects
    if stored is not None:
        marked = _mark_done(marked, stored if is_current is None else stored.where(is_current))
    with kept(marked.sortWithinPartitions(number)) as objects:
        counts: dict[int, int] = dict(objects.groupBy(number).count().collect())
        report_done(counts.pop(_DONE, 0))
        for index, current in enumerate(sorted(counts)):
            piece = objects.where(number == current)
            replaced = None
            if stored is not None:
                replaced = piece.select("id", "recipe")
                replaced = _superseded(stored, replaced, objects if index == 0 else None)
            yield Piece(plan.read(piece), replaced)


_DONE = -1


def _mark_done(objects: DataFrame, stored: DataFrame) -> DataFrame:
    """Move to piece -1 the objects that are stored as planned, or better than planned."""
    is_ok = F.col("status") == Status.OK.value
    # A file that could not be read is always tried again.
    settled = F.when(F.col("status") != Status.UNREADABLE.value, F.col("recipe"))
    known = stored.groupBy(F.col("id").alias("_id")).agg(
        F.collect_set(settled).alias("_recipes"),
        F.bool_or(is_ok).alias("_has_pixels"),
        F.bool_or(is_ok & ~F.coalesce("padded", F.lit(False))).alias("_is_whole"),
    )
    # A run that is given only this month's files must not undo last month's.
    is_absent = F.col("status").isin(Status.NO_IMAGE.value, Status.OFF_TILES.value)
    is_worse: Column = (is_absent & F.col("_has_pixels")) | (F.col("padded") & F.col("_is_whole"))
    is_done = F.array_contains("_recipes", F.col("recipe")) | is_worse
    joined = objects.join(known, F.col("id").eqNullSafe(F.col("_id")), "left")
    marked = joined.withColumn("_piece", F.when(is_done, _DONE).otherwise(F.col("_piece")))
    return marked.drop("_id", "_recipes", "_has_pixels", "_is_whole")


def _superseded(stored: DataFrame, new: DataFrame, planned: DataFrame | None) -> DataFrame:
    """Keys of the stored rows that `new` replaces, and of id-less ones that are not `planned`."""
    keys = stored.select("id", "recipe")
    replaced = keys.join(new.select("id"), "id", "left_semi")
    if planned is None:
        return replaced
    nameless = keys.where(F.col("id").isNull())
    return replaced.union(matching(nameless, planned.select("id", "recipe"), "left_anti"))
