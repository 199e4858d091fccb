"""Fitting the linear model with MLlib."""

from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial, reduce
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.ml.classification import LogisticRegression, LogisticRegressionModel
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lensspark.batches import Batches
from lensspark.console import note
from lensspark.errors import Unusable
from lensspark.imaging.arrow import unpack
from lensspark.imaging.cutouts import Floats
from lensspark.metrics.counts import Counts
from lensspark.models.augmentation import Augmentation
from lensspark.models.conditioning import SAMPLE_SIZE, Axes
from lensspark.models.inputs import Preprocessing
from lensspark.models.linear import LinearConfig, LinearModel, preprocess_in_chunks
from lensspark.models.seen import remember
from lensspark.spark.session import get_session
from lensspark.spark.stream import Stream
from lensspark.spark.training.labelled import CHOSEN, Labelled

Described: TypeAlias = Iterator[tuple[pa.RecordBatch, Floats]]

_KEYS = ["row", "table", "label"]
_SAMPLES = pa.schema([*map(CHOSEN.field, _KEYS), ("values", pa.list_(pa.float32()))])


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
        describe = partial(_describe, preprocessing=self._input, augmentation=self._augmentation)
        self._axes = Axes(_gather(labelled.sample(min(self._count, SAMPLE_SIZE)), describe))
        step = partial(_to_samples, describe=describe, axes=self._axes)
        frames = [rows.then(step, _SAMPLES).frame() for rows in labelled.streams()]
        # On disk, since MLlib fills the memory with its own copy, in doubles.
        samples = Stream.of(reduce(DataFrame.union, frames)).kept(StorageLevel.DISK_ONLY)
        self._samples = self.enter_context(samples).frame()

    def compute(self) -> None:
        """Do now what the first fit would, so that fits can be timed alike."""
        self._samples.count()

    def fit(self, subset: Labelled, config: LinearConfig) -> Fit:
        """Minimise scikit-learn's objective (HOG paper, equation 6) over some of the objects.

        Each rotation of an object counts as one sample. `config` has these features' settings.
        """
        weights, repeats = subset.weigh(config)
        weights *= repeats[:, None]
        total = weights[subset.objects["table"], subset.objects["label"]].sum()
        choices = F.array(*map(F.lit, weights.ravel().tolist()))
        weight = choices[2 * F.col("table") + F.col("label")]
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
        weights = self._augmentation.unfold(self._axes.restore(fitted.coefficients.toArray()))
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
        return samples.select(*_KEYS, array_to_vector(F.col("values")).alias("features"))


def _describe(
    batches: Batches, preprocessing: Preprocessing, augmentation: Augmentation
) -> Described:
    """For each run of cutouts, its `_KEYS`, and its samples (n, turns, features)."""
    for batch in batches:
        for rows, cutouts in unpack(batch["image"]):
            if isinstance(cutouts, Unusable):
                raise cutouts
            chunks = preprocess_in_chunks(preprocessing, cutouts)
            samples = np.concatenate([augmentation.describe(chunk) for chunk in chunks])
            yield batch.select(_KEYS).take(rows), samples


def _gather(labelled: Labelled, describe: Callable[[Batches], Described]) -> Floats:
    """One sample of each object, on the driver, in an order that no partitioning changes."""

    def collect(batches: Batches) -> dict[int, Floats]:
        return {
            row: turns[row % len(turns)]
            for keys, samples in describe(batches)
            for row, turns in zip(keys["row"].to_pylist(), samples, strict=True)
        }

    found = ChainMap(*(task for rows in labelled.streams() for task in rows.reduce(collect)))
    return np.stack([found[row] for row in sorted(found)])


def _to_samples(batches: Batches, describe: Callable[[Batches], Described], axes: Axes) -> Batches:
    for keys, samples in describe(batches):
        count, turns, length = samples.shape
        values = axes.project(samples.reshape(count * turns, length))
        offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
        repeated = keys.take(np.repeat(np.arange(count), turns))
        yield repeated.append_column("values", pa.ListArray.from_arrays(offsets, values.ravel()))
