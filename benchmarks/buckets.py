"""Tables and tiles in a bucket, to scores; and what a rerun with nothing new reads.

The bucket is `object_store`'s, and the baselines are in `bucket_baselines`. Every side has its
workers started. Run it before any other benchmark, since Spark's workers inherit its address.
"""

import ctypes
import mmap
import multiprocessing
import os
import shutil
import sys
import uuid
from functools import partial

import numpy as np
import pandas as pd

import lensspark as ls
from benchmarks import bucket_baselines as baselines
from benchmarks.inputs import CORES, append_cutouts, hog_model, scratch, write_noise_tile
from benchmarks.object_store import BUCKET, object_store, upload
from benchmarks.timing import Ratio, best_of
from lensspark import stores
from lensspark.files import find_files
from lensspark.spark.session import get_session, has_session

COUNT, SIZE, SIDE = 50_000, 100, 19_200
DENSE, SPARSE = 20_000, 100
_SPAWN = multiprocessing.get_context("spawn")
# The fastest of fsspec's caches and block sizes. One block of the last holds a stamp's rows.
_DENSE_CACHE = {"default_cache_type": "blockcache", "default_block_size": 16 * 2**20}
_STRIP_CACHE = {"default_cache_type": "readahead", "default_block_size": 2**16}
_SPARSE_CACHE = {"default_cache_type": "readahead", "default_block_size": 4 * SIDE * SIZE}


def measure() -> list[Ratio]:
    if not shutil.which("weed"):
        print("Not measured: `weed` is not on PATH. conda-forge has it, as seaweedfs.\n")
        return []
    if has_session():
        sys.exit("name `buckets` first: Spark's workers must start after its store")
    model = hog_model(SIZE)
    with scratch() as folder, object_store(folder / "store") as meter:
        get_session()
        on_disk = append_cutouts(folder / "cutouts", COUNT, SIZE)
        table = upload(on_disk)
        _print_reruns(on_disk, table, model, meter)
        return [*_measure_table(table, model), *_measure_tiles(folder, model)]


def _new_scores() -> str:
    return f"{BUCKET}/scores-{uuid.uuid4().hex}"


def _measure_table(table, model):
    ours = best_of(lambda: ls.score(table, model=model, out=_new_scores()), 4)
    s3a = min(_time_s3a(table, model, each) for each in baselines.S3A_STREAM_TYPES)
    work = f"{COUNT:,} cutouts in a bucket to scores"
    return [
        Ratio(work, "Spark's s3a reader, with score_udf", ours, s3a, 3),
        Ratio(work, "Only downloading the files, by bare HTTP", ours, _time_download(table), 0.7),
        Ratio(work, "The same, by pyarrow", ours, _time_pyarrow_download(table), 0.7),
    ]


def _time_s3a(table, model, stream_type):
    with _SPAWN.Pool(1) as pool:
        pool.apply(baselines.start_s3a_session, (SIZE, stream_type))
        return best_of(lambda: pool.apply(baselines.with_s3a, (table, model, _new_scores())), 2)


def _time_download(table):
    ranges, step = [], baselines.DOWNLOAD_BYTES
    for file in find_files([table], (".parquet",)):
        filesystem, path = stores.filesystem(file.path)
        url = filesystem.sign(path, expiration=3600)
        ranges += [(url, at, min(step, file.size - at)) for at in range(0, file.size, step)]
    shares = [ranges[share::CORES] for share in range(CORES)]
    with _SPAWN.Pool(CORES) as pool:
        assert sum(pool.map(baselines.download, shares)) == sum(length for *_, length in ranges)
        return best_of(lambda: pool.map(baselines.download, shares), 4)


def _time_pyarrow_download(table):
    files = find_files([table], (".parquet",))
    shares = [files[share::CORES] for share in range(CORES)]
    with _SPAWN.Pool(CORES) as pool:
        return best_of(lambda: pool.map(baselines.download_with_pyarrow, shares), 4)


def _measure_tiles(folder, model):
    wcs = write_noise_tile(folder / "tile.fits", SIDE)
    tile = upload(folder / "tile.fits")
    catalogs = {count: _upload_catalog(folder, wcs, count) for count in (DENSE, SPARSE)}

    def score(count):
        ls.score(tile, catalog=catalogs[count], size=SIZE, model=model, out=_new_scores())

    ours = {count: best_of(partial(score, count), 5) for count in catalogs}
    cases = [
        (DENSE, "astropy's Cutout2D of a section", baselines.cut_sections, _DENSE_CACHE),
        (DENSE, "The same, of strips of whole rows", baselines.cut_strips, _STRIP_CACHE),
        (SPARSE, "astropy's Cutout2D of a section", baselines.cut_sections, _SPARSE_CACHE),
    ]
    ratios = []
    with _SPAWN.Pool(CORES) as pool:
        for count, beside, cut, caching in cases:
            share = partial(
                baselines.with_astropy, tile, size=SIZE, model=model, cut=cut, caching=caching
            )
            theirs = best_of(partial(_with_pool, pool, share, catalogs[count]), 3)
            work = f"A {SIDE:,} px tile in a bucket and {count:,} objects to scores"
            ratios.append(Ratio(work, beside, ours[count], theirs, 3))
    return ratios


def _upload_catalog(folder, wcs, count):
    places = np.random.default_rng(0).uniform(SIZE, SIDE - SIZE, (2, count))
    ra, dec = wcs.pixel_to_world_values(*places)
    path = folder / f"catalog-{count}.parquet"
    pd.DataFrame({"id": np.arange(count), "ra": ra, "dec": dec}).to_parquet(path)
    return upload(path)


def _with_pool(pool, score_share, catalog):
    objects = pd.read_parquet(catalog, filesystem=stores.filesystem(BUCKET)[0]).sort_values("dec")
    shares = [objects.iloc[rows] for rows in np.array_split(np.arange(len(objects)), CORES)]
    filesystem, path = stores.filesystem(_new_scores())
    filesystem.pipe(f"{path}/scores.parquet", pd.concat(pool.map(score_share, shares)).to_parquet())


def _print_reruns(on_disk, table, model, meter):
    """In the bucket every byte served counts, those of the score table too."""
    files = [path for path in on_disk.rglob("*") if path.is_file()]
    total = sum(path.stat().st_size for path in files)

    def from_disk(score):
        _evict(files)
        score()
        return _count_cached_bytes(files)

    def from_bucket(score):
        with meter.counting() as traffic:
            score()
        return traffic.nbytes

    spark, schema = get_session(), f"benchmark_{uuid.uuid4().hex}"
    spark.sql(f"CREATE SCHEMA {schema} LOCATION '{on_disk.parent / schema}'")
    spark.sql(f"CREATE TABLE {schema}.cutouts USING delta LOCATION '{on_disk}'")
    print("| A rerun with nothing new | Read | The table | Share | Target | Met |")
    print("|---|---|---|---|---|---|")
    for place, source, out, count in [
        ("On a disk", on_disk, on_disk.with_name("scores"), from_disk),
        ("In a bucket", table, _new_scores(), from_bucket),
        ("A named table", f"{schema}.cutouts", f"{schema}.scores", from_disk),
    ]:
        score = partial(best_of, partial(ls.score, source, model=model, out=out), 1)
        score()
        read = count(score)
        print(
            f"| {place} | {read / 1e3:,.0f} kB | {total / 1e6:,.0f} MB | {read / total:.4%} "
            f"| 0.1% | {'yes' if read < total / 1000 else 'no'} |"
        )
    print()


def _evict(files):
    """Empty the page cache of `files`, so that whatever any process reads or maps shows there."""
    os.sync()
    for path in files:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if _count_cached_bytes(files):
        sys.exit("the table stays in memory; set TMPDIR to a folder on a disk")


def _count_cached_bytes(files):
    """Whole pages, and with the kernel's read-ahead, so no less than what was read."""
    pages = 0
    for path in (path for path in files if path.stat().st_size):
        mapped = np.memmap(path, mode="r")
        is_cached = np.zeros(-(-len(mapped) // mmap.PAGESIZE), np.uint8)
        start, flags = (array.ctypes.data_as(ctypes.c_void_p) for array in (mapped, is_cached))
        if ctypes.CDLL(None).mincore(start, ctypes.c_size_t(len(mapped)), flags):
            raise OSError(f"mincore failed on {path}")
        pages += int(np.count_nonzero(is_cached & 1))
    return pages * mmap.PAGESIZE
