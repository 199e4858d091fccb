"""Matching by position on the sphere."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from lensspark.sphere import chord, unit_vectors

Degrees: TypeAlias = NDArray[np.float64]


class Positions:
    """Sky positions in degrees, indexed for matching. NaN positions match nothing."""

    def __init__(self, ra: Degrees, dec: Degrees) -> None:
        self._rows = np.flatnonzero(np.isfinite(ra + dec))
        self._tree = KDTree(unit_vectors(ra[self._rows], dec[self._rows]))

    def nearest(self, ra: Degrees, dec: Degrees, radius: float) -> NDArray[np.intp]:
        """For each position, the nearest row within `radius` arcseconds, or -1."""
        matches = np.full(len(ra), -1)
        if len(self._rows):
            known = np.isfinite(ra + dec)
            points = unit_vectors(ra[known], dec[known])
            _, found = self._tree.query(points, distance_upper_bound=chord(radius))
            matches[known] = np.where(
                found < len(self._rows), self._rows.take(found, mode="clip"), -1
            )
        return matches

    def pairs(self, radius: float) -> NDArray[np.intp]:
        """Every pair of rows within `radius` arcseconds of each other, shaped (n, 2)."""
        return self._rows.take(
            np.asarray(self._tree.query_pairs(chord(radius), output_type="ndarray"))
        )
