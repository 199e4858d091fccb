"""A catalogue shaped like Euclid DR1's, cut and placed on 2,000 tiles.

The baseline is DuckDB on the same cores: it applies the cuts, and writes the rows that pass, with
the same columns, to Parquet. Each size runs in a new process, for its peak memory, with
Spark already started.
"""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import duckdb
import psutil

import lensspark as ls
from benchmarks.hats_inputs import CUTS, TILES, write_catalog, write_tiles
from benchmarks.inputs import CORES, best_writing, peak_megabytes, scratch
from benchmarks.timing import Ratio
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.sources import make_plan
from lensspark.spark.session import get_session

COUNTS, TARGET = (2_000_000, 20_000_000), 1 / 3
KEPT = {
    "5 other columns": "tileid,mu_max,flux_detection_total,flux_h_templfit,flag_0",
    "all 483 columns": None,
}
# Real tiles are known for tiles by their size. These are not, so `match` says it.
OPTIONS = {"size": 4, "match": "position", "where": CUTS}


def measure() -> list[Ratio]:
    ratios = []
    with scratch() as folder:
        write_tiles(folder / "tiles")
        for count in COUNTS:
            catalog = write_catalog(folder / str(count), count)
            for kept in KEPT:
                line = [sys.executable, "-m", "benchmarks.hats", str(catalog), kept]
                *_, memory, times = subprocess.check_output(line, text=True).splitlines()
                print(f"{count:,} rows, {kept}: {memory}")
                placing, ingest, theirs = json.loads(times)
                work = f"{count:,} rows with {kept}, on {TILES:,} tiles"
                ratios.append(Ratio(f"{work}: placed", "DuckDB", placing, theirs, TARGET))
                ratios.append(Ratio(f"{work}: cut and stored", "DuckDB", ingest, theirs, TARGET))
    return ratios[-2 * len(KEPT) :]


def place(catalog: Path, keep_cols: str | None, out: Path) -> None:
    """All that precedes cutting: the tiles' headers, the cuts, each row's tile, repeated ids."""
    options = IngestOptions.resolve(OPTIONS | {"keep_cols": keep_cols})
    plan = make_plan(catalog.with_name("tiles"), catalog, options, None)
    plan.objects.write.format("noop").mode("overwrite").save()


def ingest(catalog: Path, keep_cols: str | None, out: Path) -> None:
    ls.ingest(catalog.with_name("tiles"), catalog=catalog, keep_cols=keep_cols, out=out, **OPTIONS)


def with_duckdb(catalog: Path, keep_cols: str | None, out: Path) -> None:
    columns = f"object_id, ra, dec, {keep_cols}" if keep_cols else "*"
    leaves = f"read_parquet('{catalog}/dataset/*/*/*/*.parquet', hive_partitioning = false)"
    with duckdb.connect(config={"threads": CORES, "preserve_insertion_order": False}) as database:
        database.sql(
            f"COPY (SELECT {columns} FROM {leaves} WHERE {CUTS}) TO '{out}' (FORMAT parquet)"
        )


def compare(catalog: Path, keep_cols: str | None) -> None:
    get_session()
    best = partial(best_writing, catalog.parent, repeats=3 if keep_cols else 1)
    seconds = [best(partial(work, catalog, keep_cols)) for work in (place, ingest)]
    driver = psutil.Process()
    children = [each for each in driver.children(True) if each.status() != psutil.STATUS_ZOMBIE]
    java = max(peak_megabytes(each) for each in children if each.name() == "java")
    worker = max(peak_megabytes(each) for each in children if each.name() != "java")
    print(f"driver {peak_megabytes(driver):.0f} MB, JVM {java:.0f} MB, a worker {worker:.0f} MB")
    print(json.dumps([*seconds, best(partial(with_duckdb, catalog, keep_cols))]))


if __name__ == "__main__":
    compare(Path(sys.argv[1]), KEPT[sys.argv[2]])
