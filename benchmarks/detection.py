"""`--detect`: how many of a mock survey's galaxies it lists once, and its speed beside sep's.

Both sides read a Euclid-sized tile from disk and end with measured objects, on all cores with their
workers started. Neither cuts stamps.
"""

import multiprocessing
from dataclasses import replace
from itertools import product

import numpy as np
from astropy.io import fits
from scipy.spatial import KDTree

from benchmarks.detection_baselines import with_sep
from benchmarks.inputs import CORES, print_worker_memory, scratch
from benchmarks.timing import Ratio, best_of
from lensspark.files import find_files
from lensspark.sim.field import draw_field
from lensspark.sim.survey import MockSurvey
from lensspark.spark.ingestion.detection import detect_objects
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.tile_headers import index_tiles
from lensspark.spark.session import get_session
from lensspark.workflows.demo import write_tile

SIDE = 19_200
# sep compares every pair of objects in an image, so it is faster on strips than on a whole tile.
BASELINE_ROWS = 600
GALAXIES = {"euclid-vis": 1000, "kids": 1000, "lsst10": 1000, "lsst-best": 1000, "hst": 100}
SEEDS = range(2001, 2004)
OVERLAP_ARCSEC, MATCH_ARCSEC, FAINTEST = 20, 1, 23


def measure() -> list[Ratio]:
    get_session()
    with scratch() as folder:
        print_completeness(folder)
        return [time_tile(folder / "tile.fits")]


def print_completeness(folder) -> None:
    print(f"| Survey | Galaxies brighter than {FAINTEST} | Listed once | Missed | Listed twice |")
    print("|---|---|---|---|---|")
    for name, count in GALAXIES.items():
        survey = MockSurvey.load(name)
        fields = (draw_field(survey, seed, range(count)) for seed in SEEDS)
        copies = np.concatenate([_count_copies(folder, survey, field) for field in fields])
        once, missed, twice = np.mean(copies == 1), np.sum(copies == 0), np.sum(copies > 1)
        print(f"| `{name}` | {len(copies):,} | {once:.1%} | {missed} | {twice} |")
    print()


def time_tile(tile) -> Ratio:
    survey = MockSurvey.load("euclid-vis")
    field = draw_field(survey, seed=0, indices=range(600))
    repeats = -(-SIDE // len(field.image))
    image = np.tile(field.image, (repeats, repeats))[:SIDE, :SIDE]
    write_tile(tile, replace(field, image=image), survey, ra=53)
    del image
    ours = best_of(lambda: _detect([tile]), 2)
    print_worker_memory()
    shares = [(tile, slice(top, top + BASELINE_ROWS)) for top in range(0, SIDE, BASELINE_ROWS)]
    with multiprocessing.get_context("spawn").Pool(CORES) as pool:
        theirs = best_of(lambda: pool.starmap(with_sep, shares), 2)
    return Ratio(f"Detecting in a {SIDE:,} px tile", "sep, in a pool", ours, theirs, 0.7)


def _detect(paths):
    options = IngestOptions.resolve({"detect": True})
    tiles, _ = index_tiles(find_files(list(map(str, paths)), ()), options)
    return detect_objects(tiles, options)[0].gather()


def _count_copies(folder, survey, field):
    """For each bright galaxy, how many are listed at its place, from four overlapping tiles."""
    wcs = write_tile(folder / "whole.fits", field, survey, ra=53)
    middle, reach = len(field.image) // 2, round(OVERLAP_ARCSEC / 2 / survey.pixel_scale)
    halves = slice(0, middle + reach), slice(middle - reach, None)
    paths = [folder / f"part{number}.fits" for number in range(4)]
    for path, part in zip(paths, product(halves, halves), strict=True):
        fits.writeto(path, field.image[part], wcs[part].to_header(), overwrite=True)
    found = _detect(paths).to_pandas().query("not is_star")
    listed = KDTree(np.column_stack(wcs.world_to_pixel_values(found.ra, found.dec)))
    is_bright = np.array(field.truth["galaxy_magnitude"]) < FAINTEST
    galaxies = np.column_stack([field.x, field.y])[is_bright]
    return listed.query_ball_point(galaxies, MATCH_ARCSEC / survey.pixel_scale, return_length=True)
