"""Small stamps, tables, tiles and models, made without Spark."""

import subprocess
import sys
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from astropy.io import fits
from astropy.wcs import WCS
from deltalake import DeltaTable

from lensspark.imaging.cutouts import Cutouts, Layout
from lensspark.imaging.hog import Hog
from lensspark.imaging.stretch import Stretch
from lensspark.models.base import Card
from lensspark.models.inputs import Preprocessing
from lensspark.models.linear import LinearModel
from lensspark.models.seen import remember
from lensspark.storage.commits import commit, prepare
from lensspark.storage.rows import cutout_rows
from lensspark.storage.schemas import CUTOUTS, cutout_columns
from lensspark.storage.snapshot import Snapshot, read_snapshot
from lensspark.storage.writing import write_files
from lensspark.stores import canonical, delta_options, filesystem

SIZE = 24


def stamps(count, seed=0, size=SIZE):
    """Noisy blobs shaped (n, 1, y, x). The odd ones have a faint ring, and are the lenses."""
    radius = np.hypot(*(np.indices((size, size)) - (size - 1) / 2))
    rings = np.exp(-((radius - size / 3.5) ** 2) / 2) * (np.arange(count) % 2)[:, None, None]
    noise = np.random.default_rng(seed).normal(size=(count, size, size))
    return (20 * np.exp(-radius / 2) + 2 * rings + noise).astype(np.float32)[:, None]


def rows_of(pixels, first=0, **layout):
    """Cutout rows with ids `obj<number>`, 36″ apart."""
    numbers = np.arange(first, first + len(pixels))
    objects = {
        "id": [f"obj{number}" for number in numbers],
        "ra": numbers % 30_000 / 100,
        "dec": numbers // 30_000 / 100,
        "label": numbers % 2,
    }
    cutouts = Cutouts(pixels, Layout(pixels.shape[1:], pixels.dtype.name, **layout))
    return pa.Table.from_batches(cutout_rows(CUTOUTS, pa.record_batch(objects), cutouts))


def append(path, rows, files=1, format="delta"):
    """Add rows to a table as lensspark would, in this many files."""
    location = canonical(path)
    base = read_snapshot(location) or Snapshot(location, format)
    prefix = prepare(base)
    shares = [rows.take(share) for share in np.array_split(np.arange(len(rows)), files)]
    written = [f for share in shares for f in write_files(share.to_batches(), prefix, rows.schema)]
    commit(base, rows.schema, written)
    return path


def read(path):
    """A table as a pandas frame sorted by id, read by delta-rs or pyarrow rather than by us."""
    store, root = filesystem(str(path))
    files, schema = root, None
    if store.exists(f"{root}/_delta_log"):
        log = DeltaTable(canonical(path), storage_options=delta_options(str(path)))
        files = [f"{root}/{unquote(name)}" for name in log.get_add_actions()["path"].to_pylist()]
        schema = pa.schema(log.schema().to_arrow())
    table = pq.read_table(files, schema=schema, filesystem=store)
    return table.sort_by("id").to_pandas(integer_object_nulls=True)


def pixels_of(image):
    return np.frombuffer(image["data"], image["dtype"]).reshape(image["shape"])


def toy_model(seed=0, size=SIZE, trained_on=None, stretch=None, **expected):
    """A HOG model with random weights."""
    expected = {"band_count": 1, "size": size, "stretch": stretch or Stretch(), **expected}
    length = Hog().length((expected["band_count"], size, size))
    tensors = {
        "weights": np.random.default_rng(seed).normal(size=length).astype(np.float32),
        "intercept": np.float32([0.5]),
    }
    seen = cutout_columns("id", "host_id", "ra", "dec", "digest").empty_table()
    if trained_on is not None:
        seen = trained_on.append_column("host_id", pa.nulls(len(trained_on), pa.string()))
    card = Card(kind="linear", input=Preprocessing(**expected), architecture={})
    return LinearModel(card, tensors | remember(seen))


def write_tile(path, ra=10.0, dec=0.0, side=300, seed=0):
    """A tile of noise at 0.2″ a pixel. Returns its pixels and WCS."""
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], [ra, dec]
    wcs.wcs.crpix, wcs.wcs.cdelt = [(side + 1) / 2] * 2, [-0.2 / 3600, 0.2 / 3600]
    pixels = np.random.default_rng(seed).normal(size=(side, side)).astype(np.float32)
    path.parent.mkdir(parents=True, exist_ok=True)
    fits.writeto(path, pixels, wcs.to_header(), overwrite=True)
    return pixels, wcs


def command(*arguments, **options):
    """Run `lensspark` in a process of its own."""
    line = [sys.executable, "-m", "lensspark", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=600, **options)
