import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from lensspark.imaging.missing.filling import fill_holes
from lensspark.imaging.missing.plate import fit_plate, link

Y, X = np.indices((48, 48)) - 23.5
RADIUS = np.hypot(Y, X)
GALAXY = 300 / (1 + (Y**2 + (1.5 * X + Y / 2) ** 2) / 12) ** 1.5
NOISE = np.random.default_rng(0).normal(size=(20, 1, 48, 48))


def filled(pixels, hole):
    mask = np.broadcast_to(hole, pixels.shape)
    return fill_holes(np.where(mask, np.nan, pixels), mask)


def test_the_plate_equals_a_direct_solution():
    rng = np.random.default_rng(0)
    path = sparse.diags([[-1.0] * 11, [1, *[2.0] * 10, 1], [-1.0] * 11], [-1, 0, 1])
    laplacian = sparse.kronsum(path, path).tocsc()
    targets, weights = rng.normal(size=144), rng.uniform(0, 50, 144) * (rng.random(144) > 0.2)
    stiffness = laplacian @ laplacian @ laplacian + sparse.diags(weights)
    solve = numba.njit(lambda patch: fit_plate(targets, weights, link(patch), 1e-9))
    plate = solve(np.ones((12, 12), bool))
    assert_allclose(plate, spsolve(stiffness.tocsc(), weights * targets), atol=1e-6)


@pytest.mark.parametrize("hole", [RADIUS < 2, abs(X - 0.5) < 2], ids=["core", "columns"])
@pytest.mark.parametrize(("sky", "unit"), [(0, 1), (500, 1), (0, 1e-15)])
def test_a_core_comes_back_as_a_peak(hole, sky, unit):
    pixels = np.float32((GALAXY + NOISE + sky) * unit)
    result = filled(pixels, hole)
    assert_array_equal(result[..., ~hole], pixels[..., ~hole])
    core = (result / unit - sky)[..., RADIUS < 3]
    assert_allclose(core, np.broadcast_to(GALAXY[RADIUS < 3], core.shape), rtol=0.15)


def test_padding_continues_the_galaxy_and_its_noise_but_not_a_neighbour():
    hole, neighbour = X + Y / 4 > 6, 100 * np.exp(-((X + 15) ** 2 + Y**2) / 4)
    error = filled(GALAXY + neighbour + NOISE, hole) - GALAXY
    smoothed = ndimage.uniform_filter(error.mean(axis=(0, 1)), 5)
    assert abs(smoothed[hole]).max() < neighbour.max() / 20
    assert 0.9 < error[..., hole].std() < 1.6


def test_a_picture_stays_a_picture():
    picture = np.clip(30 + 35 * np.arcsinh((GALAXY + NOISE) / 2), 0, 255).astype(np.uint8)
    mask = np.broadcast_to(RADIUS < 2, picture.shape)
    result = fill_holes(picture * ~mask, mask)
    assert result.dtype == np.uint8
    assert_allclose(result[mask], picture[mask], rtol=0.1)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 3), (20, 31)])
@pytest.mark.parametrize("share", [0.1, 0.6, 0.99, 1])
@pytest.mark.parametrize("scale", [0, 1e-30, 1, 1e30])
def test_any_stamp_comes_back_finite(shape, share, scale):
    rng = np.random.default_rng(0)
    pixels = scale * rng.standard_cauchy((10, 2, *shape))
    assert np.isfinite(filled(pixels, rng.random(pixels.shape) < share)).all()
