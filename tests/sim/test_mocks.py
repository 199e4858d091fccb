import subprocess
import sys

import numpy as np
import pytest

from lensspark.errors import InputError
from lensspark.sim import cosmology
from lensspark.sim.field import draw_field
from lensspark.sim.light import FLUX, magnitude
from lensspark.sim.mocks import draw_mocks, is_lens
from lensspark.sim.morphology import KINDS
from lensspark.sim.populations import Galaxy, draw_neighbours
from lensspark.sim.survey import MockSurvey, Neighbours, NonLenses
from lensspark.sim.truth import TRUTH, truth_table

ARCS_ALONE = {"deflectors.light": False, "neighbours.density": 0, "exposures.seconds": 1e9}


@pytest.fixture(scope="module")
def kids():
    return draw_mocks(MockSurvey.load("kids"), 3, range(200))


def test_a_mock_does_not_depend_on_its_batch(kids):
    cutouts, truth = kids
    indices = [131, 4, 77, 4]
    some, their_truth = draw_mocks(MockSurvey.load("kids"), 3, np.array(indices))
    np.testing.assert_array_equal(some.pixels, cutouts.pixels[indices])
    assert truth_table(their_truth) == truth_table(truth).take(indices)
    other, _ = draw_mocks(MockSurvey.load("kids"), -3, indices)
    assert (other.pixels != some.pixels).mean() > 0.99


def test_no_indices_give_an_empty_batch():
    cutouts, truth = draw_mocks(MockSurvey.load("kids"), 0, [])
    assert cutouts.pixels.shape == (0, 1, 41, 41)
    assert truth_table(truth) == TRUTH.empty_table()


@pytest.mark.parametrize(("share", "count"), [(0, 0), (0.02, 2), (0.5, 50), (1, 100)])
@pytest.mark.parametrize("start", [0, 7, 10**9 + 1])
def test_any_run_of_indices_has_its_share_of_lenses(share, count, start):
    assert sum(is_lens(index, share) for index in range(start, start + 100)) == count


def test_truth_is_null_where_it_does_not_apply(kids):
    cutouts, truth = kids
    table = truth_table(truth)
    assert cutouts.pixels.dtype == np.float32
    assert np.isfinite(cutouts.pixels).all()
    assert set(truth["kind"]) == {"lens", *NonLenses.model_fields}
    assert truth["label"].sum() == table["einstein_radius"].null_count == 100
    assert table["source_id"].null_count == 200


def test_every_lens_shows_an_arc_of_its_own_einstein_radius(kids):
    lenses = {name: column[1::2] for name, column in kids[1].items()}
    assert lenses["magnification"].min() >= 3
    assert lenses["arc_snr"].min() >= 20
    assert lenses["arc_contrast"].min() >= 0.15
    physics = (lenses[name] for name in ("velocity_dispersion", "z_lens", "z_source"))
    expected = list(map(cosmology.einstein_radius, *physics))
    np.testing.assert_allclose(lenses["einstein_radius"], expected)


def test_an_unreachable_limit_is_refused():
    with pytest.raises(InputError, match=r"visibility: no arc reaches .*snr=1000000"):
        draw_mocks(MockSurvey.load("lsst-best", ["visibility.snr=1000000", "size=9"]), 0, [1])


def test_the_papers_six_surveys_show_the_same_systems():
    names = [
        f"{name}{light}"
        for name in ("hst", "lsst10", "lsst-best")
        for light in ("", "-no-lens-light")
    ]
    drawn = [draw_mocks(MockSurvey.load(name), 5, range(6)) for name in names]
    for _, truth in drawn:
        for column in ("label", "einstein_radius", "z_lens", "position_angle", "source_magnitude"):
            np.testing.assert_array_equal(truth[column], drawn[0][1][column])
        np.testing.assert_allclose(truth["magnification"], drawn[0][1]["magnification"], rtol=0.05)
        assert set(truth["kind"]) == {"lens", "elliptical"}
        assert np.nanmax(truth["shear"]) == 0


def test_removing_lens_light_takes_away_the_galaxys_magnitude():
    settings = ["deflectors.redshift=0.7", "deflectors.sersic_index=1"]
    lit, truth = draw_mocks(MockSurvey.load("hst", settings), 0, range(2))
    dark, _ = draw_mocks(MockSurvey.load("hst-no-lens-light", settings), 0, range(2))
    measured = 26.5 - 2.5 * np.log10((lit.pixels - dark.pixels).sum(axis=(1, 2, 3)))
    np.testing.assert_allclose(measured, truth["galaxy_magnitude"], atol=0.02)


def test_an_arc_has_its_stated_magnitude():
    cutouts, truth = draw_mocks(MockSurvey.load("euclid-vis", ARCS_ALONE), 0, [1, 3, 5])
    measured = 24.6 - 2.5 * np.log10(cutouts.pixels.sum(axis=(1, 2, 3)))
    np.testing.assert_allclose(measured, truth["arc_magnitude"], atol=0.005)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "ordinary"])
def test_look_alikes_are_as_bright_as_lens_galaxies(kind):
    profiles = KINDS[kind](Galaxy(19.5, 1.0, 4.0, 0.7, 0.3), np.random.default_rng(0))
    assert magnitude(profiles[:, FLUX].sum()) == pytest.approx(19.5)


def test_neighbours_have_their_density_and_stay_put_in_a_wider_field():
    wide, narrow = (
        draw_neighbours(Neighbours(density=100), width, np.random.default_rng(0))
        for width in (300, 20)
    )
    np.testing.assert_allclose(wide[: len(narrow)], narrow)
    assert (np.abs(wide[:, -2:]).max(axis=1) < 150).sum() == pytest.approx(2500, rel=0.06)


def test_a_field_holds_each_system_at_its_position():
    survey = MockSurvey.load(
        "kids", {"neighbours": {"density": 0, "satellites": 0}, "deflectors.off_centre": 0}
    )
    field = draw_field(survey, 0, range(10, 24))
    assert field.image.shape == (216, 216)
    assert field.truth["label"].tolist() == [0, 1] * 7
    for x, y, kind in zip(
        field.x.astype(int), field.y.astype(int), field.truth["kind"], strict=True
    ):
        cutout = field.image[y - 20 : y + 21, x - 20 : x + 21]
        assert cutout.shape == (41, 41)
        if kind in ("elliptical", "edge_on", "spiral"):
            assert cutout.argmax() == cutout.size // 2
    np.testing.assert_array_equal(draw_field(survey, 0, range(10, 24)).image, field.image)


def test_a_field_and_a_cutout_show_the_same_arc():
    survey = MockSurvey.load("lsst10", ARCS_ALONE | {"psf.scatter": 0})
    field, (cutouts, _) = draw_field(survey, 0, [1]), draw_mocks(survey, 0, [1])
    x, y, expected = int(field.x[0]), int(field.y[0]), cutouts.pixels[0, 0]
    cut = field.image[y - 22 : y + 23, x - 22 : x + 23]
    np.testing.assert_allclose(cut, expected, atol=0.001 * expected.max())


def test_importing_the_simulator_leaves_astropy_unloaded():
    code = "import sys, lensspark.sim.painting; sys.exit('astropy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
