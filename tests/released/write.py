"""Writes `files/`, beside this script, with lensspark 0.1.0 (commit dabe5f9).

Run it with a checkout of that commit as the working directory and as PYTHONPATH. A row of that
release remembers its image's absolute path and time, so both are fixed here.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import lensspark as ls
from lensspark.storage.schemas import SCORES
from tests.toys import append, rows_of, stamps, write_tile

HOME, MODIFIED = Path("/tmp/lensspark-released"), 1_700_000_000
KEPT = Path(__file__).resolve().parent / "files"


def write_inputs():
    _, wcs = write_tile(HOME / "tiles/a.fits", side=64)
    ra, dec = wcs.pixel_to_world_values([20, 42, 60, 400], [20, 42, 20, 30])
    objects = {"id": ["one", "two", "edge", "nowhere"], "ra": ra, "dec": dec}
    extras = {"label": [0, 1, 0, 1], "mag": [20.5, 21.25, 22, 19]}
    pd.DataFrame(objects | extras).to_csv("objects.csv", index=False)

    (HOME / "stamps").mkdir()
    for number, stamp in enumerate([*stamps(3), np.zeros((1, 24, 24), np.float32)]):
        np.save(f"stamps/s{number}.npy", stamp)
    Path("stamps.csv").write_text("id,label\ns0,0\ns1,1\ns2,0\ns3,1\n")
    Path("votes.csv").write_text("id,grader,grade\none,ann,A\ntwo,ann,X\none,bo,B\ns1,bo,C\n")

    others = np.random.default_rng(0).normal(np.arange(120) % 2).round(3)
    pd.DataFrame({"id": [f"obj{n}" for n in range(120)], "score": others}).to_csv(
        "theirs.csv", index=False
    )
    for file in HOME.rglob("*"):
        os.utime(file, (MODIFIED, MODIFIED))


def write_outputs():
    ls.train(append(HOME / "unkept/first", rows_of(stamps(120, 1), 500)), model="hog", out="model")
    tiles = {"catalog": "objects.csv", "size": 24}
    for suffix in ("", ".parquet"):
        ls.ingest("tiles", out=f"cutouts{suffix}", **tiles)
        ls.ingest("stamps", catalog="stamps.csv", out=f"cutouts{suffix}")
        ls.score(f"cutouts{suffix}", model="model", out=f"scores{suffix}")
    ls.score("tiles", model="model", out="direct", **tiles)
    ls.grades("votes.csv", out="labels")
    ls.simulate(survey="kids", count=4, seed=1, set={"size": 24}, out="mocks")

    noisy = stamps(120, 2) + 3 * np.random.default_rng(0).normal(size=(120, 1, 24, 24))
    ls.score(append(HOME / "unkept/second", rows_of(noisy.astype("f4"))), model="model", out="ours")
    ls.ensemble("ours", "theirs.csv", ratio=10, out="both", save="fit.json")


if __name__ == "__main__":
    assert "precision" not in SCORES.names, "this is not the released lensspark"
    HOME.mkdir()
    os.chdir(HOME)
    write_inputs()
    write_outputs()
    shutil.rmtree(KEPT, ignore_errors=True)
    shutil.copytree(HOME, KEPT, ignore=shutil.ignore_patterns("unkept", "lock"))
    shutil.rmtree(HOME)
