"""From 20,000 stored mocks to a model, beside scikit-image in a UDF and default MLlib."""

import numpy as np
import pandas as pd
from pyspark import cloudpickle
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.functions import array_to_vector
from pyspark.sql.functions import explode, pandas_udf

import lensspark as ls
from benchmarks import baselines
from benchmarks.inputs import best_writing, scratch
from benchmarks.timing import Ratio, best_of
from lensspark.spark.session import fit_batches

COUNT, SIZE, TURNS = 20_000, 100, 4


def measure() -> list[Ratio]:
    cloudpickle.register_pickle_by_value(baselines)
    with scratch() as folder:
        mocks = ls.simulate(survey="euclid-vis", count=COUNT, out=folder / "mocks")
        fit_batches(4 * SIZE**2)
        ours = best_writing(folder, lambda out: ls.train(mocks, out=out, set={"holdout": 0}), 1)
        theirs = best_of(lambda: _textbook_fit(mocks, TURNS), 1)
    work = f"Training on {COUNT:,} cutouts of {SIZE} px, four rotations"
    return [Ratio(work, "scikit-image in a pandas UDF, default MLlib", ours, theirs, 3)]


def _textbook_fit(mocks, turns):
    def describe(data):
        turned = baselines.features(list(data), SIZE, baselines.skimage_hog, turns)
        return pd.Series([list(each) for each in np.stack(list(turned), axis=1)])

    udf = pandas_udf(describe, "array<array<float>>")
    samples = mocks.select("label", explode(udf("image.data")).alias("hog"))
    samples = samples.select("label", array_to_vector("hog").alias("features")).cache()
    LogisticRegression(regParam=1 / (COUNT * turns)).fit(samples)
    samples.unpersist(blocking=True)
