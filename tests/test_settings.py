import pytest

from lensspark import InputError
from lensspark.models.linear import LinearConfig
from lensspark.workflows.studies.plan import Study


@pytest.mark.parametrize("changes", [["descriptor.scales=2"], {"descriptor": {"scales": 2}}])
def test_a_change_to_one_key_keeps_the_rest_of_its_section(changes):
    descriptor = LinearConfig.load("polar-hog", changes).descriptor
    assert (descriptor.kind, descriptor.scales) == ("polar-hog", 2)


def test_a_file_saved_on_windows_extends_a_preset(tmp_path):
    (tmp_path / "mine.yml").write_bytes(b"\xef\xbb\xbfextends: polar-hog\r\nC: 1e-3\r\n")
    config = LinearConfig.load(tmp_path / "mine.yml")
    assert (config.C, config.descriptor.kind) == (0.001, "polar-hog")


def test_variants_take_what_they_do_not_say_from_each(tmp_path):
    (tmp_path / "study.yml").write_text(
        "tables: {t: {simulate: {survey: kids, count: 2e4}}}\n"
        "each: {train: [t], test: t, folds: 2, set: {C: 7}}\n"
        "variants: {plain: , small: {set: {size: 16}, sweep: {train_size: [1e3]}}}"
    )
    runs = Study.load(tmp_path / "study.yml", ()).runs()
    assert {(run.name, run.config.C, run.train_size) for run in runs} == {
        ("plain", 7, None),
        ("small", 7, 1000),
    }
    with pytest.raises(InputError, match="seeds"):
        Study.load(tmp_path / "study.yml", {"each.sweep.seed": [1, 2]})
