import numpy as np
import pytest

from lensspark import InputError
from lensspark.metrics.counts import Counts
from lensspark.metrics.yields import Forecast, Sky


def found(forecast):
    return [each["found"] for each in forecast.yields]


def test_a_survey_that_is_the_test_set_yields_what_sorting_it_does():
    rng, labels = np.random.default_rng(0), np.arange(20_000) < 400
    scores, depths = rng.normal(2.0 * labels), [10, 137, 5000, 20_000]
    forecast = Forecast(Counts.of(scores, labels), Sky.parse(20_000, 49), depths)
    assert found(forecast) == pytest.approx(
        np.cumsum(labels[np.argsort(-scores)])[np.subtract(depths, 1)]
    )
    assert forecast.caveat is None


def test_a_perfect_ranking_finds_a_lens_each_time_and_a_blind_one_finds_its_share():
    labels, sky = np.arange(100_100) < 100, Sky.parse("1e6", 999)
    perfect = Forecast(Counts.of(labels, labels), sky, [100, 1000, 50_000])
    blind = Forecast(Counts.of(0 * labels, labels), sky, [100, 1000, 50_000])
    assert found(perfect) == pytest.approx([100, 1000, 1000])
    assert found(blind) == pytest.approx([0.1, 1, 50])
    assert all(each["interval"][1] <= each["inspect"] for each in perfect.yields)


def test_depths_that_the_test_set_cannot_resolve_get_no_figure():
    labels = np.arange(1100) < 100
    forecast = Forecast(Counts.of(labels, labels), Sky.parse("q1"), [500, 20_000])
    assert forecast.resolution == 10_861
    assert found(forecast) == [None, pytest.approx(497)]
    assert forecast.yields[0]["interval"] == pytest.approx([0, 497])
    assert "A depth of 500 needs 21,722 labelled non-lenses" in repr(forecast)


def test_presets_hold_the_searches_counts():
    skies = [Sky.parse(name) for name in ("Q1", "dr1", "wide")]
    assert [sky.lenses for sky in skies] == pytest.approx([497, 15_072, 110_444], abs=1)
    assert [sky.objects for sky in skies] == [1_086_554, 68_000_000, 241_456_444]
    assert Sky.parse("dr1", ratio=999).lenses == 68_000
    assert Sky.parse(1_086_554).lenses == pytest.approx(497)
    assert skies[2].depths() == [10**3, 10**4, 10**5, 10**6, 10**7]


@pytest.mark.parametrize("survey", ["dr9", "", "nan", "inf", 0, -5, 100.5, "1e30"])
def test_an_impossible_survey_is_refused(survey):
    with pytest.raises(InputError, match="q1, dr1, wide"):
        Sky.parse(survey)
