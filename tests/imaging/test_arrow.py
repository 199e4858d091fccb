import numpy as np
import pyarrow as pa
import pytest

from lensspark.errors import Status
from lensspark.imaging.arrays import read_column
from lensspark.imaging.arrow import IMAGE, pack, unpack
from lensspark.imaging.cutouts import Cutouts, Layout


def cutouts(count, shape, dtype, **layout):
    pixels = np.random.default_rng(count).uniform(0, 100, (count, *shape)).astype(dtype)
    return Cutouts(pixels, Layout(shape, dtype, **layout))


def test_mixed_layouts_and_nulls_come_back_in_their_rows():
    odd = cutouts(2, (1, 3, 3), "uint8")
    wide = cutouts(3, (2, 4, 5), "float64", bands=("g", "r"), pixel_scale=0.2, zero_point=(1, 2))
    column = pa.concat_arrays([pack(odd), pa.nulls(1, IMAGE), pack(wide)]).take([2, 0, 3, 4, 1, 5])

    (odd_rows, odd_read), (wide_rows, wide_read) = unpack(column.slice(1))

    assert (odd_rows.tolist(), wide_rows.tolist()) == ([0, 3], [1, 2, 4])
    assert (odd_read.layout, wide_read.layout) == (odd.layout, wide.layout)
    np.testing.assert_array_equal(odd_read.pixels, odd.pixels)
    np.testing.assert_array_equal(wide_read.pixels, wide.pixels)


@pytest.mark.parametrize(
    "damage", [{"data": b"123"}, {"dtype": "object"}, {"bands": ["g", "r"]}, {"shape": [4]}]
)
def test_an_image_that_contradicts_itself_is_unusable_alone(damage):
    images = pack(cutouts(3, (1, 2, 2), "float32")).to_pylist()
    images[1] |= damage
    found = {tuple(rows): type(read).__name__ for rows, read in unpack(pa.array(images, IMAGE))}
    assert found == {(0, 2): "Cutouts", (1,): "Unusable"}


@pytest.mark.parametrize(
    "arrange", [np.ravel, np.asarray, lambda stamp: np.moveaxis(stamp, 0, 2)], ids=str
)
def test_lists_keep_their_band_order(arrange):
    stamp = np.arange(1.0, 4)[:, None, None] * np.ones((3, 5, 5))
    ((_, read),) = read_column(pa.array([arrange(stamp).tolist()] * 2), ("g", "r", "i"))
    np.testing.assert_array_equal(read.pixels, [stamp, stamp])


def test_a_ragged_list_spoils_only_its_row():
    column = pa.array([[[1, 2], [3, 4]], [[1, 2], [3]], None, [[5, 6], [7, 8]]])
    first, ragged, last = read_column(column)
    assert (ragged[0].tolist(), ragged[1].status) == ([1], Status.WRONG_SHAPE)
    assert [first[1].pixels.sum(), last[1].pixels.sum(), *last[0]] == [10, 26, 3]
