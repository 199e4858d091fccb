"""Scratch folders, tables of mocks and models for the benchmarks."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from astropy.io import fits
from astropy.wcs import WCS

from benchmarks.timing import best_of
from lensspark.imaging.cutouts import Cutouts, Layout, crop_centre
from lensspark.imaging.hog import Hog
from lensspark.imaging.stretch import Stretch
from lensspark.models.base import Card
from lensspark.models.inputs import Preprocessing
from lensspark.models.linear import LinearModel
from lensspark.models.seen import remember
from lensspark.sim.mocks import draw_mocks
from lensspark.sim.survey import MockSurvey
from lensspark.storage.commits import commit, prepare
from lensspark.storage.rows import cutout_rows
from lensspark.storage.schemas import CUTOUTS, cutout_columns
from lensspark.storage.snapshot import Snapshot, read_snapshot
from lensspark.storage.writing import write_files

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
DISTINCT_MOCKS = 400


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="lensspark-benchmark-") as folder:
        yield Path(folder)


def best_writing(folder: Path, work, repeats: int = 3) -> float:
    """As `best_of`, for `work(out)`, which gets a new path each time and no backlog of writes."""
    seconds = []
    for _ in range(repeats):
        out = folder / uuid.uuid4().hex
        os.sync()
        seconds.append(best_of(lambda out=out: work(out), 1))
        shutil.rmtree(out, ignore_errors=True)
    return min(seconds)


@cache
def _mocks() -> np.ndarray:
    return draw_mocks(MockSurvey.load("euclid-vis"), 0, range(DISTINCT_MOCKS))[0].pixels


def append_cutouts(path: Path, count: int, size: int, first: int = 0) -> Path:
    """Add `count` rows to a Delta table: the centres of mocks, repeated under distinct ids."""
    pixels = np.ascontiguousarray(crop_centre(_mocks(), size))
    cutouts = Cutouts(pixels, Layout((1, size, size), "float32", ("VIS",), 0.1, (24.6,)))

    def batches():
        for start in range(first, first + count, DISTINCT_MOCKS):
            numbers = np.arange(start, start + DISTINCT_MOCKS)
            objects = {"id": pa.array(numbers).cast(pa.string()), **positions(numbers)}
            yield from cutout_rows(CUTOUTS, pa.record_batch(objects), cutouts)

    append_rows(path, batches(), CUTOUTS)
    os.sync()
    return path


def append_rows(path: Path, batches, schema: pa.Schema) -> None:
    base = read_snapshot(str(path)) or Snapshot(str(path), "delta")
    commit(base, schema, write_files(batches, prepare(base), schema))


def write_noise_tile(path: Path, side: int, arcsec: float = 0.1) -> WCS:
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], [57.4, -51]
    wcs.wcs.crpix, wcs.wcs.cd = [side / 2] * 2, np.diag([-arcsec, arcsec]) / 3600
    header = wcs.to_header()
    header.update(FILTER="VIS", MAGZERO=24.6)
    fits.writeto(path, np.random.default_rng(0).standard_normal((side, side), np.float32), header)
    return wcs


def positions(numbers: np.ndarray) -> dict[str, np.ndarray]:
    return {"ra": numbers % 3000 / 100, "dec": numbers // 3000 / 100}


def hog_model(size: int) -> LinearModel:
    """Random weights, which score as fast as any, and 2,000 training objects to recognise."""
    side = Hog().crop(size)
    weights = np.random.default_rng(0).normal(size=Hog().length((1, side, side))) / 10
    numbers = np.arange(0, 100_000, 50)
    seen = {
        "id": numbers.astype(str),
        "host_id": [None] * 2000,
        "digest": numbers,
        **positions(numbers),
    }
    seen = pa.table(seen, cutout_columns(*seen))
    expected = Preprocessing(band_count=1, size=side, stretch=Stretch())
    tensors = {"weights": np.float32(weights), "intercept": np.float32([0])} | remember(seen)
    return LinearModel(Card(kind="linear", input=expected, architecture={}), tensors)


def peak_megabytes(process: psutil.Process) -> float:
    """The most memory that a process has held, mapped files included. Linux only."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def print_worker_memory() -> None:
    workers = [p for p in psutil.Process().children(True) if "pyspark.daemon" in p.cmdline()]
    print(f"Largest Python worker: {max(map(peak_megabytes, workers)):.0f} MB\n")
