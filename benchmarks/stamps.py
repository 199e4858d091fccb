"""Many small stamps, and one large stack, to a table.

The baselines are plain loops that read the pixels and write them to Parquet, on all cores with
their workers started.
"""

import multiprocessing
import shutil
from functools import partial

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from astropy.io import fits
from astropy.wcs import WCS
from PIL import Image

import lensspark as ls
from benchmarks.inputs import CORES, best_writing, print_worker_memory, scratch
from benchmarks.timing import Ratio
from lensspark.spark.session import get_session

PICTURES, FITS_FILES, STACKED, SIZE, SLICE = 20_000, 4_000, 20_000, 64, 300


def measure() -> list[Ratio]:
    get_session()
    with scratch() as folder, multiprocessing.get_context("spawn").Pool(CORES) as pool:
        write_inputs(folder)

        def ours(source):
            return best_writing(folder, lambda out: ls.ingest(folder / source, out=out), 3)

        def theirs(read, items):
            return best_writing(folder, partial(_with_pool, pool, read, items), 2)

        png = theirs(_read_pictures, sorted(folder.glob("png/*")))
        placed = theirs(_read_fits, sorted(folder.glob("fits/*")))
        stacked = theirs(partial(_read_stack, folder / "stack.h5"), range(STACKED))
        ratios = [
            Ratio(f"{PICTURES:,} PNGs", "A Pillow loop", ours("png"), png, 0.7),
            Ratio("The same, zipped", "That loop, unzipped", ours("png.zip"), png, 0.7),
            Ratio(f"{FITS_FILES:,} FITS stamps", "astropy, with WCS", ours("fits"), placed, 0.7),
            Ratio(f"An HDF5 stack of {STACKED:,}", "An h5py loop", ours("stack.h5"), stacked, 0.7),
        ]
        print_worker_memory()
    return ratios


def write_inputs(folder):
    rng, wcs = np.random.default_rng(0), WCS(naxis=2)
    for name in ("png", "fits"):
        (folder / name).mkdir()
    for number in range(PICTURES):
        picture = rng.integers(40, size=(SIZE, SIZE, 3), dtype=np.uint8)
        Image.fromarray(picture).save(folder / f"png/{number}.png", compress_level=1)
    shutil.make_archive(folder / "png", "zip", folder / "png")
    wcs.wcs.ctype, wcs.wcs.cdelt = ["RA---TAN", "DEC--TAN"], [-5e-5, 5e-5]
    header = wcs.to_header()
    for number in range(FITS_FILES):
        header["CRVAL1"] = number / 100
        pixels = rng.standard_normal((SIZE, SIZE), np.float32)
        fits.writeto(folder / f"fits/{number}.fits", pixels, header)
    with h5py.File(folder / "stack.h5", "w") as file:
        images = file.create_dataset("images", (STACKED, 3, SIZE, SIZE), np.float32)
        for start in range(0, STACKED, 1000):
            images[start : start + 1000] = rng.standard_normal((1000, 3, SIZE, SIZE), np.float32)


def _with_pool(pool, read, items, out):
    out.mkdir()
    step = -(-len(items) // CORES)
    pool.starmap(
        _write, [(read, items[n * step :][:step], out / f"{n}.parquet") for n in range(CORES)]
    )


def _write(read, items, path):
    schema = pa.schema([("image", pa.binary())])
    with pq.ParquetWriter(path, schema, compression="none", use_dictionary=False) as writer:
        for start in range(0, len(items), SLICE):
            images = [pixels.tobytes() for pixels in read(items[start : start + SLICE])]
            writer.write(pa.table([images], schema))


def _read_pictures(paths):
    return [np.asarray(Image.open(path)) for path in paths]


def _read_fits(paths):
    for path in paths:
        pixels, header = fits.getdata(path, header=True, memmap=False)
        WCS(header).all_pix2world(SIZE / 2, SIZE / 2, 0)
        yield pixels


def _read_stack(path, rows):
    with h5py.File(path) as file:
        return file["images"][rows.start : rows.stop]
