"""A wrong option or path is refused before Java starts."""

import shlex

import numpy as np
import pytest

from lensspark.cli import main
from lensspark.models.store import save_model
from lensspark.spark import session
from tests.toys import append, rows_of, stamps, write_tile

TILES = "ingest tiles --catalog objects.csv --out new"
MOCKS = "simulate --survey kids --count 9000 --out new"
SCORE = "score cutouts --model model --out new"
REFUSED = {
    "ingest absent --out new": "absent: no such file",
    r"ingest 'C:\data\stamps' --out new": "as on Windows",
    r"ingest stamps --out 'q1\cutouts'": "as on Windows",
    "ingest stamps --out objects.csv": "is a file",
    "ingest stamps --out tiles": "not a table",
    "ingest stamps --out new --format orc": "delta or parquet",
    "ingest stamps --out new --piece-gb 0": "above 0",
    "ingest stamps --out new --catalog absent.csv": "absent.csv",
    "ingest stamps --out new --label-col grade": "needs a --catalog",
    f"{TILES} --size ten": "ten",
    f"{TILES} --size 24 --id-col nmae": "no column 'nmae'",
    f"{TILES} --size 24 --match sky": "match",
    f"{TILES} --size 24 --survey euclid": "did you mean",
    f"{TILES} --match position": "--size",
    TILES: "--size",
    "simulate --survey kdis --count 9000 --out new": "did you mean 'kids'",
    f"{MOCKS} --count 0": "at least 1",
    f"{MOCKS} --count 1000000000000": "at most 100,000,000",
    f"{MOCKS} --set psf.fhwm=1": "did you mean 'fwhm'",
    f"{MOCKS} --out cutouts": "other cutouts",
    f"{MOCKS} --onto absent": "absent is not",
    f"{MOCKS} --onto cutouts --method s3": "s3",
    f"{MOCKS} --onto cutouts --known absent.csv": "absent.csv",
    f"{MOCKS} --onto cutouts --sigma-col sigma": "sigma",
    "score absent --model model --out new": "absent",
    f"{SCORE} --model absent": "not a model",
    f"{SCORE} --rotations 3": "rotations",
    f"{SCORE} --size 24": "option for images",
    f"{SCORE} --out cutouts": "not a score table",
    "export absent --out ranked.csv": "absent is not",
    "export cutouts --out ranked.xlsx": "must end in",
    "export cutouts --out ranked.csv --top 5": "no scores",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("refusals")
    write_tile(folder / "tiles/a.fits")
    (folder / "stamps").mkdir()
    np.save(folder / "stamps/a.npy", stamps(1)[0])
    (folder / "objects.csv").write_text("id,ra,dec\n1,10,0\n")
    append(folder / "cutouts", rows_of(stamps(4), pixel_scale=0.2, zero_point=(0.0,)))
    save_model(model, folder / "model")
    return folder


@pytest.mark.parametrize("line", REFUSED)
def test_refused_without_java(line, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(session, "_running_session", lambda: None)
    monkeypatch.setattr(session, "_ARRANGED_BY", set())
    monkeypatch.setattr(session, "_start_embedded", lambda: pytest.fail("Java would start"))
    with pytest.raises(SystemExit, match="2"):
        main(shlex.split(line))
    assert REFUSED[line] in capsys.readouterr().err
    assert not (folder / "new").exists()
