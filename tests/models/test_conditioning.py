import numpy as np
import pytest

from lensspark.models.conditioning import Axes


@pytest.mark.parametrize(("count", "length"), [(200, 97), (2, 30), (50, 1)])
def test_the_axes_keep_every_product_and_give_weights_back(count, length):
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(count, length)) @ rng.random((length, length))).astype(np.float32)
    axes = Axes(features)

    projected = axes.project(features)

    products = features @ features.T
    np.testing.assert_allclose(projected @ projected.T, products, atol=1e-5 * products.max())
    weights = rng.normal(size=projected.shape[1])
    np.testing.assert_allclose(features @ axes.restore(weights), projected @ weights, atol=1e-2)
