import numpy as np
import pytest
import yaml
from astropy.io import fits
from astropy.wcs import WCS

import lensspark as ls
from lensspark.errors import InputError
from lensspark.models.store import save_model
from lensspark.spark.ingestion.detection import detect_objects
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.tile_headers import index_tiles
from lensspark.workflows.ingest import run_ingest
from tests.imaging.galaxies import count_near, disc, field, paint, point, sky
from tests.imaging.sky import listed, sky_header
from tests.toys import SIZE, read

SHAPE = (300, 600)
HEADER = sky_header(ra=0, shape=SHAPE)


def write_part(path, image, left=0, **cards):
    """The part of the survey that starts at column `left`."""
    header = HEADER.copy()
    header.update(CRPIX1=HEADER["CRPIX1"] - left, **cards)
    path.parent.mkdir(exist_ok=True)
    fits.writeto(path, image, header)
    return path


def places_of(table):
    return WCS(HEADER).all_world2pix(np.column_stack([table["ra"], table["dec"]]), 0)


def detect(*paths, **options):
    resolved = IngestOptions.resolve({"detect": True, **options})
    found, _, damaged = detect_objects(index_tiles(list(map(listed, paths)), resolved)[0], resolved)
    return found.gather(), damaged


def test_overlapping_tiles_list_each_galaxy_once_under_a_lasting_id(tmp_path):
    image, places = field(SHAPE)
    paint(image, 362, 120, 5e4, disc(6))  # Just beyond the first tile.
    places = [*places, (362, 120)]
    first, second = image[:, :355].copy(), image[:, 200:] + 0.5 * sky((300, 400), 1)
    first[200:, 250:] = 0
    write_part(tmp_path / "tiles/a.fits", first, MAGZERO=30)
    write_part(tmp_path / "tiles/b.fits.gz", second, 200, MAGZERO=30)

    together, _ = detect(tmp_path / "tiles/a.fits", tmp_path / "tiles/b.fits.gz")
    assert count_near(places, places_of(together)) == [1] * len(together)

    options = {"detect": True, "size": 24, "out": tmp_path / "cutouts"}
    run_ingest(tmp_path / "tiles/b.fits.gz", **options)
    before = read(tmp_path / "cutouts")
    run_ingest(tmp_path / "tiles", **options)
    after = read(tmp_path / "cutouts")
    assert count_near(places, places_of(after)) == [1] * len(after)
    assert set(before.id) < set(after.id)
    assert set(after.status) == {"ok"}
    again = run_ingest(tmp_path / "tiles", **options)
    assert (again.changes.added, again.changes.replaced, again.up_to_date) == (0, 0, len(places))


def test_a_later_tile_that_cuts_a_galaxy_off_leaves_its_row_alone(tmp_path):
    image = sky(SHAPE)
    for x, y in [(203, 50), (303, 150), (397, 250)]:  # By b's edge, b's zeros, and a's edge.
        paint(image, x, y, 1e4, disc(4))
    later = image[:, 200:].copy()
    later[100:200, :100] = 0
    first = write_part(tmp_path / "a.fits", image[:, :400], MAGZERO=30)
    second = write_part(tmp_path / "b.fits", later, 200, MAGZERO=30)

    options = {"detect": True, "size": 24, "out": tmp_path / "cutouts"}
    run_ingest(first, **options)
    assert run_ingest(first, **options).up_to_date == 3
    run_ingest(second, **options)
    after = read(tmp_path / "cutouts").sort_values("dec")
    assert [file[-6:] for file in after.file] == ["a.fits", "a.fits", "b.fits"]
    assert after.mag.tolist() == pytest.approx([20] * 3, abs=0.06)


def test_magnitudes_need_a_zero_point_and_each_band_has_its_own(tmp_path):
    bands = sky((2, *SHAPE))
    for band, flux in zip(bands, (1e3, 1e4), strict=True):
        paint(band, 100, 100, flux, disc())
    paths = [
        write_part(tmp_path / f"t_{n}.fits", b, FILTER=n) for n, b in zip("gr", bands, strict=True)
    ]
    assert detect(*paths, bands="g,r")[0]["mag"].to_pylist() == [None]
    with pytest.raises(InputError, match="states no zero point; give --zero-point"):
        detect(*paths, bands="g,r", where="MAG_r < 23")
    (row,) = detect(*paths, bands="g,r", where="MAG_r < 23", zero_point=30)[0].to_pylist()
    assert [row["mag"], row["mag_g"], row["mag_r"]] == pytest.approx([22.5, 22.5, 20], abs=0.1)
    with pytest.raises(InputError, match="does not fit the catalogue"):
        detect(*paths, bands="g,r", where="size > 1")


def test_a_damaged_tile_is_named_and_passed_over(tmp_path):
    image, places = field(SHAPE)
    sound, cut = write_part(tmp_path / "a.fits", image), write_part(tmp_path / "b.fits", image, 600)
    options = IngestOptions.resolve({"detect": True})
    tiles, _ = index_tiles([listed(sound), listed(cut)], options)
    cut.write_bytes(cut.read_bytes()[:300_000])
    found, searched, (reason,) = detect_objects(tiles, options)
    assert (len(found.gather()), searched) == (len(places), tiles[:1])
    assert "b.fits cannot be read" in reason
    with pytest.raises(InputError, match=r"no tile could be searched: .*b\.fits"):
        detect_objects(tiles[1:], options)


def test_an_empty_sky_gives_an_empty_catalogue(tmp_path):
    tile = write_part(tmp_path / "a.fits", sky(SHAPE))
    assert len(detect(tile)[0]) == 0


def test_a_search_scores_the_selected_galaxies_and_no_stars(tmp_path, model):
    image, places = field(SHAPE)
    for x in range(60, 600, 60):
        paint(image, x + 0.3, 120, 1e4, point)
    tile = write_part(tmp_path / "a.fits", image, MAGZERO=30)
    save_model(model, tmp_path / "model")
    paths = {name: str(tmp_path / name) for name in ("model", "scores", "summary")}
    ingest = {"detect": True, "size": SIZE, "where": "mag < 25 AND radius_arcsec > 0.1"}
    (tmp_path / "search.yml").write_text(
        yaml.dump({"images": str(tile), "ingest": ingest, **paths})
    )

    assert ls.run(tmp_path / "search.yml")["counts"]["scored"] == len(places)
    assert count_near(places, places_of(read(tmp_path / "scores"))) == [1] * len(places)
    with_stars = ls.run(tmp_path / "search.yml", set=["ingest.cuts='true'"])
    assert with_stars["rows"]["scores"] == {"added": 9, "replaced": 0, "removed": 0}
