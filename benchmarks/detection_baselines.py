"""sep alone, with its usual settings and the measurements that `--detect` makes."""

import numpy as np
import sep
from astropy.io import fits


def with_sep(tile, rows):
    """The number of objects in these rows of a tile, which are read and searched in one piece."""
    with fits.open(tile) as (hdu,):
        image = hdu.data[rows].astype(np.float32)
    sky = sep.Background(image)
    sky.subfrom(image)
    sep.set_extract_pixstack(3_000_000)
    found = sep.extract(image, 1.5, err=sky.globalrms)
    x, y, a = found["x"], found["y"], found["a"]
    ellipse = x, y, a, found["b"], found["theta"].clip(-1.57, 1.57)
    kron, _ = sep.kron_radius(image, *ellipse, 6.0)
    reach = np.clip(2.5 * np.nan_to_num(kron), 3.5, 10)
    flux, _, _ = sep.sum_ellipse(image, *ellipse, reach, subpix=1)
    furthest = 0.7 * reach * np.sqrt(a * found["b"])
    sep.flux_radius(image, x, y, furthest, 0.5, normflux=flux, subpix=1)
    sep.winpos(image, x, y, np.clip(found["b"] / 3, 1.2, 2.5), subpix=1)
    return len(found)
