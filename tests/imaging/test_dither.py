import io

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter

from lensspark.imaging.missing import find_missing
from lensspark.imaging.missing.dither import read_rows
from lensspark.imaging.rows import RowReader
from tests.imaging.galaxies import sky
from tests.imaging.sky import sky_header, tiles_in, write_extensions

SHAPE = (200, 300)
Y, X = np.indices(SHAPE)
FILL = (X < 38) | (X > 170 + Y / 5) & (X < 280)


def packed(image, **options):
    options = {"quantize_method": 1, "quantize_level": 4, "dither_seed": 1} | options
    return fits.CompImageHDU(image.astype(np.float32), sky_header(shape=SHAPE), **options)


def unpacked(image, plane=(), **options):
    """As astropy reads it, and with the fill restored."""
    stream = io.BytesIO()
    packed(image, **options).writeto(stream)
    with fits.open(io.BytesIO(stream.getvalue())) as hdus:
        return hdus[1].section[...][plane], read_rows(hdus[1], plane, range(SHAPE[0]))


@pytest.mark.parametrize("level", [0, 500])
@pytest.mark.parametrize("options", [{}, {"quantize_level": 16}, {"tile_shape": (64, 128)}])
def test_dithered_zero_fill_is_missing_on_a_tile(tmp_path, level, options):
    hdu = packed(np.where(FILL, 0, sky(SHAPE) + level), **options)
    (tile,) = tiles_in([write_extensions(tmp_path / "a.fits.fz", hdu)])
    with RowReader(SHAPE[1]) as reader:
        pixels = np.concatenate(list(reader.read(tile.planes[0], [range(128), range(128, 200)])))
    mask = find_missing(pixels[None, None]).mask[0, 0]
    assert mask[FILL].mean() > 0.99
    assert mask[~FILL].mean() < 0.005


def test_each_plane_of_a_cube_has_its_own_steps():
    cube = np.where(FILL, 0, sky((2, *SHAPE)) * np.reshape([1, 1000], (2, 1, 1)))
    for plane in range(2):
        assert ((unpacked(cube, (plane,))[1] == 0) == FILL).mean() > 0.99


@pytest.mark.parametrize("level", [0.5, 1, 4, 16])
@pytest.mark.parametrize(
    "image",
    [sky(SHAPE), gaussian_filter(sky(SHAPE), 2), 100 * np.exp(-np.hypot(X - 150, Y - 100) / 5)],
    ids=["noise", "correlated", "noiseless"],
)
def test_pixels_that_were_measured_stay(image, level):
    assert_array_equal(*unpacked(image, quantize_level=level))
