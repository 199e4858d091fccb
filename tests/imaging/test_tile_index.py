import tempfile
from pathlib import Path

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from hypothesis import given, settings
from hypothesis import strategies as st

from lensspark.imaging.size import Size
from lensspark.imaging.tile_index import TileIndex
from tests.imaging.sky import listed, noise, sky_header, tiles_in, write_image

SIP = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 3, "B_ORDER": 3}
TPV = {"CTYPE1": "RA---TPV", "CTYPE2": "DEC--TPV", "PV1_1": 1.0, "PV2_1": 1.0}
PROJECTIONS = {
    "tan": {},
    "fk5": {"RADESYS": "FK5", "EQUINOX": 1975.0},
    "galactic": {"CTYPE1": "GLON-TAN", "CTYPE2": "GLAT-TAN"},
    "dec first": {"CTYPE1": "DEC--TAN", "CTYPE2": "RA---TAN", "CRVAL1": 2.0, "CRVAL2": 150.0},
    # These polynomials turn back just beyond the image, so some positions have no pixel at all.
    "sip": SIP | {"B_0_3": -1.7e-4},
    "tpv": TPV | {"PV2_7": -5.5e4},
}


def tiles_of(folder, headers):
    files = [write_image(folder / f"{n}.fits", noise(), header) for n, header in enumerate(headers)]
    return [tile for file in files for tile in tiles_in([file])]


def brute_force(headers, sky, side):
    """(tile, padded) for each object, by trying every tile."""
    margins = np.full((len(headers), len(sky)), -np.inf)
    for margin, header in zip(margins, headers, strict=True):
        for row, (x, y) in enumerate(zip(*WCS(header).world_to_pixel(sky), strict=True)):
            if -0.5 < x <= 79.5 and -0.5 < y <= 59.5:
                left, top = np.ceil([x - side / 2, y - side / 2])
                margin[row] = min(left, top, 80 - left - side, 60 - top - side)
    best = margins.max(axis=0)
    return np.where(best > -np.inf, margins.argmax(axis=0), -1), (best > -np.inf) & (best < 0)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    ra=st.sampled_from([0.0, 359.9999, 150.0]),
    dec=st.sampled_from([0.0, 90.0, -89.999, 45.0]),
    side=st.integers(1, 40),
    seed=st.integers(0, 1000),
)
def test_assignment_equals_brute_force_in_any_order(ra, dec, side, seed):
    random = np.random.default_rng(seed)
    field = WCS(sky_header(ra, dec))
    centres = field.pixel_to_world(*random.uniform(-20, 100, (2, 4)))
    headers = [sky_header(c.ra.deg, c.dec.deg, angle=random.uniform(0, 360)) for c in centres]
    headers.append(headers[0])
    sky = field.pixel_to_world(*random.uniform(-60, 140, (2, 200)))
    with tempfile.TemporaryDirectory() as folder:
        tiles = tiles_of(Path(folder), headers)
    expected, padded = brute_force(headers, sky, side)

    tile_order, rows = random.permutation(5), random.permutation(200)
    index = TileIndex([tiles[number] for number in tile_order])
    found = index.assign(sky.ra.deg[rows], sky.dec.deg[rows], Size.parse(side))
    assert np.array_equal(np.where(found.tile < 0, -1, tile_order[found.tile]), expected[rows])
    assert np.array_equal(found.padded, padded[rows])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cards", PROJECTIONS.values(), ids=PROJECTIONS)
def test_frames_and_distortions(tmp_path, cards):
    header = sky_header(**cards)
    x, y = np.random.default_rng(0).uniform((0, 3), (79, 56), (100, 2)).T
    inside = WCS(header).pixel_to_world(x, y).icrs
    undistorted = sky_header(**{key: cards[key] for key in cards if key not in ("B_0_3", "PV2_7")})
    beyond = WCS(undistorted).pixel_to_world(39.5, np.array([-12, 62, 70, 74, 110, 5000])).icrs
    ra, dec = np.r_[beyond.ra.deg, inside.ra.deg], np.r_[beyond.dec.deg, inside.dec.deg]
    found = TileIndex(tiles_of(tmp_path, [header])).assign(ra, dec, Size.parse(5))
    assert found.tile.tolist() == [-1] * 6 + [0] * 100
    np.testing.assert_allclose([found.x[6:], found.y[6:]], [x, y], atol=1e-4)


def test_an_object_near_an_edge_goes_to_the_neighbour_or_is_padded(tmp_path):
    headers = [sky_header(), sky_header(CRPIX1=80.5)]
    tiles = tiles_of(tmp_path, headers)
    ra, dec = WCS(headers[0]).all_pix2world([5], [30], 0)
    for count, expected in (1, (0, 5, 30, 1)), (2, (1, 45, 30, 0)):
        found = TileIndex(tiles[:count]).assign(ra, dec, Size.parse(21))
        assert np.ravel(found) == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_impossible_positions_are_on_no_tile(tmp_path):
    index, size = TileIndex(tiles_of(tmp_path, [sky_header()])), Size.parse(5)
    found = index.assign([np.nan, 150, np.inf, 330, 330, -210], [2, np.nan, 2, -2, 178, 2], size)
    assert found.tile.tolist() == [-1, -1, -1, -1, -1, 0]
    assert np.isnan(found.x[:5]).all()
    assert not found.padded.any()
    assert index.assign([], [], size).tile.tolist() == []
    assert TileIndex([]).assign([150], [2], size).tile.tolist() == [-1]


@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
@pytest.mark.parametrize(
    "name",
    ["sipsample.fits", "tpv.fits.gz", "1904-66_TAN.fits", "c4d_181215_051332_ooi_r_ls9.S9.fits"],
)
def test_real_distortions(real_data, name):
    file = listed(real_data / "fits" / name)
    [tile] = tiles_in([file])
    x, y = np.random.default_rng(0).uniform(0, min(tile.shape) - 1, (2, 50))
    sky = SkyCoord.from_pixel(x, y, WCS(fits.getdata(file.path, header=True)[1])).icrs
    found = TileIndex([tile]).assign(sky.ra.deg, sky.dec.deg, Size.parse(5))
    np.testing.assert_allclose([found.x, found.y], [x, y], atol=1e-4)
