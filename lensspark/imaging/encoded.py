"""Images stored as bytes in a table's cells, as petastorm and Hugging Face write them.

Each value describes itself, so petastorm's pickled schema is never opened.
"""

import math
from io import BytesIO
from typing import IO
from zipfile import ZipFile

from numpy.lib import format as npy

from lensspark.errors import Status, Unusable
from lensspark.files import File
from lensspark.imaging.cutouts import Pixels
from lensspark.imaging.pictures import Picture, read_npy_header
from lensspark.imaging.reading import reading
from lensspark.imaging.stamps import MAX_STAMP_BYTES


def decode(value: bytes) -> Pixels:
    """A .npy, or a .npz of one array, in its own shape; a PNG or JPEG as (band, y, x)."""
    with reading(File("the stored image", len(value), "")):
        pixels = _decode(value)
        if pixels.dtype.kind not in "fiu" or not pixels.size:
            raise ValueError(f"it holds {pixels.size} {pixels.dtype} values, and no pixels")
        return pixels.astype(pixels.dtype.name, copy=False)  # in this machine's byte order


def _decode(value: bytes) -> Pixels:
    stream = BytesIO(value)
    if value.startswith(npy.MAGIC_PREFIX):
        return _read_npy(stream, len(value))
    if value.startswith(b"PK"):
        with ZipFile(stream) as archive:
            if len(entries := archive.infolist()) != 1:
                raise ValueError(f"it holds {len(entries)} arrays, not one")
            _check_size(entries[0].file_size)
            return _read_npy(archive.open(entries[0]), entries[0].file_size)
    if not value.startswith((b"\x89PNG", b"\xff\xd8")):
        raise Unusable(
            Status.UNREADABLE,
            "the stored image is not a NumPy array, a PNG or a JPEG; store it as one of those",
        )
    picture = Picture(stream)
    _check_size(math.prod(picture.shape) * picture.itemsize)
    return picture.pixels


def _read_npy(stream: IO[bytes], nbytes: int) -> Pixels:
    shape, _, dtype = read_npy_header(stream)
    if math.prod(shape) * dtype.itemsize > nbytes:  # NumPy would first find the memory for it.
        raise EOFError(f"it is too short for its shape, {shape}")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _check_size(nbytes: int) -> None:
    if nbytes > MAX_STAMP_BYTES:
        raise Unusable(
            Status.WRONG_SHAPE,
            f"the image holds {nbytes >> 20:,} MB, and a stamp at most {MAX_STAMP_BYTES >> 20}",
        )
