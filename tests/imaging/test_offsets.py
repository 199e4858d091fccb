import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lensspark.imaging.offsets import find_offsets
from lensspark.imaging.shifting import crop_around

NOISE = np.random.default_rng(0).normal(size=(30, 1, 64, 64))
Y, X = np.indices((64, 64)) - 31.5


def galaxy(y=0, x=0, peak=100.0):
    return peak / (1 + ((Y - y) ** 2 + 2 * (X - x) ** 2) / 6) ** 1.5


def arc(peak, y=0, x=0):
    along = np.arctan2(Y - y, X - x)
    return peak * np.exp(-((np.hypot(Y - y, X - x) - 8) ** 2) / 3 - along**2)


@pytest.mark.parametrize("offset", [(0, 3), (-4, 3), (7, -7), (-10, 0)])
@pytest.mark.parametrize("arc_peak", [0, 30])
def test_an_offset_galaxy_is_found(offset, arc_peak):
    stamps = galaxy(*offset) + arc(arc_peak, *offset) + NOISE
    assert (find_offsets(stamps, 12) == offset).all()


@pytest.mark.parametrize(
    "light",
    [
        0,
        galaxy(1, -1.2),
        galaxy() + arc(400),
        galaxy() + galaxy(6, 6, peak=1000),
        galaxy(peak=15) + galaxy(0, -9),
        galaxy(0, 20),
    ],
    ids=["empty", "a pixel off", "bright arc", "bright neighbour", "faint", "out of reach"],
)
def test_other_stamps_stay(light):
    assert not find_offsets(light + NOISE, 12).any()


@pytest.mark.parametrize("size", [40, 64])
def test_a_shifted_crop_is_the_centred_stamp(size):
    stamps = np.stack([galaxy(), galaxy(5, 0), galaxy(-3, 4)])[:, None]
    stamps.flags.writeable = False
    cropped = crop_around(stamps, np.array([[0, 0], [5, 0], [-3, 4]]), size)
    assert_array_equal(cropped[1], cropped[0])
    assert_allclose(cropped[2], cropped[0], atol=0.01)
