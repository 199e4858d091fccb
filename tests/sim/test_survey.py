import pytest

from lensspark.errors import InputError
from lensspark.imaging.cutouts import Layout
from lensspark.settings import read_yaml
from lensspark.sim.survey import MockSurvey


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("hst", Layout((1, 300, 300), "float32", ("F606W",), 0.03, (26.5,))),
        ("lsst-best-no-lens-light", Layout((1, 45, 45), "float32", ("g",), 0.18, (28.3,))),
        ("euclid-vis", Layout((1, 100, 100), "float32", ("VIS",), 0.1, (24.6,))),
        ("kids", Layout((1, 41, 41), "float32", ("r",), 0.214, (24.8,))),
    ],
)
def test_presets_state_their_layout(name, layout):
    assert MockSurvey.load(name).layout == layout


def test_a_file_changes_only_what_it_names(tmp_path):
    (tmp_path / "base.yml").write_text("extends: kids\ningest: {size: 41}")
    (tmp_path / "mine.yml").write_text("extends: base.yml\nsimulation: {psf: {fwhm: 1.0}}")
    mine = MockSurvey.load(tmp_path / "mine.yml", ["sources.redshift=2"])
    assert mine == MockSurvey.load("kids", {"psf.fwhm": 1, "sources.redshift": [2, 2]})
    assert mine.psf.beta == 3
    assert read_yaml(tmp_path / "mine.yml", "surveys")["ingest"]["size"] == 41


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: mine.yml", "in a circle"),
        ("extends: euclid-vi", "did you mean 'euclid-vis'"),
        ("ingest: {size: 41}", "no `simulation:` section"),
        ("simulation: {band: r}", "pixel_scale: a value is required"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, text, message):
    (tmp_path / "mine.yml").write_text(text)
    with pytest.raises(InputError, match=message):
        MockSurvey.load(tmp_path / "mine.yml")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("sources.redshift=0.4", r"sources.redshift starts at 0.4 .* in front of its lens"),
        ("deflectors.axis_ratio=[0.5, 1.2]", "deflectors.axis_ratio"),
        ("deflectors.redshift=[0.5, 0.2]", r"deflectors.redshift: write the range as \[low, high"),
        ("sources.components=5", "sources.components"),
        ("sources.images=missing.fits", "sources.images: missing.fits: no such file"),
        ("lens_share=1.5", "lens_share"),
        ("psf.fwhm=null", "psf: give `fwhm`"),
        ("psf.fwhm=20", "psf.fwhm is 20″, wider than the 8.774″ cutout"),
        (
            "non_lenses={elliptical: 0, spiral: 0, ring: 0, merger: 0, edge_on: 0, ordinary: 0}",
            "non_lenses: every kind has weight 0",
        ),
        ("neighbors.density=3", "did you mean 'neighbours'"),
    ],
)
def test_impossible_settings_are_refused_by_name(setting, message):
    with pytest.raises(InputError, match=message):
        MockSurvey.load("kids", [setting])
