import math
from statistics import median

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lensspark.errors import InputError
from lensspark.imaging.radial_profile import RadialProfile

SHAPES = [(1, 16, 16), (1, 41, 41), (3, 64, 64), (2, 30, 37), (1, 2, 3)]


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def reference(image, rings):
    _, height, width = image.shape
    members = [[] for _ in range(rings)]
    for y, x in np.ndindex(height, width):
        radius = math.dist((y, x), ((height - 1) / 2, (width - 1) / 2))
        if (ring := int(radius * 2 * rings / min(height, width))) < rings:
            members[ring].append((y, x))
    return [median(band[pixel] for pixel in ring) for band in image for ring in members]


@pytest.mark.parametrize("shape", SHAPES)
def test_features_are_ring_medians(shape):
    images, rings = noise(2, *shape), min(20, min(shape[1:]) // 2)
    features = RadialProfile().describe(images)
    assert features.dtype == np.float32
    assert features.shape == (2, 1, RadialProfile().length(shape))
    assert_allclose(features[:, 0], [reference(image, rings) for image in images], atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_turns_change_nothing(shape):
    profile, images = RadialProfile(), noise(2, *shape)
    turned = [profile.describe(np.rot90(images, turn, axes=(2, 3))) for turn in range(4)]
    assert profile.is_invariant
    assert_array_equal(profile.describe(images, 4), np.concatenate(turned, axis=1))


@pytest.mark.parametrize("count", [0, 5])
def test_projector_is_features_times_weights(count):
    profile, images, weights = RadialProfile(rings=5), noise(count, 2, 20, 20), noise(10)
    products = profile.projector(weights, (2, 20, 20), 4)(images)
    assert products.dtype == np.float64
    assert_allclose(products, profile.describe(images)[:, 0] @ weights, atol=1e-6)


def test_no_ring_is_empty_at_any_size():
    for side in range(2, 70):
        assert RadialProfile().crop(side) == side
        assert (RadialProfile().describe(np.ones((1, 1, side, side))) == 1).all()


def test_a_short_arc_is_not_seen():
    y, x = np.indices((41, 41)) - 20
    arc = (abs(np.hypot(y, x) - 10) < 2) & (x > abs(y))
    assert not RadialProfile().describe(arc[None, None].astype(float)).any()


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: RadialProfile().crop(1), "1 × 1 px has no rings"),
        (lambda: RadialProfile().describe(noise(1, 1, 8, 8), turns=3), "turns=3"),
        (lambda: RadialProfile().projector(np.ones(5), (1, 8, 8), 1), "4 radial-profile features"),
        (lambda: RadialProfile.parse({"rings": 0}, "model.yml"), "model.yml: rings"),
    ],
)
def test_impossible_requests_are_refused_by_name(work, message):
    with pytest.raises(InputError, match=message):
        work()
