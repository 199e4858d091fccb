from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import convolve1d, map_coordinates
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from lensspark.errors import InputError
from lensspark.imaging.centring import recentre
from lensspark.imaging.polar_grid import resample, ring_edges
from lensspark.imaging.polar_hog import PolarHog

CASES = [
    (PolarHog(), (1, 16, 16)),
    (PolarHog(), (1, 41, 41)),
    (PolarHog(), (3, 64, 64)),
    (PolarHog(), (2, 30, 37)),
    (PolarHog(), (1, 300, 300)),
    (PolarHog(max_shift=0, ring_growth=0, sectors=8, scales=2, softening=1), (5, 7, 7)),
    (PolarHog(ring_growth=0.05, sectors=64, scales=4), (1, 45, 45)),
]


ROUNDING = 1e-3  # Features run up to about 6.


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def reference_grid(plane, edges, sectors):
    def midpoints(start, stop, count):
        return start + (np.arange(count) + 0.5) * (stop - start) / count

    rings = []
    for inner, outer in pairwise(edges):
        across, along = np.ceil([outer - inner, np.pi * (inner + outer) / sectors]).astype(int)
        angles = midpoints(0, 2 * np.pi, sectors * along)
        points = np.outer(midpoints(inner, outer, across), np.exp(1j * angles))
        y, x = points.imag + (plane.shape[0] - 1) / 2, points.real + (plane.shape[1] - 1) / 2
        values = map_coordinates(plane, [y, x], order=1, mode="nearest")
        rings.append(values.reshape(across, sectors, along).mean(axis=(0, 2)))
    return np.array(rings)


def filtered(grid, across=(1.0,), along=(1.0,)):
    return convolve1d(convolve1d(grid, across, axis=0, mode="nearest"), along, axis=1, mode="wrap")


def in_pairs_of_rings(grid):
    return np.pad(grid, [(0, len(grid) % 2), (0, 0)], mode="edge").reshape(-1, 2, grid.shape[1])


def reference_statistics(view):
    """Solves for the two steps that add up to each gradient, from its angle."""
    gradient = np.stack([filtered(view, across=[1, 0, -1]), abs(filtered(view, along=[1, 0, -1]))])
    directions = np.array([[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0]])
    octant = np.minimum(np.arctan2(gradient[1], gradient[0]) // (np.pi / 4), 3)
    steps = np.zeros((5, *view.shape))
    for k in range(4):
        steps[k : k + 2, octant == k] = np.linalg.solve(
            directions[k : k + 2].T, gradient[:, octant == k]
        )
    columns = []
    for cells in map(in_pairs_of_rings, steps):
        columns += [2 * cells.mean(axis=(1, 2)), cells.max(axis=(1, 2))]
    columns += [pool(in_pairs_of_rings(view), axis=(1, 2)) for pool in (np.mean, np.max, np.min)]
    return np.transpose(columns).ravel()


def reference(polar, image):
    image = recentre(image[None], polar.max_shift)[0].astype(float)
    edges = ring_edges(min(image.shape[1:]), polar.ring_growth)
    statistics = []
    for is_colour, plane in enumerate([image.mean(axis=0), *np.diff(image, axis=0)]):
        grid = reference_grid(plane, edges, polar.sectors)
        for scale in range(polar.scales):
            grid = filtered(grid, [0.25, 0.5, 0.25], [0.25, 0.5, 0.25])
            if scale:
                grid = in_pairs_of_rings(grid).mean(axis=1)
                grid = (grid[:, ::2] + grid[:, 1::2]) / 2
            lopsided = grid - np.minimum(grid, np.roll(grid, grid.shape[1] // 2, axis=1))
            for view in (grid, lopsided) if scale or not is_colour else ():
                statistics += map(reference_statistics, [view, filtered(view, [-1, 2, -1])])
    return np.arcsinh(np.concatenate(statistics) / polar.softening)


@pytest.mark.parametrize(("polar", "shape"), CASES)
def test_features_equal_the_plain_reference(polar, shape):
    images = noise(3, *shape)
    features = polar.describe(images)
    assert features.dtype == np.float32
    assert features.shape == (3, 1, polar.length(shape))
    assert_allclose(features[:, 0], [reference(polar, image) for image in images], atol=ROUNDING)


@pytest.mark.parametrize(("polar", "shape"), CASES)
def test_turns_and_mirrors_change_nothing(polar, shape):
    images = noise(2, *shape)
    features = polar.describe(images, 4)
    assert_array_equal(polar.symmetries(shape), [np.arange(polar.length(shape))] * 4)
    for turn in range(4):
        turned = np.rot90(images, turn, axes=(2, 3))
        assert_allclose(polar.describe(turned)[:, 0], features[:, turn], atol=ROUNDING)
        assert_allclose(polar.describe(turned[..., ::-1])[:, 0], features[:, turn], atol=ROUNDING)


@pytest.mark.parametrize("turns", [1, 4])
@pytest.mark.parametrize(("polar", "shape"), CASES)
def test_projector_is_features_times_weights(polar, shape, turns):
    images, weights = noise(9, *shape), noise(polar.length(shape)).astype(float) / 30
    products = polar.projector(weights, shape, turns)(images)
    assert products.dtype == np.float64
    assert_allclose(products, (polar.describe(images, turns) @ weights).mean(axis=1), atol=1e-4)


@pytest.mark.parametrize("bands", [1, 3])
def test_no_stamp_depends_on_its_batch(bands):
    polar, images = PolarHog(), noise(19, bands, 24, 24)
    project = polar.projector(noise(polar.length(images.shape[1:])), images.shape[1:], 1)
    for work in polar.describe, project:
        assert_array_equal(work(images), np.concatenate([work(each[None]) for each in images]))
        assert work(images[:0]).shape == work(images)[:0].shape


def test_views_of_any_type_are_described_like_their_copies():
    images = noise(3, 2, 40, 40)
    images.flags.writeable = False
    for view in images[:, :, 3:-3, 3:-3], images[::2, ::-1], images.astype(">f8"):
        assert_array_equal(PolarHog().describe(view), PolarHog().describe(view.astype(np.float32)))


@pytest.mark.parametrize("level", [0, 1e12])
def test_flat_and_extreme_images_have_finite_features(level):
    assert np.isfinite(PolarHog().describe(level * np.sign(noise(1, 2, 20, 20)))).all()


def test_rings_fill_the_stamp_and_keep_the_features_few():
    for side in range(16, 301):
        edges = ring_edges(side, PolarHog().ring_growth)
        assert (edges[0], edges[-1]) == (0, pytest.approx(side / 2))
        assert 300 < PolarHog().length((1, side, side)) < 1300
        assert PolarHog().crop(side) == side


def test_a_spot_lands_in_its_ring_and_sector():
    image = np.zeros((1, 1, 41, 41))
    image[0, 0, 20 + 9, 20 - 4] = 1  # 9.8 px out, at 114°.
    grid = resample(image, (0, 4, 8, 12, 20), sectors=8)[0, 0, :, :, 0]
    assert np.argwhere(grid > 1e-6).tolist() == [[2, 2]]


def test_an_off_centre_galaxy_is_described_more_like_a_centred_one():
    y, x = np.indices((41, 41)) - 20
    images = np.array([[3 * np.exp(-np.hypot(y, x - offset) / 4)] for offset in (0, 1)])
    shifted, unshifted = (
        np.linalg.norm(np.subtract(*PolarHog(max_shift=limit).describe(images)))
        for limit in (2.5, 0)
    )
    assert shifted < unshifted / 4


def galaxies_with_a_streak(is_arc, seed):
    """Each has a streak of equal light, tangential or radial, beside an elliptical galaxy."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((41, 41)) - 20
    stamps = []
    for tangential in is_arc:
        galaxy, streak = (x + 1j * y) * np.exp(2j * np.pi * rng.random((2, 1, 1)))
        streak = (streak - rng.uniform(6, 12)) * (1j if tangential else 1)
        light = rng.uniform(10, 100) * np.exp(-np.hypot(galaxy.real, 1.5 * galaxy.imag) / 3)
        light += 4 * np.exp(-((streak.real / 4) ** 2) - (streak.imag / 1.5) ** 2)
        stamps.append([np.arcsinh((light + rng.normal(size=light.shape)) / 3)])
    return PolarHog().describe(np.array(stamps))[:, 0]


def test_a_linear_model_tells_tangential_streaks_from_radial_ones():
    is_arc = np.arange(300) % 2
    model = LogisticRegression(C=0.03, max_iter=300).fit(galaxies_with_a_streak(is_arc, 0), is_arc)
    assert roc_auc_score(is_arc, model.decision_function(galaxies_with_a_streak(is_arc, 1))) > 0.99


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: PolarHog(sectors=40).crop(64), "sectors=40 .* multiple of 16"),
        (lambda: PolarHog().crop(8), "scales=3 .* 8 × 8 px has 4"),
        (lambda: PolarHog().describe(noise(1, 1, 6, 20)), "scales=3 .* 6 × 20 px"),
        (lambda: PolarHog().describe(noise(1, 1, 20, 20), turns=2), "turns=2"),
        (lambda: PolarHog().projector(np.ones(5), (1, 16, 16), 1), r"\(5,\) .* 364 polar-hog"),
        (
            lambda: PolarHog().projector(np.ones(364), (1, 16, 16), 1)(noise(1, 1, 17, 17)),
            r"crop them to \(1, 16, 16\)",
        ),
        (lambda: PolarHog.parse({"softening": 0}, "model.yml"), "model.yml: softening"),
        (lambda: PolarHog.parse({"sector": 32}, "model.yml"), "did you mean 'sectors'"),
    ],
)
def test_impossible_requests_are_refused_by_name(work, message):
    with pytest.raises(InputError, match=message):
        work()
