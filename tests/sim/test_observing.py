import numpy as np
import pytest
from astropy.io import fits
from scipy import ndimage, stats

from lensspark.errors import InputError
from lensspark.sim.field import draw_field
from lensspark.sim.hosts import measure_noise
from lensspark.sim.mocks import draw_mocks
from lensspark.sim.observing import draw_observation
from lensspark.sim.psf import psf_kernel
from lensspark.sim.survey import MockSurvey, Psf

EUCLID_LENS = "euclid/102018665_NEG570040238507752998.fits"


def observe(name, overrides=(), seed=0):
    return draw_observation(MockSurvey.load(name, overrides), np.random.default_rng(seed))


def blank_sky(image):
    """The noise away from sources, and its correlation at one pixel, diagonally, and at two."""
    smooth = ndimage.gaussian_filter(image.astype(float), 2)
    bright = smooth - np.median(smooth) > 3 * stats.median_abs_deviation(
        smooth, None, scale="normal"
    )
    sky = np.where(ndimage.binary_dilation(bright, iterations=4), np.nan, image)
    sky -= np.nanmean(sky)
    lags = [(0, 1), (1, 0), (1, 1), (0, 2)]
    return np.nanstd(sky), [
        np.nanmean(sky * np.roll(sky, lag, (0, 1))) / np.nanvar(sky) for lag in lags
    ]


def enclosed_light(psf):
    radii = np.hypot(*(np.indices(psf.shape) - len(psf) // 2))
    return [psf[radii <= radius].sum() / psf.sum() for radius in range(7)]


def test_euclid_noise_matches_the_mosaic(real_data):
    real_noise, real_correlation = blank_sky(fits.getdata(real_data / "euclid/102160339_VIS.fits"))
    plain_sky = ["exposures.sky_scatter=0", "lens_share=0", "deflectors.light=false"]
    field = draw_field(MockSurvey.load("euclid-vis", plain_sky), 0, range(16))
    noise, correlation = blank_sky(field.image)
    lens_noise, _ = blank_sky(fits.getdata(real_data / EUCLID_LENS, "VIS_BGSUB"))
    assert real_noise < noise < lens_noise < 1.25 * real_noise
    np.testing.assert_allclose(correlation, real_correlation, atol=0.025)


def test_euclid_psf_matches_the_released_one(real_data):
    real = fits.getdata(real_data / EUCLID_LENS, "VIS_PSF")
    ours = observe("euclid-vis", ["psf.scatter=0"]).psf
    np.testing.assert_allclose(enclosed_light(ours), enclosed_light(real), atol=0.025)


def test_kids_noise_matches_the_fields(real_data):
    fields = [fits.getdata(path) for path in (real_data / "kids/tiles").iterdir()]
    mocks, _ = draw_mocks(MockSurvey.load("kids"), 0, range(100))
    real, ours = (
        np.percentile([measure_noise(image, 0.14) for image in images], [15, 50, 85])
        for images in (fields, mocks.pixels[:, 0])
    )
    np.testing.assert_allclose(ours, real, rtol=0.12)


@pytest.mark.parametrize("seconds", [1, 300], ids=["few electrons", "many electrons"])
def test_noise_is_poisson_plus_read_noise(seconds):
    settings = {"count": 1, "seconds": seconds, "read_noise": 3, "sky_scatter": 0, "gain": 2}
    observation = observe("lsst10", {"exposures": settings})
    sky = 2 * seconds * 0.18**2 * 10 ** (0.4 * (28.3 - 21.7))
    image = np.full((300, 300), 40 * seconds / observation.electrons, np.float32)
    electrons = observation.noise(image, np.random.default_rng(1)) * observation.electrons
    assert electrons.var() == pytest.approx(sky + 40 * seconds + 9, rel=0.02)
    assert abs(electrons.mean()) < 0.015 * electrons.std()


def test_the_best_exposure_is_sharp_and_the_stack_is_deep():
    best, stack = (
        [observe(name, seed=seed) for seed in range(50)] for name in ("lsst-best", "lsst10")
    )
    assert np.median([one.seeing for one in best]) == pytest.approx(0.47, abs=0.03)
    assert np.median([one.seeing for one in stack]) == pytest.approx(1.26, abs=0.06)
    gains = [one.sky_noise / hundred.sky_noise for one, hundred in zip(best, stack, strict=True)]
    assert np.median(gains) == pytest.approx(10, rel=0.07)


@pytest.mark.parametrize("beta", [None, 2.5])
def test_a_psf_falls_to_half_at_half_its_width(beta):
    psf = psf_kernel(Psf(fwhm=0.6, beta=beta), 0.6, 0.1)
    centre = len(psf) // 2
    assert psf[centre, centre + 3] / psf[centre, centre] == pytest.approx(0.5)
    assert psf.sum() == pytest.approx(1)


def test_a_supplied_psf_is_used_as_it_is(tmp_path):
    image = np.arange(25.0).reshape(5, 5)
    fits.HDUList([fits.PrimaryHDU(np.ones((3, 3))), fits.ImageHDU(image, name="PSF")]).writeto(
        path := tmp_path / "psf.fits"
    )
    observation = observe("kids", {"psf": {"file": str(path), "extension": "PSF"}})
    np.testing.assert_allclose(observation.psf, image / image.sum(), rtol=1e-6)
    with pytest.raises(InputError, match="several images"):
        observe("kids", {"psf.file": str(path)})
    with pytest.raises(InputError, match="no extension 'VIS'"):
        observe("kids", {"psf.file": str(path), "psf.extension": "VIS"})


@pytest.mark.parametrize(
    ("image", "message"),
    [(np.ones((4, 4)), "odd side"), (np.zeros((3, 3)), "positive sum"), (np.ones(9), "no two-dim")],
)
def test_a_bad_psf_is_refused(tmp_path, image, message):
    fits.writeto(path := tmp_path / "psf.fits", image)
    with pytest.raises(InputError, match=message):
        observe("kids", {"psf.file": str(path)})
