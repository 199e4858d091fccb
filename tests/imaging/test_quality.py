import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal

from lensspark.imaging.quality import brightness, inspect


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    arrays(
        np.float32,
        array_shapes(min_dims=4, max_dims=4, max_side=11),
        elements=st.sampled_from([2.0, 1.5, 2.0**-100, np.nan, np.inf, -np.inf]),
    ),
    st.booleans(),
)
def test_inspect_equals_numpy(pixels, cropped):
    if cropped:
        pixels = pixels[..., pixels.shape[-1] // 3 :]
    bad_share, blank = inspect(pixels)
    assert (bad_share.dtype, blank.dtype) == (np.float32, bool)
    assert_allclose(bad_share, 1 - np.isfinite(pixels).mean(axis=(1, 2, 3)), atol=1e-7)
    levels = [max(len(set(band[np.isfinite(band)])) for band in stamp) for stamp in pixels]
    assert_array_equal(blank, np.less(levels, 2))


def test_bands_of_different_constants_are_blank_until_one_pixel_differs():
    pixels = np.ones((2, 3, 20, 20), np.uint8) * np.uint8([1, 2, 3])[:, None, None]
    pixels[1, -1, -1, -1] = 4
    assert_array_equal(inspect(pixels), [[0, 0], [True, False]])


@pytest.mark.parametrize("shape", [(100, 100), (41, 41), (17, 20), (5, 16)])
def test_brightness_is_the_mean_over_the_same_central_box_for_any_stamp(shape):
    pixels = np.random.default_rng(0).normal(size=(3, 2, *shape)).astype(np.float32)
    pixels[0, 0, shape[0] // 2, shape[1] // 2] = np.nan
    halves = pixels.astype(float).repeat(2, axis=2).repeat(2, axis=3)
    rows, columns = (slice(max(side - 16, 0), side + 16) for side in shape)
    assert_allclose(brightness(pixels), np.nanmean(halves[..., rows, columns], axis=(1, 2, 3)))
    assert_allclose(brightness(np.rot90(pixels, axes=(2, 3))), brightness(pixels))


def test_brightness_is_zero_where_the_centre_is_missing():
    assert_array_equal(brightness(np.full((1, 1, 20, 20), np.inf)), [0])


def test_an_empty_batch_gives_empty_results():
    pixels = np.empty((0, 1, 20, 20), np.float32)
    assert [len(result) for result in (*inspect(pixels), brightness(pixels))] == [0, 0, 0]
