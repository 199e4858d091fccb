"""A table of 100 px cutouts to stored scores, beside pandas UDFs and multiprocessing.

All sides read the same files, from the page cache, on all cores, with their workers started. All
crop, stretch, describe, take the dot product and write Parquet.
"""

import multiprocessing
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import cloudpickle
from pyspark.sql.functions import pandas_udf

import lensspark as ls
from benchmarks import baselines
from benchmarks.inputs import (
    CORES,
    append_cutouts,
    best_writing,
    hog_model,
    print_worker_memory,
    scratch,
)
from benchmarks.timing import Ratio
from lensspark.spark.session import fit_batches, get_session

COUNT, SIZE = 100_000, 100


def measure() -> list[Ratio]:
    spark, model = get_session(), hog_model(SIZE)
    weights = model.tensors["weights"]
    cloudpickle.register_pickle_by_value(baselines)
    fit_batches(4 * SIZE**2)  # The baselines get our batch sizes, which beat Spark's defaults.
    with scratch() as folder:
        table = append_cutouts(folder / "cutouts", COUNT, SIZE)
        frame = spark.read.format("delta").load(str(table))

        def ours(source, rotations):
            return lambda out: ls.score(source, model=model, rotations=rotations, out=out)

        def with_udf(score):
            udf = pandas_udf(lambda data: pd.Series(score(data)), "double")
            scores = frame.select("id", "ra", "dec", udf("image.data").alias("logit"))
            return lambda out: scores.write.parquet(str(out))

        def with_hog(hog):
            return with_udf(lambda data: baselines.logits(list(data), SIZE, hog, weights, 1))

        one, four = (best_writing(folder, ours(table, turns), 4) for turns in (1, 4))
        any_frame = best_writing(folder, ours(frame, 1), 3)
        print_worker_memory()
        nothing = best_writing(folder, with_udf(lambda data: np.zeros(len(data))), 3)
        opencv = best_writing(folder, with_hog(baselines.opencv_hog), 2)
        skimage = best_writing(folder, with_hog(baselines.skimage_hog), 1)
        with multiprocessing.get_context("spawn").Pool(CORES) as pool:
            pool_one, pool_four = (
                best_writing(folder, partial(_with_pool, pool, table, weights, turns), 2)
                for turns in (1, 4)
            )
    work = f"{COUNT:,} cutouts to scores"
    return [
        Ratio(f"{work}, one rotation", "Spark, scikit-image in a pandas UDF", one, skimage, 60),
        Ratio(f"{work}, one rotation", "Spark, OpenCV in a pandas UDF", one, opencv, 6),
        Ratio(f"{work}, one rotation", "multiprocessing, pyarrow, OpenCV", one, pool_one, 3),
        Ratio(f"{work}, four rotations", "multiprocessing, pyarrow, OpenCV", four, pool_four, 6),
        Ratio(
            f"{work}, from a DataFrame", "A pandas UDF that does nothing", any_frame, nothing, 0.85
        ),
    ]


def _with_pool(pool, table, weights, turns, out):
    files = sorted(table.glob("*.parquet"))
    groups = [(file, n) for file in files for n in range(pq.read_metadata(file).num_row_groups)]
    score = partial(baselines.score_row_group, size=SIZE, weights=weights, turns=turns)
    out.mkdir()
    pq.write_table(pa.concat_tables(pool.starmap(score, groups, 4)), out / "scores.parquet")
