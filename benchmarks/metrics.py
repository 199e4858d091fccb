"""Every metric of 20 million stored scores, beside the one area that MLlib's evaluator gives."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml.evaluation import BinaryClassificationEvaluator

import lensspark as ls
from benchmarks.inputs import scratch
from benchmarks.timing import Ratio, best_of
from lensspark.spark.session import get_session

COUNT, FILES, RATIO = 20_000_000, 8, 2200


def measure() -> list[Ratio]:
    spark, rng, found = get_session(), np.random.default_rng(0), {}
    evaluator = BinaryClassificationEvaluator(rawPredictionCol="logit", numBins=0)
    with scratch() as folder:
        for number in range(FILES):
            labels = np.int32(rng.random(COUNT // FILES) < 1 / (RATIO + 1))
            scores = pa.table({"label": labels, "logit": rng.normal(3.0 * labels)})
            pq.write_table(scores, folder / f"{number}.parquet")
        frame = spark.read.parquet(str(folder))
        ours = best_of(lambda: found.update(ours=ls.evaluate(folder, ratio=RATIO).auc), 3)
        from_frame = best_of(lambda: ls.evaluate(frame, ratio=RATIO), 3)
        evaluator.evaluate(frame.limit(500_000))
        theirs = best_of(lambda: found.update(theirs=evaluator.evaluate(frame)), 1)
    if not np.isclose(found["ours"], found["theirs"], rtol=1e-9):
        sys.exit(f"the AUCs differ: {found}")
    beside = "MLlib's evaluator, numBins=0"
    return [
        Ratio(f"Metrics of {COUNT:,} scores, by path", beside, ours, theirs, 5),
        Ratio(f"Metrics of {COUNT:,} scores, from a DataFrame", beside, from_frame, theirs, 5),
    ]
