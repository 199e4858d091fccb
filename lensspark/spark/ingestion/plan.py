"""A plan has one row for each object, and says where its pixels are."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lensspark.catalog.roles import Roles
from lensspark.errors import InputError, Status
from lensspark.imaging.cutouts import Layout
from lensspark.spark.packing import Packing
from lensspark.spark.session import count_cores
from lensspark.spark.stream import Stream, is_slight
from lensspark.storage.recipes import Recipes
from lensspark.storage.schemas import CUTOUTS

_IF_IDS_RESTART = (
    "if ids restart in each file, give --id-col a,b to join columns, or --id-col ra,dec"
)


@dataclass(frozen=True)
class Plan:
    """What to read from one source.

    Attributes:
        objects: With repeated ids flagged, a `_piece` number below `pieces`, its `recipe`, and what
            `read` needs in other columns that start with an underscore.
        read: From some rows of `objects` to their cutout rows, in a schema that holds `schema`.
        stated: The columns that the source has, so that their blanks are meant.
        layouts: Of a sample of the cutouts.
        rejected: The ids that the selection left out.
        skipped: Why each file that could not be used was passed over.
        packing: The columns of `schema` that `objects` holds packed into one.
    """

    objects: DataFrame
    pieces: int
    read: Callable[[DataFrame, pa.Schema], Stream]
    schema: pa.Schema
    stated: Collection[str]
    layouts: Sequence[Layout]
    recipes: Recipes
    rejected: DataFrame | None
    skipped: Sequence[str] = field(default_factory=list)
    packing: Packing = field(default_factory=Packing)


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


def stated_columns(catalog: pa.Schema, roles: Roles) -> set[str]:
    """Those of a catalogue's standard columns that it really has, and its others."""
    return {name for name in catalog.names if name in roles or name not in CUTOUTS.names}


def as_conditions(cuts: str | Sequence[str] | None) -> list[str]:
    return [cuts] if isinstance(cuts, str) else list(cuts or ())


def columns_named(schema: pa.Schema, *conditions: str | None) -> set[str]:
    """The columns that these SQL conditions may need, for Spark to apply them or to explain."""
    names = {name.lower(): name for name in schema.names}
    words = set(re.findall(r"\w+", " ".join(filter(None, conditions)).lower()))
    # Spark can suggest the right spelling only of a column that it is given.
    misspelt = [word for word in words - names.keys() if not word[0].isdigit()]
    words.update(near for word in misspelt for near in get_close_matches(word, names, 1, 0.8))
    return {names[word] for word in words & names.keys()}


def select_where(objects: DataFrame, *conditions: str | None) -> tuple[DataFrame, DataFrame | None]:
    """The rows that pass all these SQL conditions, and the ids of the others."""
    selected, passes = objects, F.lit(True)
    for condition in filter(None, conditions):
        try:
            selected, passes = selected.where(condition), passes & F.expr(condition)
            selected.schema  # noqa: B018 (Spark Connect analyses only when asked)
        except AnalysisException as error:
            reason = str(error).strip().partition(" SQLSTATE")[0]
            raise InputError(
                f"the condition {condition!r} does not fit the catalogue: {reason}"
            ) from None
    rejected = objects.where(~passes.eqNullSafe(True)).select("id") if any(conditions) else None
    return selected, rejected


def flag_ids(objects: DataFrame) -> DataFrame:
    """Give a status to rows with blank or repeated ids. `objects` has `status` and `detail`."""
    # As text, since each call that builds a column is a round trip to the JVM.
    # Ids often share their first bytes, by which Spark sorts fast. Hashes do not.
    copies = "count(*) OVER (PARTITION BY xxhash64(id), id)"
    cases = f"CASE WHEN id IS NULL THEN {{}} WHEN {copies} > 1 THEN {{}} ELSE {{}} END".format
    status = cases(f"'{Status.MISSING_ID}'", f"'{Status.DUPLICATE_ID}'", "status")
    detail = cases(
        f"format_string('a row with no id, at %s %s (%d in all)', ra, dec, {copies})",
        f"format_string('%d rows or files have this id; {_IF_IDS_RESTART}', {copies})",
        "detail",
    )
    return objects.withColumns({"status": F.expr(status), "detail": F.expr(detail)})
