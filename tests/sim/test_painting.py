from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits

from lensspark.errors import InputError
from lensspark.imaging.cutouts import Cutouts, Layout, crop_centre
from lensspark.sim import cosmology
from lensspark.sim.hosts import band_wavelength
from lensspark.sim.mocks import draw_mocks
from lensspark.sim.painting import paint_arcs, real_source_ids
from lensspark.sim.survey import MockSurvey
from lensspark.sim.truth import truth_table

PLAIN = {
    "lens_share": 0,
    "non_lenses": dict.fromkeys(["spiral", "ring", "merger", "edge_on", "ordinary"], 0),
    "neighbours": {"density": 0, "satellites": 0},
    "deflectors.misalignment": 0,
    "deflectors.redshift": [0.35, 0.55],
    "exposures.sky_scatter": 0,
    "psf.scatter": 0,
}
SURVEY = MockSurvey.load("kids", PLAIN)
SEEDS = range(12)


@pytest.fixture(scope="module")
def drawn():
    return draw_mocks(SURVEY, 0, SEEDS)


@pytest.fixture(scope="module")
def hosts(drawn):
    return drawn[0]


@pytest.fixture(scope="module")
def with_images(tmp_path_factory):
    squared = (np.indices((31, 31)) - 15.0) ** 2
    blobs = [fits.ImageHDU(np.exp(-squared[0] / width - squared[1] / 8)) for width in (3, 6, 9, 12)]
    path = tmp_path_factory.mktemp("sources") / "blobs.fits"
    fits.HDUList([fits.PrimaryHDU(), *blobs]).writeto(path)
    return MockSurvey.load("kids", PLAIN | {"sources.images": str(path)})


def rescaled(hosts, factor, **layout):
    return Cutouts(hosts.pixels * np.float32(factor), replace(hosts.layout, **layout))


def added_light(hosts, survey=SURVEY, seeds=SEEDS):
    painted, truth = paint_arcs(hosts, survey, "s2", seeds)
    assert painted.layout == hosts.layout
    assert painted.pixels.dtype == hosts.pixels.dtype
    return painted.pixels.astype(float) - hosts.pixels, truth


@pytest.mark.parametrize("zero_point", [24.8, 31.4])
def test_flux_and_noise_are_right_at_any_zero_point(hosts, zero_point):
    factor = 10 ** (0.4 * (zero_point - 24.8))
    hosts = rescaled(hosts, factor, zero_point=(zero_point,))
    added, truth = added_light(hosts)
    measured = zero_point - 2.5 * np.log10(added.sum(axis=(1, 2, 3)))
    np.testing.assert_allclose(measured, truth["arc_magnitude"], atol=0.03)

    # Far longer exposures draw the same arcs without their photon noise.
    arcs, _ = added_light(
        hosts, MockSurvey.load("kids", PLAIN | {"exposures.seconds": 1e12, "visibility.snr": 0})
    )
    noisy, _ = added_light(hosts, MockSurvey.load("kids", PLAIN | {"visibility.snr": 0}))
    electrons_per_unit, kept_by_resampling = 5 * 360 * 2.5 / factor, 0.6
    expected = kept_by_resampling * arcs.sum() / electrons_per_unit
    assert ((noisy - arcs) ** 2).sum() == pytest.approx(expected, rel=0.15)


def test_hosts_that_state_nothing_are_scaled_by_their_noise(hosts):
    bare = rescaled(hosts, 1e-10, zero_point=None, pixel_scale=None, bands=None)
    added, truth = added_light(bare)
    measured = 24.8 - 2.5 * np.log10(added.sum(axis=(1, 2, 3)) / 1e-10)
    np.testing.assert_allclose(measured, truth["arc_magnitude"], atol=0.15)


def test_pixels_away_from_the_arc_are_untouched():
    survey = MockSurvey.load("euclid-vis", PLAIN | {"sources.sersic_index": 0.5, "size": 160})
    added, _ = added_light(draw_mocks(survey, 0, range(3))[0], survey, range(3))
    assert np.abs(added[:, :, :10, :10]).max() < 1e-6


def test_a_painting_depends_only_on_its_host_and_seed(hosts):
    before = hosts.pixels.copy()
    whole, truth = paint_arcs(hosts, SURVEY, "s2", SEEDS)
    part, its_truth = paint_arcs(Cutouts(hosts.pixels[[7, 2]], hosts.layout), SURVEY, "s2", [7, 2])
    np.testing.assert_array_equal(part.pixels, whole.pixels[[7, 2]])
    assert truth_table(its_truth) == truth_table(truth).take([7, 2])
    np.testing.assert_array_equal(hosts.pixels, before)


def test_bad_pixels_stay_bad_and_blanks_stay_unpainted(hosts):
    pixels = hosts.pixels.copy()
    pixels[0, 0, 20, 20], pixels[1, 0, :9], pixels[2, 0, 5, 5] = np.nan, np.nan, np.inf
    pixels[3], pixels[4] = np.nan, 0
    layout = replace(hosts.layout, zero_point=None)
    painted, truth = paint_arcs(Cutouts(pixels, layout), SURVEY, "s2", SEEDS)
    np.testing.assert_array_equal(np.isfinite(painted.pixels), np.isfinite(pixels))
    np.testing.assert_array_equal(painted.pixels[3:5], pixels[3:5])
    assert truth["kind"][:6].tolist() == ["s2", "s2", "s2", "host", "host", "s2"]


def test_pixels_masked_with_zero_stay_zero(hosts):
    pixels = hosts.pixels.copy()
    pixels[..., :15] = 0
    added, truth = added_light(Cutouts(pixels, hosts.layout))
    assert not added[..., :15].any()
    assert truth["label"].all()


def test_whole_number_hosts_on_a_bright_sky_keep_their_type(hosts):
    pixels = np.rint(hosts.pixels * 1000 + 500).astype(np.int16)
    added, truth = added_light(
        Cutouts(pixels, replace(hosts.layout, dtype="int16", zero_point=(32.3,)))
    )
    measured = 32.3 - 2.5 * np.log10(added.sum(axis=(1, 2, 3)))
    np.testing.assert_allclose(measured, truth["arc_magnitude"], atol=0.04)


def test_sources_are_blue(hosts):
    layout = Layout((3, 41, 41), "float32", ("i", "r", "g"), 0.214, (24.8, 24.8, 27.3))
    pixels = hosts.pixels * np.float32([1.5, 1, 3])[:, None, None]
    added, truth = added_light(Cutouts(pixels, layout))
    i, r, g = (layout.zero_point - 2.5 * np.log10(added.sum(axis=(2, 3)))).T
    np.testing.assert_allclose(r, truth["arc_magnitude"], atol=0.03)
    assert -0.2 < (g - i).min() < 0.2 < (g - i).max() < 0.65


@pytest.mark.parametrize(
    ("name", "nm"), [("DES_G", 480), ("NIR-Y", 1020), ("F814W", 814), ("F160W", 1600), ("2", None)]
)
def test_band_names_give_wavelengths(name, nm):
    assert band_wavelength(name) == nm


def test_s1_shapes_the_mass_like_the_light(drawn, with_images):
    hosts, real = drawn
    _, truth = paint_arcs(hosts, with_images, "s1", SEEDS)
    np.testing.assert_allclose(truth["axis_ratio"], real["axis_ratio"], atol=0.12)
    error = (truth["position_angle"] - real["position_angle"] + 90) % 180 - 90
    assert np.abs(error[real["axis_ratio"] < 0.85]).mean() < 5


def test_catalogue_values_are_used_and_missing_ones_drawn(hosts):
    dispersions = [300, np.nan, -99, 20, 300, 400, *[280] * 6]
    redshifts = [0.3, 0.3, np.nan, 0.3, 5.0, 1.2, *[0.4] * 6]
    _, truth = paint_arcs(hosts, SURVEY, "s2", SEEDS, dispersions, redshifts, seeing=[0.9] * 12)
    assert truth["label"][:6].tolist() == [1, 1, 1, 0, 0, 1]
    assert truth["einstein_radius"][0] == cosmology.einstein_radius(300, 0.3, truth["z_source"][0])
    assert 220 < truth["velocity_dispersion"][1:3].min() < 370
    assert truth["z_source"][5] > 1.3
    assert truth["seeing"][0] == 0.9
    with pytest.raises(InputError, match="seeing 700 is wider"):
        paint_arcs(hosts, SURVEY, "s2", SEEDS, seeing=[700] * 12)


def test_each_host_takes_only_its_own_sources(hosts, with_images):
    assert real_source_ids(with_images) == [1, 2, 3, 4]
    _, truth = paint_arcs(hosts, with_images, "s1", SEEDS, source_ids=[[1, 2], 4] * 6)
    assert set(truth["source_id"][::2]) == {1, 2}
    assert set(truth["source_id"][1::2]) == {4}
    assert set(paint_arcs(hosts, with_images, "s2", SEEDS)[1]["source_id"]) == {None}
    with pytest.raises(InputError, match=r"source_ids: \[9\]"):
        paint_arcs(hosts, with_images, "s1", SEEDS, source_ids=[9] * 12)


@pytest.mark.parametrize(
    ("layout", "method", "seeds", "message"),
    [
        (Layout((3, 41, 41), "uint8"), "s2", [0], "8-bit"),
        (Layout((1, 41, 30), "float32"), "s2", [0], "30 × 41"),
        (Layout((1, 41, 41), "float32"), "s1", [0], "set sources.images"),
        (Layout((1, 41, 41), "float32"), "s3", [0], "choose s1 or s2"),
        (Layout((1, 41, 41), "float32"), "s2", [0, 1], "2 values for 1 hosts"),
    ],
)
def test_what_cannot_be_painted_is_refused(layout, method, seeds, message):
    hosts = Cutouts(np.ones((1, *layout.shape), layout.dtype), layout)
    with pytest.raises(InputError, match=message):
        paint_arcs(hosts, SURVEY, method, seeds)


def test_real_kids_galaxies_take_real_sources(real_data, cosmos):
    paths = sorted((real_data / "kids/tiles").iterdir())[:30]
    pixels = np.array([crop_centre(fits.getdata(path), 41)[None] for path in paths], np.float32)
    hosts = Cutouts(pixels, Layout((1, 41, 41), "float32"))
    survey = MockSurvey.load("kids", {"sources.images": cosmos})
    painted, truth = paint_arcs(hosts, survey, "s1", range(30))
    lenses = truth["label"] == 1
    assert lenses.sum() >= 27
    measured = 24.8 - 2.5 * np.log10((painted.pixels - pixels)[lenses].sum(axis=(1, 2, 3)))
    assert np.median(measured - truth["arc_magnitude"][lenses]) == pytest.approx(0, abs=0.15)
