import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from lensspark.imaging.hog import Hog
from lensspark.imaging.stretch import Stretch
from lensspark.models.augmentation import Augmentation
from tests.toys import stamps


def coefficients(samples, labels):
    count, turns, _ = samples.shape
    fitted = LogisticRegression(C=4 / turns, tol=1e-10, max_iter=10_000)
    return fitted.fit(
        np.float64(samples.reshape(count * turns, -1)), np.repeat(labels, turns)
    ).coef_[0]


@pytest.mark.parametrize(
    ("hog", "saving"),
    [
        (Hog(), 4),
        (Hog(orientations=6, cell=6), 16),
        (Hog(orientations=3, block=1, bands="separate"), 3.6),
    ],
)
def test_the_folded_samples_give_the_weights_of_all_four_turns(hog, saving):
    images = Stretch().apply(np.concatenate([stamps(40), stamps(40, seed=1)], axis=1))
    labels = np.arange(40) % 2
    augmentation = Augmentation(hog, images.shape[1:], 4)
    folded, whole = augmentation.describe(images), hog.describe(images, 4)

    weights = augmentation.unfold(coefficients(folded, labels))

    np.testing.assert_allclose(weights, coefficients(whole, labels), atol=1e-4)
    assert whole.size / folded.size == pytest.approx(saving)
