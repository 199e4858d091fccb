"""Images of galaxies and stars at known places, drawn by astropy and SciPy."""

import numpy as np
from astropy.modeling.models import Sersic2D
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

SCALE = 0.2  # Arcseconds.
PSF_SIGMA = 1.3  # Pixels.


def sky(shape, seed=0):
    """Unit noise."""
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def paint(image, x, y, flux, profile, reach=30):
    """Add `profile(dx, dy)`, seen through the PSF, as far as it falls on the image."""
    rows, columns = (
        np.mgrid[-reach : reach + 1, -reach : reach + 1] + np.c_[[[y], [x]]][..., None] // 1
    )
    light = gaussian_filter(profile(columns - x, rows - y), PSF_SIGMA)
    is_on = (rows >= 0) & (rows < image.shape[0]) & (columns >= 0) & (columns < image.shape[1])
    image[rows[is_on].astype(int), columns[is_on].astype(int)] += flux * light[is_on] / light.sum()


def disc(radius=3.0, axis_ratio=1.0, angle=0.0):
    return Sersic2D(1, radius, 1, 0, 0, 1 - axis_ratio, angle)


def point(dx, dy):
    return (1 - np.abs(dx)).clip(0) * (1 - np.abs(dy)).clip(0)


def field(shape, seed=0, spacing=60):
    """Discs of many sizes and fluxes in unit noise, one to a square, and their (x, y)."""
    rng, image = np.random.default_rng(seed), sky(shape, seed)
    corners = np.mgrid[: shape[1] // spacing, : shape[0] // spacing].reshape(2, -1).T
    places = spacing * (corners + rng.uniform(0.15, 0.85, corners.shape))
    for x, y in places:
        profile = disc(rng.uniform(1.5, 4), rng.uniform(0.4, 1), rng.uniform(0, np.pi))
        paint(image, x, y, 10 ** rng.uniform(2.7, 3.7), profile, reach=20)
    return image, places


def count_near(places, found, radius=3):
    """How many of `found` lie within `radius` of each place. Both are shaped (n, 2)."""
    return KDTree(found).query_ball_point(places, radius, return_length=True).tolist()
