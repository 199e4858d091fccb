"""Training on four rotations, at a fraction of the cost and with the same result.

Some turns of an image only permute its features. The objective over all four turns is unchanged by
those permutations and has one minimum, so the best weights are equal on features that change
places. It is therefore enough to fit one weight for each such set, on the turns that remain
distinct: a quarter of the numbers for HOG with an odd number of bins, a sixteenth with an even one.
"""

import numpy as np
from numpy.typing import NDArray

from lensspark.imaging.cutouts import Floats
from lensspark.imaging.descriptor import Descriptor


class Augmentation:
    """The samples that stand for 1 or 4 rotations of images shaped (band, y, x)."""

    def __init__(self, descriptor: Descriptor, shape: tuple[int, int, int], rotations: int) -> None:
        self._descriptor = descriptor
        permutations = descriptor.symmetries(shape)[: None if rotations == 4 else 1]
        self._distinct_turns = rotations // len(permutations)
        firsts, self._set_of, sizes = np.unique(
            permutations.min(axis=0), return_inverse=True, return_counts=True
        )
        self._members = permutations[:, firsts]
        # Scaled so that weights keep their norm, and with it their penalty.
        self._norms = np.sqrt(sizes, dtype=np.float32)

    def describe(self, images: Floats) -> Floats:
        """Samples shaped (n, distinct turns, sets), for preprocessed images (n, band, y, x)."""
        turns = self._distinct_turns
        features = self._descriptor.describe(images, 1 if turns == 1 else 4)[:, :turns]
        if len(self._norms) == features.shape[-1]:
            return features
        sums: Floats = np.add.reduce([features.take(each, axis=2) for each in self._members])
        sums *= self._norms / len(self._members)
        return sums

    def unfold(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """A weight for each feature, from one for each set."""
        unfolded: NDArray[np.float64] = (weights / self._norms)[self._set_of]
        return unfolded
