"""Scoring in tasks: each with the GPU that Spark gave it, and not too many on one."""

import os
from dataclasses import replace

from pyspark import TaskContext

from lensspark.models.base import Model
from lensspark.models.scoring import Scorer
from lensspark.models.store import Parcel
from lensspark.spark.session import LOCAL_GPU_TASKS, get_session, has_gpu
from lensspark.spark.stream import Stream


def for_tasks(model: Model) -> Parcel:
    """`model`, to be opened in each worker on its task's GPU."""
    return replace(Parcel.of(model), find_gpu=_choose_gpu)


def scored(rows: Stream, scorer: Scorer) -> Stream:
    """The score rows of these cutout rows."""
    return sharing_gpu(rows, scorer.parcel).then(scorer.stream, scorer.schema_for(rows.schema))


def sharing_gpu(rows: Stream, parcel: Parcel) -> Stream:
    """`rows` in few enough tasks for one machine's GPU, since local mode schedules no GPUs."""
    if not parcel.may_use_gpu or rows.is_slight or not has_gpu():
        return rows
    spark = get_session()
    if not (spark.conf.get("spark.master", None) or "").startswith("local"):
        return rows
    if isinstance(rows.tasks, int):
        return replace(rows, tasks=spark.range(rows.tasks, numPartitions=LOCAL_GPU_TASKS))
    return replace(rows, tasks=rows.tasks.coalesce(LOCAL_GPU_TASKS))


def assigned_gpus() -> list[int]:
    """The GPUs that Spark gave the present task, as CUDA numbers those that are visible."""
    task = TaskContext.get()
    gpus = task and task.resources().get("gpu")
    return [int(address) for address in gpus.addresses if address.isdigit()] if gpus else []


def _choose_gpu() -> int:
    """Where Spark assigns none, its workers spread over the GPUs by process id."""
    return next(iter(assigned_gpus()), os.getpid() if TaskContext.get() else 0)
