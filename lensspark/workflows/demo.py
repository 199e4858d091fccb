"""`demo`: the whole search, on a small mock survey that is written as FITS tiles."""

from os import PathLike
from typing import cast

import numpy as np
import pyarrow as pa
from astropy.io import fits
from astropy.wcs import WCS

from lensspark.catalog.writing import write_rows
from lensspark.console import note
from lensspark.errors import InputError
from lensspark.metrics.evaluation import Evaluation
from lensspark.saving import output_path, replacing
from lensspark.sim.field import Field, draw_field
from lensspark.sim.survey import MockSurvey
from lensspark.stores import AnyPath, any_path
from lensspark.workflows.evaluate import evaluate
from lensspark.workflows.export import export
from lensspark.workflows.ingest import run_ingest
from lensspark.workflows.score import run_score
from lensspark.workflows.simulate import run_simulate
from lensspark.workflows.train import train

_SURVEY = "euclid-vis"
_TILES, _OBJECTS_PER_TILE, _LENS_SHARE = 4, 500, 0.05
_MOCKS = 6000
_MARKER = ".lensspark-demo"


def demo(out: str | PathLike[str]) -> Evaluation:
    """Find the lenses in a mock survey, in the folder `out`, showing the command for each step."""
    folder = output_path(out)
    if folder.is_file() or (any(folder.glob("*")) and not (folder / _MARKER).exists()):
        raise InputError(f"{out} is not empty; give the demo a folder of its own")
    names = ("tiles", "catalog.csv", "cutouts", "mocks", "model", "scores", "ranked.csv")
    tiles, catalog, cutouts, mocks, model, scores, ranked = (f"{folder}/{name}" for name in names)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    note(f"Observing a mock survey: {_TILES} tiles of {_OBJECTS_PER_TILE} galaxies")
    _write_survey(any_path(tiles), any_path(catalog))

    note(f"\n$ lensspark ingest {tiles} --catalog {catalog} --size 10arcsec --out {cutouts}")
    print(run_ingest(tiles, catalog=catalog, size="10arcsec", out=cutouts))
    note(f"\n$ lensspark simulate --survey {_SURVEY} --count {_MOCKS} --out {mocks}")
    print(run_simulate(survey=_SURVEY, count=_MOCKS, out=mocks))
    note(f"\n$ lensspark train {mocks} --model polar-hog --out {model}")
    trained = train(mocks, model="polar-hog", out=model)
    note(f"\n$ lensspark score {cutouts} --model {model} --out {scores}")
    print(run_score(cutouts, model=model, out=scores))
    report = f"{folder}/report.html"
    note(f"\n$ lensspark evaluate {scores} --model {model} --ratio 2200 --report {report}")
    print(evaluation := evaluate(scores, model=trained, ratio=2200, report=report))
    note(f"\n$ lensspark export {scores} --model {model} --out {ranked}")
    export(scores, model=trained, out=ranked)
    return cast(Evaluation, evaluation)


def _write_survey(tiles: AnyPath, catalog: AnyPath) -> None:
    survey = MockSurvey.load(_SURVEY, {"lens_share": _LENS_SHARE})
    batches = []
    for number in range(_TILES):
        indices = range(number * _OBJECTS_PER_TILE, (number + 1) * _OBJECTS_PER_TILE)
        # Another seed than the training mocks', so that the two share no galaxy.
        field = draw_field(survey, seed=1, indices=indices)
        wcs = write_tile(tiles / f"tile{number}.fits", field, survey, ra=53 + number / 10)
        ra, dec = wcs.pixel_to_world_values(field.x, field.y)
        truth = {name: field.truth[name] for name in ("label", "kind")}
        batches.append(pa.record_batch({"id": np.array(indices), "ra": ra, "dec": dec, **truth}))
    write_rows(batches, batches[0].schema, catalog)


def write_tile(path: AnyPath, field: Field, survey: MockSurvey, ra: float) -> WCS:
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], [ra, -28]
    wcs.wcs.crpix = (np.array(field.image.shape) + 1) / 2
    wcs.wcs.cdelt = np.array([-1, 1]) * survey.pixel_scale / 3600
    header = wcs.to_header()
    header.update(FILTER=survey.band, MAGZERO=survey.zero_point)
    with replacing(path) as draft:
        fits.writeto(draft, field.image, header)
    return wcs
