import numpy as np
import pytest
from astropy.io import fits

from lensspark.errors import InputError
from lensspark.sim.mocks import draw_mocks
from lensspark.sim.real_sources import read_galaxies
from lensspark.sim.survey import MockSurvey


def test_noise_and_neighbours_are_masked(tmp_path):
    rows, columns = np.indices((60, 60))
    noise = np.random.default_rng(0).normal(0, 1, (2, 60, 60))
    galaxy = 100 * np.exp(-((rows - 31) ** 2 + (columns - 28) ** 2) / 18)
    neighbour = 300 * np.exp(-((rows - 8) ** 2 + (columns - 50) ** 2) / 4)
    hdus = [fits.PrimaryHDU(noise[0]), fits.ImageHDU(galaxy + neighbour + noise[1])]
    fits.HDUList(hdus).writeto(path := tmp_path / "galaxies.fits")
    galaxies = read_galaxies(str(path))
    assert list(galaxies) == [1]
    assert not galaxies[1].image[np.hypot(rows - 31, columns - 28) > 14].any()
    assert (galaxies[1].row, galaxies[1].column) == pytest.approx((31, 28), abs=0.1)
    assert galaxies[1].radius == pytest.approx(1.177 * 3, rel=0.05)


def test_files_without_galaxies_are_refused(tmp_path):
    fits.writeto(tmp_path / "noise.fits", np.random.default_rng(0).normal(0, 1, (40, 40)))
    with pytest.raises(InputError, match=r"no galaxy in .*noise\.fits"):
        read_galaxies(str(tmp_path / "noise.fits"))
    (tmp_path / "text.fits").write_text("not an image")
    with pytest.raises(InputError, match="cannot be read as FITS"):
        read_galaxies(str(tmp_path / "text.fits"))


def test_cosmos_galaxies_take_the_flux_size_and_place_asked_for(cosmos):
    galaxies = read_galaxies(cosmos)
    assert len(galaxies) > 60
    x, y = (np.indices((300, 300), np.float32).reshape(2, -1) - 149.5) * np.float32(0.02)
    for galaxy in galaxies.values():
        flux = galaxy.brightness(3.0, 0.3, 1.0, 0.2, -0.1, x, y) * 0.02**2
        assert flux.sum() == pytest.approx(3, rel=0.02)
        assert flux[np.hypot(x - 0.2, y + 0.1) < 0.3].sum() == pytest.approx(1.5, rel=0.15)


def test_mocks_name_their_real_source(cosmos):
    _, truth = draw_mocks(MockSurvey.load("kids", {"sources.images": cosmos}), 0, range(20))
    assert set(truth["source_id"][::2]) == {None}
    assert set(truth["source_id"][1::2]) <= set(read_galaxies(cosmos))
    assert len(set(truth["source_id"][1::2])) > 5
