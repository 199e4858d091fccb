import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

from lensspark.errors import InputError
from lensspark.imaging.glance import glance_at_some
from lensspark.spark.ingestion.sources import find_images
from tests.containers import CUBES
from tests.imaging.test_stacks import columns_of, cutouts_of, opened, pixels_of


def write(path, names, decs, images=CUBES[:, 0]):
    hdus = [fits.PrimaryHDU()]
    for name, dec, pixels in zip(names, decs, images, strict=False):
        wcs = WCS(naxis=2)
        wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], [150, dec]
        wcs.wcs.crpix, wcs.wcs.cdelt = [12.5, 12.5], [-0.2 / 3600, 0.2 / 3600]
        hdus.append(fits.ImageHDU(pixels, wcs.to_header(), name))
    hdus[0].header["FILTER"] = "r"
    fits.HDUList(hdus).writeto(path)
    return path


@pytest.mark.parametrize("count", [3, 20])
def test_an_extension_for_each_object_is_a_stack(tmp_path, count):
    names = [f"J{number}" for number in range(count)]
    [stack] = opened(write(tmp_path / "a.fits", names, range(count)))
    np.testing.assert_array_equal(pixels_of(stack), CUBES[:count, :1])
    columns, layout = columns_of(stack), cutouts_of(stack)[0][1]
    assert columns["id"] == names
    np.testing.assert_allclose(
        [columns["ra"], columns["dec"]], [[150] * count, range(count)], atol=1e-9
    )
    assert (layout.bands, layout.pixel_scale) == (("r",), 0.2)


def test_weights_are_no_objects_and_repeated_names_are_no_ids(tmp_path):
    [stack] = opened(write(tmp_path / "a.fits", ["SCI", "WHT"] * 2, [1, 1, 2, 2]))
    np.testing.assert_array_equal(pixels_of(stack), CUBES[[0, 2], :1])
    assert stack.schema.names == ["ra", "dec"]


def test_extensions_of_one_place_are_one_object(tmp_path):
    [seen] = glance_at_some(find_images(write(tmp_path / "a.fits", "GRZ", [1, 1, 1.0001])))
    assert not seen.has_several_places


def test_objects_that_make_no_stack_are_called_objects(tmp_path):
    with pytest.raises(InputError, match="several objects, and some have several"):
        opened(write(tmp_path / "a.fits", ["A1", "A2", "B1", "B2"], [1, 1, 2, 2]))
    with pytest.raises(InputError, match="several objects, and they differ in shape"):
        opened(write(tmp_path / "b.fits", "AB", [1, 2], [CUBES[0, 0], CUBES[0, 0, :20]]))
