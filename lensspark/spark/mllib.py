"""Fitting the linear model with MLlib."""

from functools import partial, reduce

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lensspark.console import note
from lensspark.errors import Unusable
from lensspark.imaging.arrow import unpack
from lensspark.imaging.cutouts import Cutouts
from lensspark.models.inputs import Preprocessing
from lensspark.models.linear import LinearConfig, preprocess_in_chunks
from lensspark.spark.labelled import Labelled
from lensspark.spark.stream import Batches

_FEATURES = pa.schema({"row": pa.int64(), "label": pa.int32(), "features": pa.list_(pa.float32())})


def describe(labelled: Labelled, config: LinearConfig, preprocessing: Preprocessing) -> DataFrame:
    """`row`, `label` and `features` for each rotation of each object."""
    step = partial(_describe, config=config, preprocessing=preprocessing)
    frames = [rows.then(step, _FEATURES).frame() for rows in labelled.streams()]
    return reduce(DataFrame.union, frames)


def fit(
    features: DataFrame, labelled: Labelled, config: LinearConfig
) -> tuple[NDArray[np.float64], float]:
    """The weights and intercept that minimise scikit-learn's objective (HOG paper, equation 6).

    `features` are those of `labelled`. Each rotation of an object counts as one sample.
    """
    total = labelled.lenses + labelled.non_lenses
    weight = F.lit(1.0)
    if config.class_weight == "balanced":
        class_size = F.when(F.col("label") == 1, labelled.lenses).otherwise(labelled.non_lenses)
        weight = total / (2 * class_size)
    samples = features.select(
        "label", array_to_vector(F.col("features")).alias("x"), weight.alias("w")
    )
    fitted = LogisticRegression(
        featuresCol="x",
        weightCol="w",
        family="binomial",
        # MLlib averages the loss over the weights, which sum to the number of samples.
        regParam=1 / (config.C * total * config.rotations),
        standardization=False,
        maxIter=config.max_iterations,
        tol=config.tolerance,
    ).fit(samples)
    if fitted.summary.totalIterations >= config.max_iterations:
        note(f"The fit stopped at max_iterations={config.max_iterations}; raise it, or lower C")
    return fitted.coefficients.toArray(), fitted.intercept


def _describe(batches: Batches, config: LinearConfig, preprocessing: Preprocessing) -> Batches:
    turns = config.rotations
    for batch in batches:
        for rows, cutouts in unpack(batch["image"]):
            if isinstance(cutouts, Unusable):
                raise cutouts
            yield _feature_rows(
                batch.select(["row", "label"]).take(np.repeat(rows, turns)),
                cutouts,
                config,
                preprocessing,
            )


def _feature_rows(
    keys: pa.RecordBatch, cutouts: Cutouts, config: LinearConfig, preprocessing: Preprocessing
) -> pa.RecordBatch:
    chunks = preprocess_in_chunks(preprocessing, cutouts)
    values = np.concatenate([config.descriptor.describe(each, config.rotations) for each in chunks])
    offsets = np.arange(len(keys) + 1, dtype=np.int32) * values.shape[-1]
    return keys.append_column("features", pa.ListArray.from_arrays(offsets, values.ravel()))
