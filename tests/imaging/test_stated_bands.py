import h5py
import numpy as np
import pytest
from astropy.io import fits

from lensspark.errors import Status, Unusable
from lensspark.imaging.cutouts import Cutouts, Layout
from lensspark.imaging.usual_bands import in_usual_bands, usual_bands
from lensspark.spark.ingestion.sources import find_images
from tests.containers import CUBES, PICTURES, png, write_hdf5
from tests.imaging.test_stacks import cutouts_of, opened


@pytest.mark.parametrize("holder", ["/", "set", "set/images"])
@pytest.mark.parametrize("bands", [["z", "r", "g"], np.array([b"z", b"r", b"g"]), "z, r, g", "zrg"])
def test_hdf5_attributes_name_and_calibrate_the_bands(tmp_path, holder, bands):
    with h5py.File(write_hdf5(tmp_path / "a.h5", {"set/images": CUBES[:3]}), "a") as file:
        file.attrs["pixel_scale"] = 9.0
        file[holder].attrs.update(BANDS=bands, pixel_scale=0.262, zero_point=[21, 22, 23])
    [stack] = opened(tmp_path / "a.h5")
    pixels, layout = cutouts_of(stack, bands="g,r,z")[1]
    np.testing.assert_array_equal(pixels, CUBES[1, ::-1])
    assert layout == Layout((3, 24, 24), "float32", ("g", "r", "z"), 0.262, (23, 22, 21))
    assert not stack.schema.names


def test_attributes_hold_for_keyed_objects_and_yield_to_arrays_named_for_bands(tmp_path):
    keyed = write_hdf5(tmp_path / "a.h5", {f"J{n:02}": cube for n, cube in enumerate(CUBES)})
    by_band = write_hdf5(tmp_path / "b.h5", {b: CUBES[:, n] for n, b in enumerate("grz")})
    for path, expected in ((keyed, CUBES[0, 2]), (by_band, CUBES[0, 0])):
        with h5py.File(path, "a") as file:
            file.attrs["bands"] = "zrg"
        [stack] = opened(path)
        np.testing.assert_array_equal(cutouts_of(stack, bands="g,r")[0][0][0], expected)


def test_the_unit_of_a_position_is_on_its_dataset_or_named_for_it(tmp_path):
    arrays = {"images": CUBES} | dict.fromkeys(["ra", "dec", "mag"], np.zeros(20))
    with h5py.File(write_hdf5(tmp_path / "a.h5", arrays), "a") as file:
        file.attrs.update(units="nanomaggies", dec_unit="rad")
        file["ra"].attrs["Units"] = b"rad"
    units = {field.name: field.metadata[b"unit"] for field in opened(tmp_path / "a.h5")[0].schema}
    assert units == {"ra": b"rad", "dec": b"rad", "mag": b""}


def cutout(*bands):
    return Cutouts(CUBES[:1, : len(bands)], Layout((len(bands), 24, 24), "float32", bands))


def test_bands_are_those_of_most_stamps_however_they_are_spelled():
    usual = usual_bands([cutout(*bands).layout for bands in ("grz", "irg", "gri", "gri", "g")])
    assert usual == ("g", "r", "i")
    turned = in_usual_bands(cutout("HSC-I", "HSC-R", "HSC-G"), usual, "a")
    np.testing.assert_array_equal(turned.pixels, CUBES[:1, ::-1])
    assert turned.layout.bands == ("HSC-G", "HSC-R", "HSC-I")
    with pytest.raises(Unusable, match="add its i") as refusal:
        in_usual_bands(cutout(*"grz"), usual, "a")
    assert refusal.value.status == Status.MISSING_BAND
    assert usual_bands([cutout("F814W").layout, cutout("F606W").layout]) is None


def test_a_picture_named_after_a_fits_stamp_is_its_preview(tmp_path):
    science = ["a_g.fits", "a_r.fits", "lenses/c_g.fits"]
    pictures = ["b.png", "nonlenses/c.png"]
    for name in (*science, *pictures, "a.png", "previews/a_g.png", "lenses/c.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        if name in science:
            fits.writeto(tmp_path / name, CUBES[0, 0])
        else:
            (tmp_path / name).write_bytes(png(PICTURES[0]))
    found = [file.path.removeprefix(f"{tmp_path}/") for file in find_images(tmp_path)]
    assert found == sorted(science + pictures)
