"""Only a file that is bad or gone is blamed. Any other failure passes, for Spark to try again."""

import errno
import gzip
import os
from functools import partial
from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.lib import format as npy
from PIL import Image
from pyarrow import fs

from lensspark.catalog import catalog
from lensspark.errors import InputError, Status, Unusable
from lensspark.files import File, find_files, is_transient, streams
from lensspark.imaging.cutting import cut
from lensspark.imaging.encoded import decode
from lensspark.imaging.layers import read_layers
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.size import Size
from lensspark.imaging.stamps import read_stamp
from lensspark.imaging.tiles import Tile
from tests.faulty_store import DROPPED, REFUSALS, store  # noqa: F401
from tests.imaging.sky import listed, noise, sky_header, write_extensions, write_image

SHAPE = (600, 400)
CONTAINER = "bucket@account.dfs.core.windows.net"


def read_tile(file):
    tile = Tile.stack(read_layers(file, ImageRequest()), [None], ImageRequest())
    return list(cut(tile, [9, 9], [9, 590], Size.parse(5), 1000))


def read_one_stamp(file):
    return read_stamp([file], ImageRequest(), None)


def read_catalog(file):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(catalog, "find_files", lambda *_: [file])
        opened = catalog.Catalog.open([file.path])
    return [batch for part in opened.parts for batch in opened.read(part)]


def read_parquet(file):
    with file.open_ranges() as stream:
        return pq.ParquetFile(stream, pre_buffer=True).read()


def write(path):
    objects = Table({"id": np.random.default_rng(0).integers(2**60, size=40_000)})
    if path.name.startswith("catalog"):
        objects.write(path)
    elif path.suffix == ".parquet":
        pq.write_table(pa.table({"id": objects["id"].data}), path)
    elif path.suffix == ".npy":
        np.save(path, noise(SHAPE))
    elif path.suffix == ".png":
        Image.fromarray(noise(SHAPE, "uint8")).save(path)
    else:
        kind = fits.CompImageHDU if path.suffix == ".fz" else fits.ImageHDU
        write_extensions(path, kind(noise(SHAPE), sky_header()))
    return path


READERS = [
    *((f"tile.fits{suffix}", read_tile) for suffix in ("", ".gz", ".fz")),
    *((f"stamp.{suffix}", read_one_stamp) for suffix in ("fits", "fits.gz", "npy", "png")),
    *((f"catalog.{suffix}", read_catalog) for suffix in ("csv", "fits", "fits.gz")),
    ("objects.parquet", read_catalog),
]


@pytest.fixture
def no_retries(monkeypatch):
    """The client's own would each wait for up to seconds."""
    once = fs.AwsStandardS3RetryStrategy(max_attempts=1)
    monkeypatch.setattr(fs, "S3FileSystem", partial(fs.S3FileSystem, retry_strategy=once))


@pytest.mark.usefixtures("no_retries")
@pytest.mark.parametrize("fault", [*REFUSALS, DROPPED])
@pytest.mark.parametrize(("name", "read"), [*READERS, ("table.parquet", read_parquet)])
def test_a_failing_store_is_not_blamed_on_the_file(store, name, read, fault):  # noqa: F811
    file = store.file(write(store.folder / name).name)
    store.fault, store.sound_bytes = fault, file.size // 2
    with pytest.raises(ConnectionError, match=f"{name} could not be fetched") as caught:
        read(file)
    assert is_transient(caught.value)
    store.fault = None
    assert read(file)


@pytest.mark.usefixtures("no_retries")
@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 9000)])
@pytest.mark.parametrize(("name", "read"), READERS)
def test_a_file_that_left_the_bucket_or_shrank_is_blamed(store, name, read, damage):  # noqa: F811
    file = store.file(write(store.folder / name).name)
    damage(store.folder / name)
    with pytest.raises(InputError, match=rf"{name} cannot be read.*(no longer there|truncated)"):
        read(file)


def test_a_table_file_that_left_the_bucket_is_not_transient(store):  # noqa: F811
    with pytest.raises(FileNotFoundError) as caught:
        read_parquet(File("s3://bucket/absent.parquet", 9000, "1"))
    assert not is_transient(caught.value)


@pytest.mark.parametrize(
    ("given", "usual"),
    [
        ("s3a://bucket", "s3://bucket"),
        ("gcs://bucket", "gs://bucket"),
        (f"abfs://{CONTAINER}", f"abfss://{CONTAINER}"),
    ],
)
@pytest.mark.parametrize(("name", "read"), [("a.fits", read_tile), ("catalog.csv", read_catalog)])
def test_every_store_is_read_and_tells_a_refusal_from_a_loss(store, given, usual, name, read):  # noqa: F811
    write(store.folder / name)
    [file] = find_files([f"{given}/{name}"], ())
    assert file.path == f"{usual}/{name}"
    assert read(file)
    store.fault = "ExpiredToken"
    with pytest.raises(ConnectionError):
        read(file)
    (store.folder / name).unlink()
    with pytest.raises(InputError, match="no longer there"):
        read(file)


@pytest.mark.parametrize("error", [OSError(errno.EIO, "Input/output error"), MemoryError()])
@pytest.mark.parametrize(("name", "read"), READERS[1:])  # A plain tile's pixels are mapped.
def test_a_failing_machine_is_not_blamed_on_the_file(tmp_path, monkeypatch, name, read, error):
    [file] = find_files([str(write(tmp_path / name))], ())
    fetch = streams.DiskStream._fetch_range

    def fail_midway(stream, start, end):
        if end > file.size // 2:
            raise error
        return fetch(stream, start, end)

    monkeypatch.setattr(streams.DiskStream, "_fetch_range", fail_midway)
    with pytest.raises(type(error)) as caught:
        read(file)
    assert caught.value is error


@pytest.mark.parametrize(("name", "read"), READERS)
def test_bad_bytes_are_blamed_on_the_file(tmp_path, name, read):
    (tmp_path / name).write_bytes(b"\x80" * 9000)
    with pytest.raises(InputError, match=name):
        read(*find_files([str(tmp_path / name)], ()))


def overstate(path, keyword):
    stored = bytearray(path.read_bytes())
    at = stored.index(f"{keyword:8}=".encode())
    stored[at : at + 80] = fits.Card(keyword, 2_000_000_000).image.encode()
    path.write_bytes(stored)
    return stored


@pytest.mark.parametrize("read", [read_tile, read_one_stamp])
@pytest.mark.parametrize("suffix", [".fits", ".fits.gz", ".fits.fz"])
def test_a_header_that_claims_a_huge_image_is_unreadable(tmp_path, suffix, read):
    is_compressed = suffix.endswith(".fz")
    source = write(tmp_path / ("a.fits.fz" if is_compressed else "a.fits"))
    stored = overstate(source, "ZNAXIS1" if is_compressed else "NAXIS1")
    path = tmp_path / f"b{suffix}"
    path.write_bytes(gzip.compress(stored) if suffix.endswith(".gz") else stored)
    with pytest.raises(Unusable, match=r"truncated|more than its data") as caught:
        read(listed(path))
    assert caught.value.status == Status.UNREADABLE


def test_a_zipped_catalogue_that_claims_a_huge_heap_is_cut_short(tmp_path):
    stored = overstate(write(tmp_path / "catalog.fits"), "PCOUNT")
    (tmp_path / "a.fits.gz").write_bytes(gzip.compress(stored))
    with pytest.raises(InputError, match="cut short"):
        read_catalog(listed(tmp_path / "a.fits.gz"))


def test_a_stored_array_that_claims_a_huge_shape_is_unreadable():
    stream = BytesIO()
    npy.write_array_header_1_0(
        stream, {"descr": "<f4", "fortran_order": False, "shape": (10**8, 10**8)}
    )
    with pytest.raises(Unusable, match="too short"):
        decode(stream.getvalue())


@pytest.mark.parametrize("read", [read_tile, read_one_stamp, read_catalog])
@pytest.mark.parametrize("is_extension", [False, True])
def test_a_zipped_header_that_never_ends_is_refused_at_its_limit(tmp_path, read, is_extension):
    primary = fits.PrimaryHDU().header.tostring(endcard=is_extension)
    extension = fits.ImageHDU().header.tostring(endcard=False) if is_extension else ""
    blanks = gzip.compress(b" " * 2**24)
    # Reading on to the bytes that are not gzip would give another message.
    stored = gzip.compress((primary + extension).encode()) + blanks + b"not gzip"
    (tmp_path / "a.fits.gz").write_bytes(stored)
    with pytest.raises(InputError, match=r"a\.fits\.gz.*no END within 100,000 cards") as caught:
        read(listed(tmp_path / "a.fits.gz"))
    assert "\n" not in str(caught.value)


def test_a_zipped_file_under_a_plain_name_is_not_unzipped(tmp_path):
    write_image(tmp_path / "a.fits.gz", noise())
    with pytest.raises(Unusable, match="SIMPLE"):
        read_one_stamp(listed((tmp_path / "a.fits.gz").rename(tmp_path / "a.fits")))
