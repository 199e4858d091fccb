"""Geometry on the celestial sphere."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def unit_vectors(ra: ArrayLike, dec: ArrayLike) -> NDArray[np.float64]:
    """Points on the unit sphere, shaped (..., 3), for positions in degrees."""
    lon, lat = np.radians(ra), np.radians(dec)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def chord(arcseconds: float) -> float:
    """The straight distance between two unit vectors that lie this angle apart."""
    return float(2 * np.sin(np.radians(arcseconds / 3600) / 2))
