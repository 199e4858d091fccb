import io

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage, signal

from lensspark.imaging.missing import find_missing
from lensspark.imaging.quality import inspect

SIDE = 64
Y, X = np.indices((SIDE, SIDE)) - (SIDE - 1) / 2
RADIUS = np.hypot(Y, X)
HOLES = {
    "core": RADIUS < 2,
    "columns": abs(X - 1.5) < 2,
    "rows": abs(Y + 20.5) < 2,
    "edge": X > 10,
    "slanted edge": X + Y / 3 > 5,
}


def light(count=40):
    rng = np.random.default_rng(0)
    peak, size = rng.uniform(60, 300, (count, 1, 1, 1)), rng.uniform(1.5, 4, (count, 1, 1, 1))
    return peak * np.exp(-RADIUS / size)


def noisy(smoothing=0.0):
    noise = np.random.default_rng(1).normal(size=light().shape)
    noise = ndimage.gaussian_filter(noise, smoothing, axes=(2, 3))
    return light() + noise / noise.std()


def fpacked(method):
    stream, rows = io.BytesIO(), noisy().astype(np.float32).reshape(-1, SIDE)
    fits.CompImageHDU(rows, quantize_level=4, quantize_method=method, dither_seed=1).writeto(stream)
    return fits.getdata(io.BytesIO(stream.getvalue())).reshape(-1, 1, SIDE, SIDE)


def picture(black):
    return np.clip(black + 40 * np.arcsinh(noisy(0.7) / 5), 0, 255).astype(np.uint8)


def counts(sky):
    return np.random.default_rng(2).poisson(light() + sky)


SKIES = {
    "fluxes": noisy,
    "tiny units": lambda: noisy(1) * 1e-19,
    "sky left in": lambda: 1000 + 30 * noisy(),
    "integers": lambda: np.round(5 * noisy()).astype(np.int16),
    "fpack": lambda: fpacked(-1),
    "dithered fpack": lambda: fpacked(2),
    "counts": lambda: counts(5),
    "clipped": lambda: np.maximum(noisy(), 0),
    "picture": lambda: picture(20),
}
BLACK_SKIES = {
    "coarse integers": lambda: np.round(noisy(1) / 4),
    "sparse counts": lambda: counts(0.02),
    "counts with no sky": lambda: counts(0),
    "clipped and smooth": lambda: np.maximum(noisy(1.5), 0),
    "cut at 3 sigma": lambda: np.where(noisy(0.7) > 3, noisy(0.7), 0),
    "cut at 5 sigma": lambda: np.where(noisy() > 5, noisy(), 0),
    "black picture": lambda: picture(-25),
    "noiseless": lambda: np.where(light() > 0.01, light(), 0),
    "noiseless ring": lambda: np.exp(-((RADIUS - 15) ** 2) * 2)[None, None],
    "noiseless by FFT": lambda: signal.fftconvolve(
        np.float32(light() ** 4), np.ones((1, 1, 3, 3), np.float32), "same"
    ),
    "top hat": lambda: 100.0 * (abs(RADIUS - 6) < 2)[None, None],
    "saturated": lambda: np.minimum(2000 * noisy() + 9000, 65535).astype(np.uint16),
    "galaxy subtracted": lambda: noisy() - 2 * light(),
}


@pytest.mark.parametrize("sky", SKIES | BLACK_SKIES)
def test_zeros_and_extremes_that_were_measured_are_data(sky):
    assert not find_missing((SKIES | BLACK_SKIES)[sky]()).mask.any()


@pytest.mark.parametrize("hole", HOLES)
@pytest.mark.parametrize("sky", SKIES)
def test_zero_fill_is_found(sky, hole):
    pixels = SKIES[sky]()
    pixels[..., HOLES[hole]] = 0
    mask = find_missing(pixels).mask
    assert mask[..., HOLES[hole]].mean() > 0.9
    # Measured zeros that touch the fill cannot be told from it.
    assert mask[..., ~HOLES[hole]].mean() < 0.02


@pytest.mark.parametrize("sky", ["noiseless", "counts with no sky", "black picture"])
def test_a_masked_core_is_found_under_a_black_sky(sky):
    pixels = BLACK_SKIES[sky]()
    pixels[..., HOLES["core"]] = 0
    assert (find_missing(pixels).mask == HOLES["core"]).all(axis=(1, 2, 3)).mean() > 0.9


@pytest.mark.parametrize(
    "value", [np.nan, -np.inf, -9999, -999, -99, -99.9, -32768, 9999, 1e30, -1.6375e30, -36304.7]
)
@pytest.mark.parametrize("hole", [RADIUS + X / 9 + Y / 5 < 0.6, HOLES["core"], X > -20])
def test_sentinels_are_found_exactly(value, hole):
    pixels = noisy().astype(np.float32)
    pixels[..., hole] = value
    missing = find_missing(pixels)
    assert hole.any()
    assert (missing.mask == hole).all()
    assert_allclose(missing.share, hole.mean(), rtol=1e-6)


def test_several_kinds_in_one_stamp_are_all_found():
    pixels = noisy()
    pixels[..., 5, :5], pixels[..., 50:] = [-9999, -99, 1e30, np.inf, np.nan], 0
    assert_array_equal(find_missing(pixels).counts, 5 + 14 * SIDE)


def test_a_customary_value_within_the_noise_is_data():
    pixels = np.maximum(np.round(30 * noisy()), -98)
    pixels[..., 3, 3] = -99
    assert not find_missing(pixels).mask.any()


@pytest.mark.parametrize("value", [0, np.nan, -9999])
def test_a_whole_band_can_be_missing(value):
    pixels = noisy()[:6].reshape(2, 3, SIDE, SIDE)
    pixels[0, 2] = pixels[1] = value
    assert_allclose(inspect(pixels), [[1 / 3, 1], [False, True]])


# Three of `cfhtls` have black lines along a chip's edge, and one of `jwst` has two NaN pixels.
@pytest.mark.parametrize(
    ("name", "flawed"),
    {"cfhtls": 3, "hst": 0, "jwst": 1, "kids": 0, "legacy": 0, "red": 0, "rings": 0}.items(),
)
def test_clean_real_stamps_lack_nothing(real_data, name, flawed):
    paths = sorted((real_data / name).glob("*/*"))
    images = (fits.getdata(p) if p.suffix == ".fits" else np.array(Image.open(p)) for p in paths)
    shares = [find_missing(np.atleast_3d(image).T[None]).share[0] for image in images]
    assert len(shares) > 50
    assert np.count_nonzero(shares) == flawed
