"""Small FITS files with known pixels at known places."""

import numpy as np
from astropy.io import fits

from lensspark.files import File, find_files
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.stamps import SUFFIXES
from lensspark.imaging.tile_sets import find_tiles


def sky_header(ra=150.0, dec=2.0, shape=(60, 80), scale=0.2, angle=0.0, **cards):
    cos, sin = np.cos(np.radians(angle)) * scale / 3600, np.sin(np.radians(angle)) * scale / 3600
    axes = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": ra, "CRVAL2": dec}
    centre = {"CRPIX1": (shape[1] + 1) / 2, "CRPIX2": (shape[0] + 1) / 2}
    matrix = {"CD1_1": -cos, "CD1_2": sin, "CD2_1": sin, "CD2_2": cos}
    return fits.Header(axes | centre | matrix | cards)


def noise(shape=(60, 80), dtype="float32"):
    return np.random.default_rng(0).uniform(0, 120, shape).astype(dtype)


def listed(path):
    (file,) = find_files([str(path)], SUFFIXES)
    return file


def write_image(path, pixels, header=None):
    fits.writeto(path, pixels, header)
    return listed(path)


def write_extensions(path, *hdus):
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path)
    return listed(path)


def tiles_in(files, bands=None, **request):
    return find_tiles(files, ImageRequest(bands, **request)).tiles


def named(*paths):
    """Files that need not exist."""
    return [File(f"/{path}", 1, "1") for path in paths]


def paths(files):
    return [file.path[1:] for file in files]
