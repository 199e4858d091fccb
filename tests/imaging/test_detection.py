import fsspec
import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from scipy.ndimage import gaussian_filter

from lensspark.imaging.detection import cells
from lensspark.imaging.detection.cells import CellGrid
from lensspark.imaging.detection.objects import find_objects
from lensspark.sim.field import draw_field
from lensspark.sim.survey import MockSurvey
from tests.imaging.galaxies import SCALE, count_near, disc, field, paint, point, sky
from tests.imaging.sky import listed, sky_header, tiles_in, write_extensions, write_image
from tests.s3 import s3_bucket, s3_environment  # noqa: F401


def find(image, scale=SCALE):
    return find_objects(np.array(image, np.float32, ndmin=3), scale, *map(range, image.shape[-2:]))


def places_of(found):
    return np.column_stack([found["x"], found["y"]])


def assert_lists_only(found, places, radius=3):
    assert count_near(places, places_of(found), radius) == [1] * len(places)
    assert len(found["x"]) == len(places)


@pytest.mark.parametrize("name", ["euclid-vis", "lsst-best"])
def test_finds_a_mock_surveys_galaxies_once_each(name):
    survey = MockSurvey.load(name)
    mock = draw_field(survey, seed=71, indices=range(400))
    found = find(mock.image, survey.pixel_scale)
    bright = np.column_stack([mock.x, mock.y])[np.array(mock.truth["galaxy_magnitude"]) < 23]
    counts = count_near(bright, places_of(found)[~found["is_star"]], 1 / survey.pixel_scale)
    assert counts.count(1) >= 0.99 * len(bright)


def test_measures_position_flux_size_and_shape():
    image = sky((300, 300)) + 500
    paint(image, 100.3, 80.6, 2e4, disc(8), reach=60)
    paint(image, 200.0, 220.4, 1e4, disc(12, 0.3, angle=1), reach=70)
    found = find(image)
    np.testing.assert_allclose(places_of(found), [[100.3, 80.6], [200, 220.4]], atol=0.2)
    np.testing.assert_allclose(found["flux"][:, 0], [2e4, 1e4], rtol=0.08)
    np.testing.assert_allclose(found["radius"][0], 8, rtol=0.1)
    np.testing.assert_allclose(found["axis_ratio"], [1, 0.33], atol=0.06)


@pytest.mark.parametrize("unit", [1e-19, 1e-12, 1e6])
def test_units_do_not_matter(unit):
    image, places = field((300, 300))
    assert_lists_only(find(image * unit), places)


def shallow_stripe(noise):
    noise[:, 300:330] *= 3


def shallow_half(noise):
    noise[:270] *= 4


def correlated(noise):
    noise[:] = gaussian_filter(noise, 2)


def sloping(noise):
    noise += np.linspace(1000, 1020, noise.shape[1])


def ending_in_zeros(noise):
    noise += 300
    noise[np.tri(*noise.shape, dtype=bool)] = 0


def holed(noise):
    noise += 300
    noise[100:400, 200:450], noise[:, 500:503], noise[50, 50] = np.nan, -9999, 1e30


def hot_pixels(noise):
    noise[20::50, 20::50] = 300


def rounded(noise):
    noise[:] = np.round(noise)


@pytest.mark.parametrize(
    "spoil",
    [
        shallow_stripe,
        shallow_half,
        correlated,
        sloping,
        ending_in_zeros,
        holed,
        hot_pixels,
        rounded,
    ],
)
def test_an_empty_sky_gives_nothing(spoil):
    noise = sky((700, 700))
    spoil(noise)
    assert places_of(find(noise)).tolist() == []


@pytest.mark.parametrize("value", [0, 7, np.nan])
@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (200, 200)])
def test_a_blank_image_gives_nothing(value, shape):
    assert places_of(find(np.full(shape, value))).tolist() == []


def test_an_image_with_no_noise():
    image = np.zeros((300, 300))
    paint(image, 100, 120, 1e3, disc())
    paint(image, 220, 200, 3e3, disc())
    assert count_near([(100, 120), (220, 200)], places_of(find(image))) == [1, 1]


@pytest.mark.parametrize("value", [np.nan, 0, -9999])
def test_masked_cores_and_columns_split_no_galaxy(value):
    image = sky((200, 300))
    for x in (80, 220):
        paint(image, x, 100, 3e4, disc(6))
    image[98:103, 78:83] = image[:, 219:222] = value
    found = find(image)
    assert_lists_only(found, [(80, 100), (220, 100)], 1.5)
    np.testing.assert_allclose(found["flux"][:, 0], 3e4, rtol=0.15)


@pytest.mark.parametrize("unit", [1e-6, 100])
def test_scattered_bad_pixels_and_a_sliver_of_coverage(unit):
    image, places = field((300, 300))
    image = (image + 200) * unit
    speckled = np.where(np.random.default_rng(0).random(image.shape) < 0.04, np.nan, image)
    assert_lists_only(find(speckled), places)

    image = sky((300, 300)) + 200
    paint(image, 150, 20, 1e3, disc())
    image[40:] = 0
    assert_lists_only(find(image * unit), [(150, 20)])


@pytest.mark.parametrize("edge", ["border", "zeros", "slanted NaN"])
def test_a_galaxy_is_listed_only_if_its_centre_is_inside_the_coverage(edge):
    image, slope = sky((700, 300)), 0.2 * (edge == "slanted NaN")
    depths = [-12, -8, -4, -1, 2, 3, 5, 9]
    places = [(100 + slope * 70 * n - depth, 70 * n) for n, depth in enumerate(depths, 1)]
    for x, y in places:
        paint(image, x, y, 3e4, disc(5))
    y, x = np.indices(image.shape)
    image[x > 100 + slope * y] = 0 if edge == "zeros" else np.nan
    assert_lists_only(find(image[:, :101] if edge == "border" else image), places[4:])


def test_a_galaxy_with_a_wide_masked_core_is_no_wing():
    image = sky((300, 300))
    paint(image, 150, 150, 3e5, disc(12), reach=90)
    image[np.hypot(*np.mgrid[-150:150, -150:150]) < 12] = np.nan
    assert_lists_only(find(image), [(150, 150)])


def ring(radius, lopsided=0.0):
    def profile(dx, dy):
        turn = np.arctan2(dy, dx)
        knots = 1 + 0.3 * np.cos(4 * turn) + lopsided * np.cos(turn)
        return np.exp(-((np.hypot(dx, dy) - radius) ** 2)) * knots

    return profile


@pytest.mark.parametrize(
    ("galaxy", "arc", "radius"), [(1e4, 3e3, 8), (3e3, 1e4, 12), (1e3, 1e4, 5), (2e4, 2e4, 20)]
)
def test_a_galaxy_in_a_ring_is_listed_at_its_centre(galaxy, arc, radius):
    image = sky((200, 200))
    paint(image, 100, 100, galaxy, disc(2.5))
    paint(image, 100, 100, arc, ring(radius, lopsided=0.3))
    assert_lists_only(find(image), [(100, 100)], 0.5 / SCALE)


def test_a_large_faint_galaxy_is_one_object_and_its_neighbour_another():
    image = sky((400, 400))
    paint(image, 200, 200, 2e4, disc(25, 0.7), reach=150)
    paint(image, 225, 215, 1e3, disc(2))
    assert_lists_only(find(image), [(200, 200), (225, 215)])


def test_a_bright_star_with_spikes_does_not_flood_the_list():
    image, places = field((900, 900), spacing=150)
    dy, dx = np.mgrid[-450:450, -450:450]
    distance = np.hypot(dx, dy)
    spikes = np.exp(-(np.minimum(abs(dx), abs(dy)) ** 2) / 4) * 1e5 / (100 + distance**2)
    image += np.minimum(1e7 / (1 + distance**2 / 9) ** 1.5 + spikes, 5e4)
    found = places_of(find(image))
    clear = places[np.hypot(*(places - 450).T) > 250]  # Nearer, the halo outshines a galaxy.
    assert count_near(clear, found) == [1] * len(clear)
    assert count_near(found, places).count(0) < 15  # Of some 2,000 peaks on its halo.


def test_a_crowd_that_is_all_one_blend_overflows_no_buffer():
    image, lines = sky((1400, 1400)), np.arange(20, 1400, 40)
    light = np.zeros_like(image)
    light[lines], light[:, 20] = 30, 30  # Trails that link every object.
    light[np.ix_(lines, lines)] = 3000
    found = find(image + gaussian_filter(light, 1.5))
    places = np.stack(np.meshgrid(lines, lines), -1).reshape(-1, 2)
    assert count_near(places, places_of(found)) == [1] * 35**2


def test_stars_are_flagged_and_compact_galaxies_are_not():
    rng, (image, galaxies) = np.random.default_rng(1), field((600, 600))
    assert not find(image)["is_star"].any()
    stars = np.column_stack([np.arange(1, 10) * 60, np.full(9, 300)]) + rng.random((9, 2))
    for (x, y), flux in zip(stars, np.geomspace(500, 3e4, 9), strict=True):
        paint(image, x, y, flux, point)
    found = find(image)
    assert count_near(stars, places_of(found)[found["is_star"]]) == [1] * 9
    assert count_near(galaxies, places_of(found)[~found["is_star"]]) == [1] * len(galaxies)


def test_a_galaxy_in_any_band_is_found_and_measured_in_each():
    bands = sky((2, 200, 300)) * np.float32([1, 50])[:, None, None]
    paint(bands[0], 60, 100, 2e3, disc())
    paint(bands[1], 150, 101, 2e5, disc())
    paint(bands[1], 250, 102, 1e5, disc())
    bands[0, :, 200:] = 0
    found = find(bands)
    assert_lists_only(found, [(60, 100), (150, 101), (250, 102)])
    flux = found["flux"][np.argsort(found["x"])]
    np.testing.assert_allclose(flux[[0, 1, 2], [0, 1, 1]], [2e3, 2e5, 1e5], rtol=0.1)
    assert np.isnan(flux[2, 0])


def grid_of(file):
    return CellGrid.of(*tiles_in([file]))


def search(grid, *runs):
    found = [each for run in runs or [range(len(grid))] for each in grid.search(run)]
    return np.concatenate([np.column_stack([c["ra"], c["dec"], c["flux"]]) for c in found])


def test_neither_the_format_nor_the_tasks_change_the_result(tmp_path, monkeypatch, s3_bucket):  # noqa: F811
    monkeypatch.setattr(cells, "CELL_SIDE", 250)
    monkeypatch.setattr(cells, "_BLOCK_BYTES", 100_000)
    image, places = field((700, 600))
    image, header = np.int16(100 * image), sky_header(shape=image.shape)
    grid = grid_of(write_image(tmp_path / "plain.fits", image, header))
    whole = search(grid)
    found = WCS(header).all_world2pix(whole[:, :2], 0)
    assert min(count_near(places, found, 1)) == min(count_near(found, places, 1)) == 1

    zipped = write_image(tmp_path / "zipped.fits.gz", image, header)
    packed = fits.CompImageHDU(image, header, tile_shape=(64, 64))
    fsspec.filesystem("s3").put(str(tmp_path / "plain.fits"), f"{s3_bucket}/plain.fits")
    remote = listed(f"{s3_bucket}/plain.fits")
    for other in map(grid_of, (zipped, write_extensions(tmp_path / "fz.fits", packed), remote)):
        np.testing.assert_array_equal(search(other, range(2), range(2, 7), range(7, 9)), whole)


def test_fine_pixels_are_binned_and_positions_and_fluxes_stay_true(tmp_path):
    image, header = sky((601, 602)), sky_header(shape=(601, 602), scale=0.03)
    paint(image, 300.4, 200.7, 1e5, disc(12), reach=90)
    (found,) = grid_of(write_image(tmp_path / "fine.fits", image, header)).search(range(1))
    place = WCS(header).all_world2pix(found["ra"], found["dec"], 0)
    np.testing.assert_allclose(np.ravel(place), [300.4, 200.7], atol=0.3)
    np.testing.assert_allclose([*found["flux"][0], *found["radius_arcsec"]], [1e5, 0.36], rtol=0.1)


def test_real_lenses_are_listed_at_their_centres(real_data):
    files = sorted((real_data / "kids/tiles").iterdir())
    found = [next(grid_of(listed(file)).search(range(1))) for file in files]
    counts = [count_near([(75, 75)], places_of(each), 1 / 0.214)[0] for each in found]
    assert counts.count(1) >= 0.95 * len(files)
