"""Everything that is not a table, written to a bucket and read back.

LENSSPARK_TEST_BUCKETS can list more buckets to try, such as an emulator's, with spaces between.
"""

import gzip
import io
import json
import os
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from astropy.io import fits
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import CommitFailedError

import lensspark as ls
from lensspark.files import find_files
from lensspark.models.cnn.checkpoints import Checkpoint
from lensspark.models.store import fingerprint_of, load_model, save_model
from lensspark.saving import output_path, refuse_overwriting, replacing
from lensspark.settings import read_yaml
from lensspark.sim.psf import psf_kernel
from lensspark.sim.survey import Psf
from lensspark.stores import any_path, delta_options
from lensspark.workflows.score import run_score
from tests.s3 import s3_bucket, s3_environment  # noqa: F401
from tests.toys import append, rows_of, stamps, toy_model


@pytest.fixture(params=["disk", "s3", *os.environ.get("LENSSPARK_TEST_BUCKETS", "").split()])
def place(request, tmp_path):
    """A folder that does not exist yet."""
    if request.param == "s3":
        return f"{request.getfixturevalue('s3_bucket')}/my search"
    return f"{tmp_path if request.param == 'disk' else request.param}/{uuid4().hex}"


@pytest.fixture(scope="module")
def scores(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("search")
    run_score(append(folder / "cutouts", rows_of(stamps(12))), model=model, out=folder / "scores")
    return folder / "scores"


def names_in(folder):
    return sorted(path.name for path in any_path(folder).glob("*"))


def test_a_file_appears_whole_or_not_at_all(place):
    def write(text, then):
        with replacing(path) as draft:
            draft.write_text(text)
            then()

    path = output_path(f"{place}/a.txt")
    write("first", dict)
    with pytest.raises(KeyError):
        write("half", {}.popitem)
    assert path.read_text() == "first"
    write("second", dict)
    assert (path.read_text(), names_in(place)) == ("second", ["a.txt"])
    assert [file.path for file in find_files([place], (".txt",))] == [f"{place}/a.txt"]


def test_a_model_replaces_an_earlier_one(place, model):
    save_model(toy_model(seed=1), output_path(place))
    save_model(model, output_path(place))
    assert load_model(place).fingerprint == fingerprint_of(place) == model.fingerprint
    assert names_in(place) == ["card.json", f"weights-{model.fingerprint}.safetensors"]


def test_a_model_spares_other_files(place, model):
    with replacing(any_path(f"{place}/notes.txt")) as draft:
        draft.write_text("mine")
    with pytest.raises(ls.InputError, match=f"{place} exists and is not a model"):
        save_model(model, output_path(place))


def test_a_model_in_a_mistyped_bucket_says_so(s3_bucket):  # noqa: F811
    for read in (load_model, fingerprint_of):
        with pytest.raises(ls.InputError, match="no such bucket"):
            read(f"{s3_bucket}x/model")


def test_a_checkpoint_resumes(place):
    file = any_path(f"{place}/checkpoint.safetensors")
    assert not Checkpoint.resume(file, "key").history
    Checkpoint("key", [{"loss": 1.0}], {"weight": np.ones(3)}).save(file)
    resumed = Checkpoint.resume(file, "key")
    resumed.latest["weight"] += 1
    assert (resumed.history, resumed.latest["weight"].sum()) == ([{"loss": 1.0}], 6)


def test_settings_extend_a_file_nearby(place):
    files = {"base.yml": "extends: hog\nC: 7", "mine/a.yml": "extends: ../base.yml\nseed: 3"}
    for name, text in files.items():
        with replacing(any_path(f"{place}/{name}")) as draft:
            draft.write_text(text)
    expected = read_yaml("hog", "models") | {"C": 7, "seed": 3}
    assert read_yaml(f"{place}/mine/a.yml", "models") == expected


def test_a_gzipped_psf_is_read(place):
    fits.writeto(content := io.BytesIO(), np.ones((3, 3)))
    with replacing(any_path(f"{place}/psf.fits.gz")) as draft:
        draft.write_bytes(gzip.compress(content.getvalue()))
    kernel = psf_kernel(Psf(file=f"{place}/psf.fits.gz"), 1, 1)
    np.testing.assert_allclose(kernel, np.full((3, 3), 1 / 9))


def test_exports_reports_and_plots(place, scores):
    path = ls.export(scores, out=f"{place}/ranked.csv", top=5)
    ls.evaluate(scores, report=f"{place}/report.html")
    ls.selection(scores, by="ra", out=f"{place}/found.fits", plot=f"{place}/found.png")
    assert str(path) == f"{place}/ranked.csv"
    assert len(pd.read_csv(io.BytesIO(path.read_bytes()))) == 5
    assert names_in(place) == ["found.fits", "found.png", "ranked.csv", "report.html"]


def test_a_second_round_replaces_the_subjects(place, scores):
    outs = [f"{place}/{name}" for name in ("list.csv", "page.html", "subjects")]
    ls.candidates(scores, top=5, out=outs)
    ls.candidates(scores, top=2, out=outs)
    manifest = pd.read_csv(io.BytesIO(any_path(f"{place}/subjects/manifest.csv").read_bytes()))
    pictures = manifest.filter(like="image_").to_numpy().ravel()
    assert len(manifest) == 2
    assert names_in(outs[2]) == sorted([*pictures, "manifest.csv"])
    assert names_in(place) == ["list.csv", "page.html", "subjects"]


@pytest.mark.slow
def test_a_study_keeps_its_models_and_runs_and_resumes(place, tmp_path, capsys):
    plan = {
        "tables": {"rings": str(append(tmp_path / "rings", rows_of(stamps(60))))},
        "each": {"set": {"max_iterations": 5}},
        "variants": {"folded": {"train": ["rings"], "test": "rings", "folds": 2}},
    }
    with replacing(any_path(f"{place}/plan.yml")) as draft:
        draft.write_text(json.dumps(plan))
    first = ls.study(f"{place}/plan.yml", out=place)
    assert "Training" in capsys.readouterr().err
    pd.testing.assert_frame_equal(ls.study(f"{place}/plan.yml", out=place), first)
    assert "Training" not in capsys.readouterr().err
    assert names_in(f"{place}/plan") == ["runs.csv", "summary.csv"]


@pytest.mark.slow
def test_train_saves_a_model_and_ensemble_a_fit(place, tmp_path):
    cutouts = append(tmp_path / "cutouts", rows_of(stamps(120)))
    trained = ls.train(cutouts, out=f"{place}/model", set={"max_iterations": 5})
    assert fingerprint_of(f"{place}/model") == trained.fingerprint
    members = [tmp_path / "a", tmp_path / "b"]
    for seed, member in enumerate(members):
        run_score(cutouts, model=toy_model(seed), out=member)
    fit = f"{place}/fit.json"
    fitted = ls.ensemble(*members, out=tmp_path / "fitted", save=fit, ratio=100)
    again = ls.ensemble(*members, out=tmp_path / "again", using=fit)
    assert sorted(again.select("logit").collect()) == sorted(fitted.select("logit").collect())


def test_of_two_commits_of_one_version_only_the_first_lands(place):
    options = delta_options(place)
    write_deltalake(place, pa.table({"n": [1, 2]}), storage_options=options)
    first, second = (DeltaTable(place, storage_options=options) for _ in range(2))
    first.delete("n = 1")
    with pytest.raises(CommitFailedError):
        second.delete("n = 2")
    assert len(list(any_path(place).glob("_delta_log/*.json"))) == 2


def test_an_output_inside_a_table_is_refused(place):
    write_deltalake(f"{place}/t", pa.table({"n": [1]}), storage_options=delta_options(place))
    with pytest.raises(ls.InputError, match=f"inside the table {place}/t, where VACUUM"):
        output_path(f"{place}/t/lists/a.csv")
    assert str(output_path(f"{place}/t.csv")) == f"{place}/t.csv"


def test_an_input_is_recognised_in_any_spelling():
    refuse_overwriting("s3://survey/scores.csv", ["s3://survey/scores", "gs://survey", None])
    with pytest.raises(ls.InputError, match="is being read"):
        refuse_overwriting("s3://survey/scores/a.csv", ["s3a://survey/scores/"])
