"""The whole report of 1 and of 10 million scores, in a new process that must also start Spark."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa

import lensspark as ls
from benchmarks.inputs import (
    append_cutouts,
    append_rows,
    hog_model,
    peak_megabytes,
    positions,
    scratch,
)
from benchmarks.timing import Ratio, best_of
from lensspark.models.base import sigmoid
from lensspark.models.store import save_model
from lensspark.spark.session import get_session
from lensspark.storage.schemas import FORMAT_VERSION, SCORES, assemble

COUNTS, RATIO, LIMIT_SECONDS = (1_000_000, 10_000_000), 2200, 60
CUTOUTS, SIZE, BATCH = 20_000, 48, 250_000


def measure() -> list[Ratio]:
    ratios = []
    with scratch() as folder:
        append_cutouts(folder / "cutouts", CUTOUTS, SIZE)
        save_model(model := hog_model(SIZE), folder / "model")
        for count in COUNTS:
            scores = write_scores(folder / str(count), count, model.fingerprint)
            line = [sys.executable, "-m", "benchmarks.report", str(scores)]
            seconds = best_of(lambda line=line: subprocess.run(line, check=True), 1)
            ratios.append(
                Ratio(f"Report on {count:,} scores", "a minute", seconds, LIMIT_SECONDS, 1)
            )
    return ratios


def write_scores(path: Path, count: int, model: str) -> Path:
    """A Delta table with every column. Its highest and lowest rows have cutouts beside it."""
    rng = np.random.default_rng(0)
    labels = np.int32(rng.random(count) < 1 / (RATIO + 1))
    logits, numbers = rng.normal(3.0 * labels), np.empty(count, np.int64)
    numbers[np.argsort(logits)] = (np.arange(count) + CUTOUTS // 2) % count
    shared = {"status": "ok", "trained_on": False, "model": model, "rotations": 4}
    shared |= {"source": str(path.with_name("cutouts")), "format_version": FORMAT_VERSION}

    def batches():
        for start in range(0, count, BATCH):
            part = slice(start, start + BATCH)
            columns = {"id": numbers[part], "label": labels[part], "logit": logits[part]}
            columns |= {"score": sigmoid(logits[part]), "brightness": rng.lognormal(labels[part])}
            yield assemble(SCORES, pa.record_batch(columns | positions(numbers[part])), shared)

    append_rows(path, batches(), SCORES)
    return path


def report(scores: Path) -> None:
    get_session()  # Else the smaller table would be read by the driver itself.
    model, page = scores.with_name("model"), scores.with_suffix(".html")
    result = ls.evaluate(scores, model=model, ratio=RATIO, report=page)
    if not result.report.sight:
        sys.exit("the report is not whole")
    driver = psutil.Process()
    java = max(peak_megabytes(child) for child in driver.children() if child.name() == "java")
    cpu = sum(sum(each.cpu_times()[:4]) for each in [driver, *driver.children(recursive=True)])
    print(
        f"{int(scores.name):,} scores: driver {peak_megabytes(driver):.0f} MB, "
        f"JVM {java:.0f} MB, {cpu:.0f} s of CPU in all processes"
    )


if __name__ == "__main__":
    report(Path(sys.argv[1]))
