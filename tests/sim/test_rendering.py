from functools import partial

import numpy as np
import pytest
from scipy.signal import convolve2d

from benchmarks.lenstronomy_model import image_model, light_arguments, mass_arguments
from lensspark.imaging.cutouts import crop_centre
from lensspark.sim.light import sersic_brightness, sersics
from lensspark.sim.mass import Lens
from lensspark.sim.observing import draw_observation
from lensspark.sim.psf import convolve
from lensspark.sim.rendering import render_arcs, render_galaxies
from lensspark.sim.survey import MockSurvey

LENS = Lens(1.1, 0.65, 0.6, 0.02, -0.03, 0.05, -0.03)
SOURCE = sersics([1, 0.3], [0.2, 0.05], [2, 0.7], [0.5, 0.8], [1, 2], [0.1, 0.2], [0.05, -0.1])
GALAXIES = sersics([50, 10], [0.8, 0.3], [4, 1], [0.7, 0.15], [0.6, 2], [0.02, 1.1], [-0.03, -0.9])


@pytest.mark.filterwarnings("ignore::DeprecationWarning:lenstronomy")
@pytest.mark.parametrize(
    ("name", "size", "samples"),
    [("hst", 110, 6), ("euclid-vis", 40, 14), ("lsst-best", 25, 24), ("kids", 21, 20)],
)
def test_noiseless_images_match_lenstronomy_to_a_hundredth_of_the_peak(name, size, samples):
    observation = draw_observation(MockSurvey.load(name), np.random.default_rng(0))
    padded = size + len(observation.psf) - 1
    model = image_model(padded, observation.pixel_scale, observation.psf, samples, 2, 2)
    pairs = [
        (
            observation.see_arcs(LENS, partial(sersic_brightness, SOURCE), size),
            model.source_surface_brightness(light_arguments(SOURCE), mass_arguments(LENS)),
        ),
        (
            observation.see_galaxies(GALAXIES, size),
            model.lens_surface_brightness(light_arguments(GALAXIES)),
        ),
    ]
    for ours, theirs in pairs:
        expected = crop_centre(theirs, size)
        np.testing.assert_allclose(ours, expected, atol=0.01 * expected.max())
        assert ours.sum() == pytest.approx(expected.sum(), rel=0.01)


@pytest.mark.parametrize(
    ("radius", "index", "axis_ratio"),
    [(0.03, 0.5, 1), (0.1, 1, 0.3), (0.6, 1, 0.12), (0.2, 4, 0.7)],
)
def test_a_galaxy_keeps_its_flux_however_small_or_thin(radius, index, axis_ratio):
    galaxy = sersics(7, radius, index, axis_ratio, 0.1, 0.03, -0.08)
    assert render_galaxies(galaxy, 151, 0.2, 1e-9).sum() == pytest.approx(7, rel=0.015)


def test_a_galaxy_far_outside_the_image_adds_nothing():
    galaxies = sersics([1, 1], 0.2, 1, x=[-40, 40], y=[3, 50])
    assert not render_galaxies(galaxies, 20, 0.1, 1e-6).any()


def test_a_small_source_has_the_magnification_of_a_point():
    source = partial(sersic_brightness, sersics(1, 0.04, 0.5, x=0.4))
    assert render_arcs(Lens(1.0), source, 45, 0.18).sum() == pytest.approx(2 / 0.4, rel=0.01)


def test_convolution_matches_scipy():
    rng = np.random.default_rng(0)
    image, weights = rng.random((70, 61), np.float32), rng.random((7, 7), np.float32)
    expected = convolve2d(image, weights, "valid")
    np.testing.assert_allclose(convolve(image, weights), expected, rtol=1e-5)
