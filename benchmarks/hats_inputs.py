"""A HATS catalogue with as many columns as Euclid DR1's, and the tiles that it lies on.

Tiles have Euclid's size on the sky, and overlap as its do, but have only 64 px a side. A leaf
covers a patch of tiles, and its rows run along a space-filling curve, as HEALPix orders them.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from astropy.io import fits

from benchmarks.inputs import CORES

ACROSS, UP, STEP_DEGREES, SIDE = 50, 40, 0.5, 64
TILES, PATCH = ACROSS * UP, 10
COLUMNS, GROUP_ROWS = 483, 200_000
# ECLIPSE's selection. A missing value is NaN, which Spark and DuckDB both rank above any number.
CUTS = (
    "vis_det = 1 AND mu_max > 15 AND NOT isnan(mu_max)"
    " AND mumax_minus_mag > -2.6 AND NOT isnan(mumax_minus_mag)"
    " AND ((flux_detection_total > 2.29087 AND NOT isnan(flux_detection_total))"
    " OR (flux_h_templfit > 3.63078 AND NOT isnan(flux_h_templfit)))"
)


def write_tiles(folder: Path) -> None:
    folder.mkdir()
    rng, scale = np.random.default_rng(0), 32 / 60 / SIDE
    for across, up in product(range(ACROSS), range(UP)):
        ra, dec = _sky(across + 0.5, up + 0.5)
        cards = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": ra, "CRVAL2": dec}
        cards |= dict.fromkeys(["CRPIX1", "CRPIX2"], (SIDE + 1) / 2)
        cards |= {"CD1_1": -scale, "CD2_2": scale, "FILTER": "VIS", "MAGZERO": 24.5}
        pixels = rng.standard_normal((SIDE, SIDE), np.float32)
        fits.writeto(folder / f"tile{across:02}{up:02}.fits", pixels, fits.Header(cards))


def write_catalog(folder: Path, count: int) -> Path:
    patches = list(product(range(0, ACROSS, PATCH), range(0, UP, PATCH)))
    # A tenth of the rows is a tenth of the sky, so that leaves and row groups keep their size.
    patches = patches[: max(1, count // 1_000_000)]
    rows = count // len(patches)
    filler = _filler(rows)

    def write_leaf(number: int) -> None:
        path = folder / f"dataset/Norder=3/Dir=0/Npix={number}/part0.snappy.parquet"
        path.parent.mkdir(parents=True)
        columns = _objects(number, *patches[number], rows)
        columns |= dict(list(filler.items())[: COLUMNS - len(columns)])
        repetitive = [name for name in columns if not name.startswith(("flux", "mu", "ra", "dec"))]
        pq.write_table(pa.table(columns), path, GROUP_ROWS, use_dictionary=repetitive)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(write_leaf, range(len(patches))))
    (folder / "hats.properties").write_text("dataproduct_type=object\n")
    return folder


def _sky(across, up):
    return 40 + across * STEP_DEGREES, -10 + up * STEP_DEGREES


def _objects(leaf: int, across: int, up: int, count: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(leaf)
    curve = np.sort(rng.integers(1 << 48, size=count))
    x, y = (sum((curve >> 2 * n + axis & 1) << n for n in range(24)) / 2**24 for axis in (0, 1))
    x, y = across + PATCH * x, up + PATCH * y
    ra, dec = _sky(x, y)

    def measured(values):
        return np.float32(np.where(rng.random(count) < 0.03, np.nan, values))

    flux = rng.lognormal(-1.26, 1.45, count)
    return {
        "_healpix_29": leaf << 48 | curve,
        "object_id": np.int64(ra * 1e7) * 10**9 + np.int64((dec + 10) * 1e7),
        "ra": ra,
        "dec": dec,
        "tileid": np.int64(x) * 100 + np.int64(y),
        "vis_det": np.int16(rng.random(count) < 0.9),
        "mu_max": measured(rng.normal(22, 2.5, count)),
        "mumax_minus_mag": measured(rng.normal(-1.6, 0.7, count)),
        "flux_detection_total": measured(flux),
        "flux_h_templfit": measured(flux * rng.lognormal(0.4, 0.6, count)),
    }


def _filler(count: int) -> dict[str, pa.Array]:
    """Of eight columns, one is noise, one a flag, and six are bands that few objects have.

    That is 360 bytes a row on disk. DR1 has about 860, which would not fit a scratch folder.
    """
    rng, columns = np.random.default_rng(0), {}
    for n in range(COLUMNS // 8 + 1):
        columns[f"flag_{n}"] = pa.array(np.int16(rng.geometric(0.7, count)))
        columns[f"flux_{n}"] = pa.array(noise := rng.standard_normal(count, np.float32))
        is_covered = (np.arange(count) // 2000 + n) % 20 == 0
        sparse = pa.array(np.where(is_covered, noise, np.float32("nan")))
        columns |= {f"band_{n}_{each}": sparse for each in range(6)}
    return columns
