"""New axes for the features, on which the same fit takes about a fifth of the steps.

MLlib divides each feature by its spread, which is the right scaling only for uncorrelated ones. So
the few directions that carry most of the variance get axes of their own, and what remains is mixed
until its axes spread alike. Lengths and angles are kept, so a fit with an L2 penalty is unchanged.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from lensspark.imaging.cutouts import Floats

SAMPLE_SIZE = 1024

_MAX_DIRECTIONS = 256
_MAX_VALUES = 4_000_000  # Each task gets a copy of the directions.
_NEGLIGIBLE_VARIANCE = 1e-6


class Axes:
    """Axes fitted to a sample of features shaped (n, features). No label plays a part."""

    def __init__(self, sample: Floats) -> None:
        count, length = sample.shape
        centred = sample - sample.mean(axis=0)
        variances, mixtures = np.linalg.eigh((centred @ centred.T).astype(np.float64))
        strong = np.count_nonzero(variances > _NEGLIGIBLE_VARIANCE * variances[-1])
        kept = min(_MAX_DIRECTIONS, _MAX_VALUES // length, length // 3, count // 4, strong // 2)
        directions, _ = np.linalg.qr(centred.T @ mixtures[:, count - kept :])
        self._directions = directions.astype(np.float32)
        self._signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), length)
        self._padded = fft.next_fast_len(length, real=True)

    def project(self, features: Floats) -> Floats:
        """Features (n, features) on the new axes, of which there are a few more."""
        along = features @ self._directions
        rest = (features - along @ self._directions.T) * self._signs
        return np.hstack([along, fft.dct(rest, n=self._padded, norm="ortho")])

    def restore(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """The weights on the features that give the same logits as these on the new axes."""
        along, mixed = np.split(weights, [self._directions.shape[1]])
        rest = fft.idct(mixed, norm="ortho")[: len(self._signs)] * self._signs
        restored: NDArray[np.float64] = rest + self._directions @ (along - rest @ self._directions)
        return restored
