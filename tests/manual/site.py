"""A small stand-in for each file, table and model that the manual's examples name."""

import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from astropy.io import fits
from astropy.table import Table

import lensspark as ls
from lensspark.models.store import save_model
from lensspark.sim.field import draw_field
from lensspark.sim.survey import MockSurvey
from lensspark.workflows.demo import write_tile
from tests.catalog.hats_folders import write_collection
from tests.cnn.nets import random_cnn
from tests.toys import pixels_of, read

COUNT = 120


def build(site):
    survey = MockSurvey.load("euclid-vis")
    field = draw_field(survey, seed=9, indices=range(COUNT))
    for folder in ("tiles", "stamps", "dr2", "conf"):
        (site / folder).mkdir()
    wcs = write_tile(site / "tiles/tile.fits", field, survey, ra=53)
    ra, dec = wcs.pixel_to_world_values(field.x, field.y)
    ids = [f"g{number}" for number in range(COUNT)]
    objects = pd.DataFrame({"id": ids, "ra": ra, "dec": dec, "label": field.truth["label"]})
    for name in ("galaxies", "objects"):
        Table.from_pandas(objects.assign(mag_r=20.0)).write(site / f"{name}.fits")
    objects.to_csv(site / "labels.csv", index=False)
    wide = {"object_id": ids, "mer_ra": ra, "mer_dec": dec, "mag_r": dec * 0 + 20, "flux_g": dec}
    write_collection(site / "hats", pa.table(wide))
    for name in ("lenscat", "lenses"):
        objects[objects.label == 1][:3].to_csv(site / f"{name}.csv", index=False)

    ls.ingest(site / "tiles", catalog=site / "galaxies.fits", size=100, out=site / "cutouts")
    stamps = read(site / "cutouts").set_index("id").image.map(pixels_of)
    for name, pixels in stamps.items():
        fits.writeto(site / f"stamps/{name}.fits", pixels[0])
    flux = [np.tile(pixels[0, 42:58, 42:58].ravel(), 3) for pixels in stamps]
    pq.write_table(pa.table({"id": list(stamps.index), "flux": flux}), site / "theirs.parquet")
    for name in ("real", "held_out/cutouts"):
        shutil.copytree(site / "cutouts", site / name)
    for seed, (name, count) in enumerate({"mocks": COUNT, "other-mocks": 400}.items()):
        ls.simulate(survey="euclid-vis", count=count, seed=seed, out=site / name)
    _add_rankings(site, objects)
    return np.stack(stamps[:4])


def _add_rankings(site, objects):
    ls.train(site / "mocks", model="polar-hog", out=site / "models/v1")
    ls.train(site / "mocks", model="hog", set={"size": 48}, out=site / "models/v2")
    save_model(random_cnn(100), site / "models/cnn")
    for folder in (site, site / "dr2"):
        ls.score(site / "cutouts", model=site / "models/v1", out=folder / "scores")
        noisy = objects.label + np.random.default_rng(0).normal(size=COUNT)
        objects.assign(score=noisy).to_csv(folder / "theirs.csv", index=False)
        Table.from_pandas(objects.assign(p_cnn=noisy**3)).write(folder / "teams.fits")
    theirs = objects.assign(probs=noisy).rename(columns={"label": "is_lens"})
    theirs.to_csv(site / "their_scores.csv", index=False)
    objects[:20].assign(grader="catalogue").to_csv(site / "round1-a.csv", index=False)
    ls.grades(site / "round1-a.csv", out=site / "labels")
    (site / "conf/search.yml").write_text(
        "{images: tiles, catalog: galaxies.fits, ingest: {size: 100}, model: models/v1,"
        " scores: search/scores, summary: search/summary.json}"
    )
