"""Fitting the linear model with MLlib."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pyarrow as pa
from pyspark.ml.classification import LogisticRegression, LogisticRegressionModel
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lensspark.console import note
from lensspark.errors import Unusable
from lensspark.imaging.arrow import unpack
from lensspark.metrics.counts import Counts
from lensspark.models.augmentation import Augmentation
from lensspark.models.inputs import Preprocessing
from lensspark.models.linear import LinearConfig, LinearModel, preprocess_in_chunks
from lensspark.models.seen import remember
from lensspark.spark.labelled import Labelled
from lensspark.spark.session import get_session
from lensspark.spark.stream import Batches, kept

_SAMPLES = pa.schema({"row": pa.int64(), "label": pa.int32(), "values": pa.list_(pa.float32())})


@dataclass(frozen=True)
class Fit:
    model: LinearModel
    fitted: LogisticRegressionModel


class Features(ExitStack):
    """The features of labelled objects, computed once and held until the block ends."""

    def __init__(self, labelled: Labelled, config: LinearConfig) -> None:
        super().__init__()
        self._count = len(labelled.objects)
        self._input = config.preprocessing(labelled.layouts)
        self._augmentation = Augmentation(config.descriptor, self._input.shape, config.rotations)
        step = partial(_describe, preprocessing=self._input, augmentation=self._augmentation)
        frames = [rows.then(step, _SAMPLES).frame() for rows in labelled.streams()]
        self._samples = self.enter_context(kept(reduce(DataFrame.union, frames)))

    def compute(self) -> None:
        """Do now what the first fit would, so that fits can be timed alike."""
        self._samples.count()

    def fit(self, subset: Labelled, config: LinearConfig) -> Fit:
        """Minimise scikit-learn's objective (HOG paper, equation 6) over some of the objects.

        Each rotation of an object counts as one sample. `config` has these features' settings.
        """
        total = len(subset.objects)
        weight = F.lit(1.0)
        if config.class_weight == "balanced":
            class_size = F.when(F.col("label") == 1, subset.lenses).otherwise(subset.non_lenses)
            weight = total / (2 * class_size)
        fitted = LogisticRegression(
            weightCol="weight",
            family="binomial",
            # MLlib takes the weighted mean of the loss, where scikit-learn takes its sum.
            regParam=1 / (config.C * total * config.rotations),
            standardization=False,
            maxIter=config.max_iterations,
            tol=config.tolerance,
        ).fit(self._vectors(subset).withColumn("weight", weight))
        if fitted.summary.totalIterations >= config.max_iterations:
            note(f"The fit stopped at max_iterations={config.max_iterations}; raise it, or lower C")
        weights = self._augmentation.unfold(fitted.coefficients.toArray())
        model = LinearModel.assemble(
            config, self._input, weights, fitted.intercept, remember(subset.objects)
        )
        model.card.training.update(subset.describe())
        return Fit(model, fitted)

    def validate(self, fit: Fit, subset: Labelled) -> Counts:
        """The ranking that `fit` gives some of the objects."""
        logit = vector_to_array(F.col("rawPrediction"))[1]
        predicted = fit.fitted.transform(self._vectors(subset))
        ranked = predicted.groupBy("row", "label").agg(F.mean(logit).alias("logit")).toArrow()
        return Counts.of(ranked["logit"].to_numpy(), ranked["label"].to_numpy())

    def _vectors(self, subset: Labelled) -> DataFrame:
        samples = self._samples
        if len(subset.objects) < self._count:
            rows = get_session().createDataFrame(subset.objects.select(["row"]))
            samples = samples.join(F.broadcast(rows), "row", "left_semi")
        return samples.select("row", "label", array_to_vector(F.col("values")).alias("features"))


def _describe(
    batches: Batches, preprocessing: Preprocessing, augmentation: Augmentation
) -> Batches:
    for batch in batches:
        for rows, cutouts in unpack(batch["image"]):
            if isinstance(cutouts, Unusable):
                raise cutouts
            chunks = preprocess_in_chunks(preprocessing, cutouts)
            samples = np.concatenate([augmentation.describe(chunk) for chunk in chunks])
            _, turns, length = samples.shape
            keys = batch.select(["row", "label"]).take(np.repeat(rows, turns))
            offsets = np.arange(len(keys) + 1, dtype=np.int32) * length
            yield keys.append_column("values", pa.ListArray.from_arrays(offsets, samples.ravel()))
