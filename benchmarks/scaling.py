"""Time for each cutout, and the driver's memory, as a table grows a hundredfold.

The stamps are small enough for the largest table (11 GB) to stay in the page cache, as the others do.
"""

import psutil

import lensspark as ls
from benchmarks.inputs import append_cutouts, best_writing, hog_model, peak_megabytes, scratch
from benchmarks.timing import Ratio
from lensspark.spark.session import get_session

COUNTS, SIZE = (100_000, 1_000_000, 10_000_000), 16


def measure() -> list[Ratio]:
    runtime = get_session()._jvm.Runtime.getRuntime()
    model, each, rows = hog_model(SIZE), {}, 0
    print(
        "| Cutouts | Seconds | Python driver, peak MB | JVM heap in use after, MB |\n|---|---|---|---|"
    )
    with scratch() as folder:
        for count in COUNTS:
            table, rows = append_cutouts(folder / "cutouts", count - rows, SIZE, rows), count
            seconds = best_writing(
                folder,
                lambda out, table=table: ls.score(table, model=model, out=out),
                10**7 // count // 20 + 2,
            )
            each[count] = seconds / count
            runtime.gc()
            heap = (runtime.totalMemory() - runtime.freeMemory()) / 2**20
            print(
                f"| {count:,} | {seconds:.2f} | {peak_megabytes(psutil.Process()):.0f} | {heap:.0f} |"
            )
    print()
    middle = COUNTS[1]
    return [
        Ratio(
            f"Each of {count:,} cutouts", f"Each of {middle:,}", each[count], each[middle], 1 / 1.2
        )
        for count in (COUNTS[0], COUNTS[2])
    ]
