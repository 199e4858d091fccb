"""A plan has one row for each object, and says where its pixels are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from xxhash import xxh32_intdigest

from lensspark.errors import InputError, Status
from lensspark.imaging.cutouts import Layout
from lensspark.spark.session import count_cores
from lensspark.spark.stream import Stream, is_slight
from lensspark.spark.tables import quoted
from lensspark.storage.schemas import CUTOUTS

_FACT_BITS = 48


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
    options = xxh32_intdigest(pixel_recipe.encode()) >> 17
    recipe = F.shiftrightunsigned(F.xxhash64(facts, F.lit(pixel_recipe)), 64 - _FACT_BITS)
    return flagged.withColumn("recipe", recipe + (options << _FACT_BITS))


def options_of(recipe: Column) -> Column:
    """The part of a recipe that depends only on the options that change pixels."""
    return F.shiftright(recipe, _FACT_BITS)
