import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.baselines import numpy_stretch
from lensspark.imaging.cutouts import crop_centre
from lensspark.imaging.sky import estimate_sky
from lensspark.imaging.stretch import Stretch

CURVES = {
    "arcsinh": np.arcsinh,
    "log": lambda u: np.sign(u) * np.log1p(np.abs(u)),
    "linear": lambda u: u,
}


def galaxies(n=4, bands=2, size=45, sky=0.0, sigma=1.0):
    radius = np.hypot(*(np.indices((size, size)) - size / 2))
    noise = np.random.default_rng(0).normal(sky, sigma, (n, bands, size, size))
    return (200 * np.exp(-((radius / 3) ** 2)) + noise).astype(np.float32)


@pytest.mark.parametrize("size", [16, 41, 100])
def test_the_default_equals_the_numpy_baseline(size):
    pixels = galaxies(bands=1, size=size, sky=5)
    images = Stretch().apply(pixels)
    assert images.dtype == np.float32
    assert_allclose(images[:, 0], numpy_stretch(pixels[:, 0]), atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("kind", CURVES)
def test_curves_equal_numpy_over_twenty_decades(kind):
    sizes = np.geomspace(1e-9, 1e11, 10_001, dtype=np.float32)
    pixels = np.stack([sizes, -sizes])[None, None]
    images = Stretch(kind=kind, flux_softening=2, subtract_sky=False).apply(pixels)
    assert_allclose(images, CURVES[kind](pixels.astype(float) / 2), atol=5e-7, rtol=2e-7)


@pytest.mark.parametrize("unit", [1e-31, 1e-12, 1e25])
@pytest.mark.parametrize("sigma", [0, 1])
def test_the_default_does_not_depend_on_the_flux_unit(unit, sigma):
    pixels = galaxies(sigma=sigma)
    assert_allclose(Stretch().apply(pixels * np.float32(unit)), Stretch().apply(pixels), atol=1e-5)


def test_only_a_softening_in_flux_depends_on_the_unit():
    assert Stretch(flux_softening=1).depends_on_flux_unit
    assert not Stretch().depends_on_flux_unit
    assert not Stretch(kind="none").depends_on_flux_unit


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.tuples(st.integers(1, 2), st.integers(1, 2), st.integers(1, 35), st.integers(1, 35)).flatmap(
        lambda shape: arrays(np.float32, shape, elements=st.floats(width=32))
    ),
    st.sampled_from([*CURVES, "none"]),
    st.booleans(),
)
def test_any_pixels_give_finite_images_that_turn_with_them(pixels, kind, rescale):
    stretch = Stretch(kind=kind, rescale=rescale)
    images = stretch.apply(pixels)
    assert np.isfinite(images).all()
    assert_array_equal(stretch.apply(np.rot90(pixels, axes=(2, 3))), np.rot90(images, axes=(2, 3)))


@pytest.mark.parametrize("size", [17, 41, 96])
def test_the_sky_is_the_same_in_every_turn(size):
    pixels = galaxies(size=size)
    for turn in (1, 2, 3):
        assert_array_equal(estimate_sky(np.rot90(pixels, turn, axes=(2, 3))), estimate_sky(pixels))


@pytest.mark.parametrize("padding", [None, 0, np.nan, -np.inf])
def test_the_sky_is_found_despite_a_source_and_padding(padding):
    pixels = galaxies(n=50, size=96, sky=100, sigma=2)
    if padding is not None:
        pixels[..., :55] = padding
    sky, sigma = estimate_sky(pixels)
    assert sky.mean() == pytest.approx(100, abs=0.1)
    assert sigma.mean() == pytest.approx(2, rel=0.05)


def test_bad_pixels_are_put_at_the_sky():
    pixels = galaxies(sky=50)
    pixels[0, 0, 2, :3] = np.nan, np.inf, -np.inf
    pixels[1] = np.nan
    images = Stretch().apply(pixels)
    assert not images[0, 0, 2, :3].any()
    assert not images[1].any()


@pytest.mark.parametrize(
    "pixels",
    [
        galaxies(sigma=0),
        galaxies(sigma=0) > 50,
        np.random.default_rng(0).poisson(galaxies(sigma=0)),
    ],
    ids=["noiseless", "mask", "sparse counts"],
)
def test_stamps_without_sky_noise_keep_their_source(pixels):
    images = Stretch().apply(pixels)
    assert_allclose(images[..., 0, 0], 0, atol=1e-6)
    assert ((images[..., 22, 22] > 1) & (images[..., 22, 22] < 10)).all()


@pytest.mark.parametrize("dtype", ["uint16", ">i4", "int64", "float16", "float64"])
def test_every_dtype_gives_the_same_images(dtype):
    counts = galaxies(sky=500, sigma=10).round()
    assert_array_equal(Stretch().apply(counts.astype(dtype)), Stretch().apply(counts))


def test_cropped_read_only_and_unaligned_views_give_the_same_images():
    pixels = galaxies()
    unaligned = np.frombuffer(b"." + pixels.tobytes(), np.float32, offset=1).reshape(pixels.shape)
    pixels.flags.writeable = False
    expected = Stretch().apply(crop_centre(pixels, 37).copy())
    for source in pixels, unaligned:
        assert_array_equal(Stretch().apply(crop_centre(source, 37)), expected)


def test_euclids_stretch():
    pixels = galaxies() / 1000
    expected = np.arcsinh(500 * pixels).clip(0)
    ceiling = np.percentile(expected, 99.85, axis=(2, 3), keepdims=True)
    euclid = Stretch(
        flux_softening=1 / 500,
        subtract_sky=False,
        clip_negative=True,
        clip_percentile=99.85,
        rescale=True,
    )
    assert_allclose(euclid.apply(pixels), np.minimum(expected / ceiling, 1), atol=1e-6)


def test_display_values_are_not_stretched_twice():
    pixels = np.arange(256, dtype=np.uint8).reshape(1, 1, 16, 16)
    images = Stretch(kind="none").apply(pixels)
    assert_array_equal(images, pixels / np.float32(255))
    assert_array_equal(Stretch(kind="none").apply(images), images)


def test_an_empty_batch_stays_empty():
    stretch = Stretch(clip_percentile=99, rescale=True)
    assert stretch.apply(np.empty((0, 1, 20, 20))).shape == (0, 1, 20, 20)
