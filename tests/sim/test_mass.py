import numpy as np
import pytest
from astropy import constants, units
from astropy.cosmology import FlatLambdaCDM

from benchmarks.lenstronomy_model import MASS, mass_arguments
from lensspark.sim import cosmology
from lensspark.sim.mass import Lens, caustic_point, trace_rays

LENSES = [
    Lens(1.0),
    Lens(1.4, 0.5, 0.7),
    Lens(0.8, 0.2, 2.5, 0.1, -0.2, 0.08, -0.05),
    Lens(2.5, 0.97, 1.0, 0.0, 0.0, -0.1, 0.02),
]


@pytest.mark.parametrize("lens", LENSES)
def test_deflections_match_lenstronomy(lens):
    x, y = np.random.default_rng(0).uniform(-5, 5, (2, 2000)).astype(np.float32)
    expected = MASS.ray_shooting(x.astype(float), y.astype(float), mass_arguments(lens))
    np.testing.assert_allclose(trace_rays(lens, x, y), expected, atol=1e-4)


def test_a_ray_through_the_centre_is_not_deflected():
    zero = np.zeros(1, np.float32)
    np.testing.assert_allclose(trace_rays(Lens(1.0, 0.6), zero, zero), 0, atol=1e-6)


@pytest.mark.parametrize("lens", LENSES[1:])
@pytest.mark.parametrize("azimuth", [0.3, 2.0, 4.5])
def test_the_caustic_is_where_magnification_diverges(lens, azimuth):
    radii = np.linspace(0.1, 5, 20_000)
    x, y = lens.x + radii * np.cos(azimuth), lens.y + radii * np.sin(azimuth)
    critical = np.abs(MASS.magnification(x, y, mass_arguments(lens))).argmax()
    expected = MASS.ray_shooting(x[critical], y[critical], mass_arguments(lens))
    np.testing.assert_allclose(caustic_point(lens, azimuth), expected, atol=2e-3)


@pytest.mark.parametrize(("z_lens", "z_source"), [(0.05, 0.3), (0.5, 2.0), (1.0, 6.0)])
def test_distances_match_astropy(z_lens, z_source):
    universe = FlatLambdaCDM(H0=70, Om0=0.3)
    ratio = 1 - universe.comoving_distance(z_lens) / universe.comoving_distance(z_source)
    radians = 4 * np.pi * (250 * units.km / units.s / constants.c) ** 2 * ratio
    expected = (radians.decompose() * units.rad).to_value("arcsec")
    assert cosmology.einstein_radius(250, z_lens, z_source) == pytest.approx(expected, rel=1e-4)
    assert cosmology.distance_modulus(z_lens) == pytest.approx(universe.distmod(z_lens).value)
    per_kpc = universe.arcsec_per_kpc_proper(z_lens).value
    assert cosmology.arcsec_per_kpc(z_lens) == pytest.approx(per_kpc, rel=1e-4)


def test_a_typical_lens_has_the_textbook_einstein_radius():
    assert cosmology.einstein_radius(250, 0.5, 2.0) == pytest.approx(1.145, abs=0.005)
