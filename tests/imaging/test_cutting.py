import os
import threading
from pathlib import Path

import fsspec
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.io.fits.hdu.compressed import _tiled_compression
from astropy.nddata import Cutout2D
from astropy.table import Table
from astropy.wcs import WCS

from lensspark.errors import Status, Unusable
from lensspark.files import find_files
from lensspark.files.streams import RANGES_IN_FLIGHT, S3Stream
from lensspark.imaging import cutting
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.size import Size
from lensspark.imaging.stamps import SUFFIXES, read_stamp
from lensspark.imaging.tile_index import TileIndex
from tests.faulty_store import store  # noqa: F401
from tests.imaging.sky import listed, noise, sky_header, tiles_in, write_extensions, write_image
from tests.s3 import s3_bucket, s3_environment  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error::astropy.utils.exceptions.AstropyWarning")
SHAPE = (200, 50)
CORNERS_AND_HALVES = [(0, 0), (49.5, 199.5), (-0.49, 199), (20.5, 30.5), (21, 31)]
X, Y = np.r_[CORNERS_AND_HALVES, np.random.default_rng(0).uniform(0, (49, 120), (40, 2))].T


@pytest.fixture(autouse=True)
def narrow_strips(monkeypatch):
    monkeypatch.setattr(cutting, "STRIP_BYTES", 6000)


def scaled(kind, dtype, **cards):
    hdu = kind(noise(SHAPE, dtype), sky_header())
    hdu.header.update(cards)
    return hdu


def compressed(shape=SHAPE, dtype="float32", **options):
    return fits.CompImageHDU(noise(shape, dtype), sky_header(), **options)


STORAGE = {
    **{
        f"{dtype}.fits": lambda dtype=dtype: scaled(fits.ImageHDU, dtype)
        for dtype in ("float32", "float64", "uint8", "int8", "int16", "uint16", "int32", "uint64")
    },
    "scaled.fits": lambda: scaled(fits.ImageHDU, "int16", BSCALE=0.0457777, BZERO=1500.0, BLANK=7),
    "scaled.fits.gz": lambda: scaled(fits.ImageHDU, "int32", BSCALE=0.1),
    "cube.fits": lambda: fits.ImageHDU(noise((3, *SHAPE)), sky_header()),
    "cube.fits.gz": lambda: fits.ImageHDU(noise((3, *SHAPE)), sky_header()),
    "rows.fits.fz": compressed,
    "squares.fits.fz": lambda: compressed(dtype="uint16", tile_shape=(32, 32)),
    "cube.fits.fz": lambda: compressed((2, *SHAPE)),
}


def cut_all(tile, x, y, side, batch_bytes=5000):
    batches = list(cutting.cut(tile, x, y, Size.parse(side), batch_bytes))
    for rows, cutouts in batches:
        assert cutouts.pixels.shape == (len(rows), *cutouts.layout.shape)
        assert cutouts.pixels.nbytes <= max(batch_bytes, cutouts.layout.nbytes)
    rows = np.concatenate([rows for rows, _ in batches])
    assert sorted(rows) == list(range(len(x)))
    return np.concatenate([cutouts.pixels for _, cutouts in batches])[np.argsort(rows)]


def reference(pixels, x, y, side):
    planes = pixels.astype(np.result_type(pixels, np.float32)).reshape(-1, *pixels.shape[-2:])
    return np.array(
        [
            [Cutout2D(plane, position, side, mode="partial").data for plane in planes]
            for position in zip(x, y, strict=True)
        ]
    )


@pytest.mark.parametrize("name", STORAGE)
def test_stamps_equal_cutout2d(tmp_path, name):
    file = write_extensions(tmp_path / name, STORAGE[name]())
    [tile] = tiles_in([file])
    for side in 1, 10, 11, 64:
        expected = reference(fits.getdata(file.path), X, Y, side)
        np.testing.assert_array_equal(cut_all(tile, X, Y, side), expected, strict=True)


def test_bands_keep_their_order(tmp_path):
    for value, band in enumerate("gri", 1):
        write_image(tmp_path / f"a_{band}.fits", np.full(SHAPE, value, "f4"), sky_header())
    files = find_files([str(tmp_path)], SUFFIXES)
    [tile] = tiles_in(files, ("i", "g", "r"))
    assert (cut_all(tile, X, Y, 5)[:, :, 2, 2] == [3, 1, 2]).all()


def test_each_compression_tile_is_decompressed_once(tmp_path, monkeypatch):
    file = write_extensions(tmp_path / "a.fits.fz", compressed(tile_shape=(25, 25)))
    [tile] = tiles_in([file])
    decompressed = spy(monkeypatch, _tiled_compression, "_decompress_tile")
    cut_all(tile, np.full(200, 20), np.arange(200), 11)
    assert len(decompressed) == 16


@pytest.mark.parametrize("name", ["float32.fits", "scaled.fits", "cube.fits.gz", "rows.fits.fz"])
def test_a_file_that_fails_midway_is_unreadable(tmp_path, name):
    file = write_extensions(tmp_path / name, STORAGE[name]())
    [tile] = tiles_in([file])
    os.truncate(file.path, int(0.7 * file.size))
    with pytest.raises(Unusable, match=name) as caught:
        cut_all(tile, X, Y, 11)
    assert caught.value.status == Status.UNREADABLE


@pytest.mark.parametrize("name", ["float32.fits", "scaled.fits.gz", "cube.fits.fz"])
def test_an_object_store_gives_the_same_pixels(tmp_path, s3_bucket, name):  # noqa: F811
    local = write_extensions(tmp_path / name, STORAGE[name]())
    remote, pixels = upload(local, s3_bucket), fits.getdata(local.path)
    [tile] = tiles_in([remote])
    np.testing.assert_array_equal(cut_all(tile, X, Y, 11), reference(pixels, X, Y, 11))
    assert np.array_equal(read_stamp([remote], ImageRequest(), None).pixels.squeeze(), pixels)


def test_an_object_store_is_asked_only_for_the_rows_needed(store):  # noqa: F811
    write_image(store.folder / "a.fits", noise((1000, 1000)), sky_header())
    [tile] = tiles_in([store.file("a.fits")])
    assert sum(map(len, store.ranges)) < 200_000
    store.ranges.clear()
    cut_all(tile, [5, 500, 900], [100, 105, 900], 10, batch_bytes=400)
    assert sum(map(len, store.ranges)) == 25 * 4000


def test_strips_are_fetched_side_by_side_and_only_a_few_ahead(store, monkeypatch):  # noqa: F811
    write_image(store.folder / "a.fits", noise((1000, 1000)), sky_header())
    [tile] = tiles_in([store.file("a.fits")])
    store.ranges.clear()
    get, turns = S3Stream._get, iter(range(1000))
    all_under_way = threading.Barrier(RANGES_IN_FLIGHT, timeout=60)

    def get_together(*arguments):
        if next(turns) < RANGES_IN_FLIGHT:
            all_under_way.wait()
        return get(*arguments)

    monkeypatch.setattr(S3Stream, "_get", get_together)
    batches = cutting.cut(tile, np.full(1000, 9), np.arange(1000), Size.parse(1), 4)
    next(batches)
    batches.close()
    assert len(store.ranges) == 1 + RANGES_IN_FLIGHT


def test_kids_fields_equal_cutout2d(real_data):
    files = find_files([str(real_data / "kids/tiles")], SUFFIXES)
    tiles = tiles_in(files)
    catalog = Table.read(real_data / "kids/catalog.csv")
    found = TileIndex(tiles).assign(catalog["ra"], catalog["dec"], Size.parse(41))
    assert [Path(tiles[number].name).stem for number in found.tile] == list(catalog["field"])
    sky = SkyCoord(catalog["ra"], catalog["dec"], unit="deg")
    for number, tile in enumerate(tiles):
        rows = found.tile == number
        pixels, header = fits.getdata(tile.name, header=True)
        expected = reference(pixels, *WCS(header, fix=False).world_to_pixel(sky[rows]), 41)
        np.testing.assert_array_equal(cut_all(tile, found.x[rows], found.y[rows], 41), expected)


def upload(file, bucket):
    fsspec.filesystem("s3").put_file(file.path, f"{bucket}/{file.name}")
    return listed(f"{bucket}/{file.name}")


def spy(monkeypatch, owner, name):
    """The positional arguments of each later call."""
    calls, original = [], getattr(owner, name)

    def record(*arguments, **options):
        calls.append(arguments)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, record)
    return calls
