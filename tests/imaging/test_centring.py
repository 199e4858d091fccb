import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from lensspark.imaging.centring import find_centres, recentre


def galaxies(centres, side, radius=3.0):
    y, x = np.indices((side, side)) - (side - 1) / 2
    light = [np.exp(-np.hypot(y - y0, (x - x0) * 1.4) / radius) for y0, x0 in centres]
    return np.arcsinh(30 * np.array(light, np.float32))[:, None]


def reference_centre(image, limit):
    light = np.maximum(image.sum(axis=0, dtype=float), 0) ** 2
    pixels = np.indices(light.shape).reshape(2, -1).T - (np.array(light.shape) - 1) / 2
    centre = np.zeros(2)
    for _ in range(6):
        window = np.maximum(1 - ((pixels - centre) / 4) ** 2, 0).prod(axis=1) ** 2
        way = np.average(pixels - centre, axis=0, weights=window * light.ravel())
        centre = np.clip(centre + 1.6 * way, -limit, limit)
    return centre


@pytest.mark.parametrize("shape", [(1, 16, 16), (3, 41, 41), (2, 30, 37), (1, 5, 9)])
@pytest.mark.parametrize("limit", [0.3, 2.5, 12])
def test_centres_and_shifts_equal_the_plain_reference(shape, limit):
    images = np.random.default_rng(0).normal(size=(11, *shape)).astype(np.float32)
    centres = find_centres(images, limit)
    assert_allclose(centres, [reference_centre(image, limit) for image in images], atol=1e-4)
    for image, centre, shifted in zip(images, centres, recentre(images, limit), strict=True):
        expected = ndimage.shift(image, [0, *-centre], order=1, mode="nearest")
        assert_allclose(shifted, expected, atol=1e-5)


@pytest.mark.parametrize("side", [40, 41])
@pytest.mark.parametrize("radius", [0.5, 2])
def test_a_galaxy_is_found_to_a_fraction_of_a_pixel(side, radius):
    centres = np.array([[0, 0], [0.5, -0.5], [-1.3, 0.2]])
    assert_allclose(find_centres(galaxies(centres, side, radius), 2.5), centres, atol=0.2)


def test_a_brighter_neighbour_does_not_pull_the_centre():
    image = galaxies([(0, 0)], 41, radius=1) + 3 * galaxies([(0, 12)], 41, radius=1)
    assert_allclose(find_centres(image, 2.5), 0, atol=0.1)


def test_a_stamp_without_light_stays_where_it_is():
    images = -np.arange(2 * 20 * 20, dtype=np.float32).reshape(2, 1, 20, 20)
    assert_array_equal(recentre(images, 2.5), images)
