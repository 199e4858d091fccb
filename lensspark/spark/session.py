"""The Spark session: the user's own, untouched, or else a quiet local one."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pyspark.errors import PySparkRuntimeError
from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession, is_remote
from pyspark.sql import functions as F

from lensspark.errors import InputError
from lensspark.exiting import kill_at_exit, private_folder, reclaim_ctrl_c

# Each process that uses a GPU takes a gigabyte or two of its memory.
LOCAL_GPU_TASKS = 4

_EMBEDDED = "spark.lensspark.embedded"
_ARRANGED_BY = {"PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION"}
_JVM_BATCH_BYTES = 8 << 20
_TASK_MEMORY_BYTES = 128 << 20
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def get_session() -> SparkSession:
    """The active session, else one arranged for this process, else a new embedded one."""
    if session := _running_session():
        return session
    session = SparkSession.builder.getOrCreate() if has_session() else _start_embedded()
    reclaim_ctrl_c()
    return session


def has_session() -> bool:
    """Whether a session is running or has been arranged for this process."""
    return bool(_ARRANGED_BY & os.environ.keys() or _running_session())


def has_gpu() -> bool:
    """Whether this machine has NVIDIA's driver. Asking torch would take seconds."""
    return shutil.which("nvidia-smi") is not None


def count_cores() -> int:
    """How many tasks the session runs at once."""
    spark = get_session()
    if _is_embedded(spark):
        return int(spark.conf.get("spark.sql.shuffle.partitions") or 1)
    # A range has one partition for each core, and this is how Spark Connect can see that.
    last = spark.range(1 << 16).select("id", F.spark_partition_id()).tail(1)[0]
    return int(last[1]) + 1


def fit_batches(row_bytes: int) -> None:
    """In the embedded session, size the JVM's Parquet batches for rows of `row_bytes`."""
    spark = get_session()
    if _is_embedded(spark):
        rows = min(4096, max(1, _JVM_BATCH_BYTES // 4 // row_bytes))
        spark.conf.set("spark.sql.parquet.columnarReaderBatchSize", rows)


def _is_embedded(spark: SparkSession) -> bool:
    # Serverless Databricks, which is remote, refuses even to read a setting that it does not list.
    return not is_remote() and bool(spark.conf.get(_EMBEDDED, None))


def _running_session() -> SparkSession | None:
    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        return None


def _start_embedded() -> SparkSession:
    from pyspark import SparkConf, SparkContext
    from pyspark.java_gateway import launch_gateway

    from lensspark.spark.jars import delta_jars

    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise InputError("Spark needs Java 17 or later, and none was found; run ./build.sh setup")
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ["PYSPARK_PYTHON"] = os.environ["PYSPARK_DRIVER_PYTHON"] = sys.executable
    conf = SparkConf(loadDefaults=False).setAll(list(_embedded_settings(delta_jars()).items()))
    log = os.environ.get("LENSSPARK_SPARK_LOG") or os.devnull
    with Path(log).open("ab") as output:
        pipes = {"stdout": output, "stderr": subprocess.STDOUT}
        try:
            gateway = SparkContext._gateway or launch_gateway(conf, pipes)  # type: ignore[no-untyped-call]
        except RuntimeError:
            raise InputError(
                "Java did not start; Spark needs version 17 or later (check JAVA_HOME, or set "
                "LENSSPARK_SPARK_LOG to a file name to see why)"
            ) from None
    if gateway is not SparkContext._gateway:
        kill_at_exit(gateway.proc)
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        PySparkLogger.getLogger(name).disabled = True  # They print each error's stack as JSON.
    context = SparkContext(conf=conf, gateway=gateway)
    # This server prints a traceback when the JVM is killed.
    context._accumulatorServer.handle_error = lambda *_: None  # type: ignore[method-assign]
    spark = SparkSession(context)
    spark.conf.set("spark.sql.shuffle.partitions", context.defaultParallelism)
    spark.conf.set("spark.databricks.delta.snapshotPartitions", context.defaultParallelism)
    return spark


def _embedded_settings(jars: list[Path]) -> dict[str, str]:
    # An idle worker keeps its hold on the GPU.
    idle = {"spark.python.factory.idleWorkerMaxPoolSize": str(LOCAL_GPU_TASKS)} if has_gpu() else {}
    java_options = f'-XX:+UseParallelGC -XX:-UsePerfData "-Djava.io.tmpdir={private_folder()}"'
    # Java would let short-lived rows fill a third of its heap before it looked for garbage.
    young_bytes = min((os.cpu_count() or 1) * _TASK_MEMORY_BYTES, _memory_bytes() // 6)
    java_options += f" -XX:MaxNewSize={young_bytes >> 20}m"
    return {
        **idle,
        _EMBEDDED: "true",
        "spark.app.name": "lensspark",
        # A task gets three attempts, so that one killed Python worker does not end a run.
        "spark.master": "local[*,3]",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        # The rest is for the Python workers and the page cache.
        "spark.driver.memory": f"{max(1024, _memory_bytes() // 2 >> 20)}m",
        "spark.driver.maxResultSize": "0",
        "spark.driver.extraClassPath": os.pathsep.join(map(str, jars)),
        "spark.driver.extraJavaOptions": java_options,
        "spark.python.unix.domain.socket.enabled": "true",
        # A socket's path may have only a hundred characters, which TMPDIR might use up.
        "spark.python.unix.domain.socket.dir": private_folder("/tmp"),
        "spark.python.sql.dataFrameDebugging.enabled": "false",  # four JVM calls for each column
        # A sort goes to disk beyond this, so that memory does not grow with the input.
        "spark.shuffle.spill.maxSizeInBytesForSpillThreshold": str(_TASK_MEMORY_BYTES),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.warehouse.dir": str(Path(tempfile.gettempdir(), "lensspark-warehouse")),
        "spark.sql.files.maxPartitionBytes": "512m",  # Each Python task is slow to start.
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",  # Else a task a file.
        "spark.sql.execution.arrow.maxBytesPerBatch": str(_JVM_BATCH_BYTES),
        "spark.sql.execution.arrow.maxRecordsPerBatch": "100000",
    }


def _memory_bytes() -> int:
    limits = [Path(name).read_text().strip() for name in _CGROUP_LIMITS if Path(name).exists()]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(limit) for limit in limits if limit.isdigit())])
