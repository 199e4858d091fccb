"""Running a fine-tuning on several executors, through Spark's TorchDistributor."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from typing import Any
from unittest.mock import patch

from pyspark.ml.torch.distributor import TorchDistributor

from lensspark.console import note
from lensspark.errors import InputError
from lensspark.models.cnn.training import Job, Outcome, fine_tune
from lensspark.spark.scoring.gpus import assigned_gpus
from lensspark.spark.session import count_cores, get_session
from lensspark.stores import environment_for_workers

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def fine_tune_on_executors(job: Job) -> Outcome:
    use_gpu = _check_resources(job.config.processes, job.config.device)
    with redirect_stdout(sys.stderr):  # It prints the ranks' progress.
        result = _Distributor(job.config.processes, False, use_gpu).run(_as_rank, job)
    if isinstance(result, InputError):
        raise result
    assert result is not None
    outcome: Outcome = result
    return outcome


def _as_rank(job: Job) -> Outcome | InputError:
    """The distributor passes on what a rank returns, and loses what it raises."""
    try:
        return fine_tune(job)
    except InputError as fault:
        return fault


def _check_resources(processes: int, device: str) -> bool:
    """Whether to use GPUs. Refuses a job that Spark would wait for, in vain, for ten minutes."""
    conf = get_session().conf
    for_task, for_executor = (
        float(conf.get(f"spark.{holder}.resource.gpu.amount", None) or 0)
        for holder in ("task", "executor")
    )
    use_gpu = device != "cpu" and for_task > 0
    if (use_gpu or device == "gpu") and for_task != 1:
        raise InputError(
            f"to train on GPUs, each process needs one, and Spark gives a task {for_task:g}; set "
            "spark.task.resource.gpu.amount to 1, as conf/spark-gpu.conf says"
        )
    if device == "auto" and not use_gpu:
        note("Spark assigns no GPUs, so the processes train on CPUs")
    slots = count_cores()
    if for_task and (cores := conf.get("spark.executor.cores", None)):
        slots = min(slots, slots // int(cores) * int(for_executor / for_task))
    if processes > slots:
        raise InputError(f"processes is {processes}, and Spark runs {slots} tasks at once")
    return use_gpu


class _Distributor(TorchDistributor):
    """Spark's own leaves its variables in reused workers, and trusts those that it finds there."""

    def _get_spark_task_function(self, *arguments: Any, **options: Any) -> Callable[..., Any]:
        task, use_gpu = super()._get_spark_task_function(*arguments, **options), self.use_gpu

        environment = environment_for_workers()

        def isolated(rows: Iterator[Any]) -> Iterator[Any]:
            with patch.dict(os.environ, environment):
                if use_gpu and _VISIBLE in os.environ:
                    os.environ[_VISIBLE] = os.environ[_VISIBLE].split(",")[assigned_gpus()[0]]
                yield from task(rows)

        return isolated
