"""`evaluate`: exact metrics of our score tables, or of anyone's score file."""

import math
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame

from lensspark.errors import InputError
from lensspark.metrics.evaluation import Evaluation
from lensspark.models.store import ModelLike, load_model
from lensspark.spark.catalogs import open_catalog
from lensspark.spark.counting import evaluate_stream
from lensspark.spark.failures import plain_errors
from lensspark.spark.tables import TableLike


@plain_errors()
def evaluate(
    scores: TableLike,
    *,
    model: ModelLike | None = None,
    ratio: float | None = None,
    score_col: str | None = None,
    label_col: str | None = None,
) -> Evaluation:
    """Measure a ranking, leaving out the objects that its model trained on.

    Args:
        scores: A score table or DataFrame, or a CSV, TSV, FITS or Parquet file.
        model: A model, its folder, or the start of its fingerprint, if `scores` holds several.
        ratio: Non-lenses per lens for purity, F1 and average precision: 2200 on Euclid's sky.
            By default, the sample's own.
        score_col, label_col: The columns to use, where their names are not usual ones.
    """
    if ratio is not None and not 0 < ratio < math.inf:
        raise InputError(f"ratio is {ratio}; give the number of non-lenses per lens, such as 2200")
    origin = "the DataFrame" if isinstance(scores, DataFrame) else str(scores)
    given = {"score": score_col, "label": label_col}
    rows, roles = open_catalog(scores, given, ("brightness", "trained_on", "model"), given)
    for role in given:
        if role not in roles:
            raise InputError(f"{origin} has no {role} column; name it with --{role}-col")
    names = [name.lower() for name in rows.schema.names]
    lowered = pa.schema(zip(names, rows.schema.types, strict=True))
    rows = rows.map(lambda batch: batch.rename_columns(names), lowered)
    return evaluate_stream(rows, origin, ratio, fingerprint_of(model))


def fingerprint_of(model: ModelLike | None) -> str | None:
    """The fingerprint of a model or its folder. Text that names no folder stays as it is."""
    if isinstance(model, str) and not Path(model).expanduser().exists():
        return model
    return None if model is None else load_model(model).fingerprint
