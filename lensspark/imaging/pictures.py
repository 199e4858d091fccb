"""Images with no header to speak of: PNG, JPEG and .npy."""

from functools import cached_property
from typing import IO, Any

import numpy as np
import PIL.Image
from numpy.lib import format as npy

from lensspark.errors import Status, Unusable
from lensspark.files import File
from lensspark.imaging.cutouts import Pixels

MAX_BANDS = 12


def read_npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The array's shape, whether it is in Fortran's order, and its type."""
    is_first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    return read_header(stream)


class _Headerless:
    extension = ""
    bands = None
    pixel_scale = None
    zero_point = None


class Picture(_Headerless):
    """A PNG or JPEG: one band if grey, else red, green and blue. Alpha is dropped."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._picture: PIL.Image.Image = PIL.Image.open(stream, formats=("PNG", "JPEG"))
        mode = self._picture.mode
        is_deep = mode.startswith("I")
        self._mode = mode if is_deep else "L" if mode in ("1", "L", "LA") else "RGB"
        self.itemsize = 2 if is_deep else 1
        self.shape = (3 if self._mode == "RGB" else 1, self._picture.height, self._picture.width)

    @cached_property
    def pixels(self) -> Pixels:
        """Shaped (band, y, x), with the top row first."""
        picture = self._picture
        picture = picture if picture.mode == self._mode else picture.convert(self._mode)
        return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)


class NumpyArray(_Headerless):
    """A .npy file shaped (y, x), (band, y, x) or (y, x, band)."""

    def __init__(self, file: File, stream: IO[bytes]) -> None:
        self._stream = stream
        shape, _, dtype = read_npy_header(stream)
        if dtype.kind not in "fiu":
            raise ValueError(f"it holds {dtype} values, not real numbers")
        self.itemsize = dtype.itemsize
        stack = (1, *shape) if len(shape) == 2 else shape
        if len(stack) != 3 or not all(stack) or min(stack[0], stack[2]) > MAX_BANDS:
            raise Unusable(
                Status.WRONG_SHAPE,
                f"{file.path} is shaped {shape}; save one cutout as (y, x) or as (band, y, x) "
                f"with at most {MAX_BANDS} bands, and give a stack a run of its own",
            )
        first, middle, last = stack
        self._bands_last = len(shape) == 3 and last < min(first, middle)
        self.shape = (last, first, middle) if self._bands_last else (first, middle, last)

    @cached_property
    def pixels(self) -> Pixels:
        """Shaped (band, y, x)."""
        self._stream.seek(0)
        array = npy.read_array(self._stream, allow_pickle=False)
        return array.transpose(2, 0, 1) if self._bands_last else array.reshape(self.shape)
