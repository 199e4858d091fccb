import gzip
import shutil
import tracemalloc
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import Table

from lensspark.errors import InputError, Status
from lensspark.imaging import stacks
from lensspark.imaging.classes import label_of_class, labels_of_folders
from lensspark.imaging.glance import glance_at_some
from lensspark.spark.ingestion.arrays import conform
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.sources import find_images, make_plan
from lensspark.spark.ingestion.stack_files import are_stacks, open_stacks
from tests.containers import CUBES, PICTURES, png, write_hdf5, write_hugging_face
from tests.toys import write_tile

LAST = CUBES.transpose(0, 2, 3, 1)
LABELS = np.arange(20) % 2


def opened(source, **given):
    files, options = find_images(source), IngestOptions.resolve(given)
    assert are_stacks(files, glance_at_some(files), options)
    return open_stacks(files, options)[0]


def cutouts_of(stack, rows=None, **given):
    """Each row's pixels and layout, or its fault."""
    options, found = IngestOptions.resolve(given), {}
    for places, read in stack.read(np.array(rows or range(stack.count)), options.bands):
        each = conform(read, options, None, "")
        for at, place in enumerate(places):
            found[place] = each if isinstance(each, InputError) else (each.pixels[at], each.layout)
    return [found[place] for place in range(len(found))]


def pixels_of(stack, rows=None, **given):
    return np.array([pixels for pixels, _ in cutouts_of(stack, rows, **given)])


def columns_of(stack):
    return pa.Table.from_batches(stack.columns(stack.schema.names, 0, stack.count)).to_pydict()


def write_compressed_fits(path, array):
    hdu = fits.CompImageHDU(array, compression_type="GZIP_1", quantize_level=0)
    fits.HDUList([fits.PrimaryHDU(), hdu]).writeto(path)


def write_zipped_npy(path, array):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("a.npy", "w") as to,
    ):
        np.save(to, array)


WRITERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, array: np.save(path, np.asfortranarray(array.astype(">f4"))),
    "a.npz": np.savez,
    "packed.npz": np.savez_compressed,
    "a.h5": lambda path, array: write_hdf5(path, {"images": array}),
    "packed.hdf5": lambda path, array: write_hdf5(path, {"a/b": array}, compression="gzip"),
    "a.fits": fits.writeto,
    "a.fits.gz": fits.writeto,
    "a.fits.fz": write_compressed_fits,
    "a.zip": write_zipped_npy,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("saved", "expected"), [(CUBES, CUBES), (LAST, CUBES), (CUBES[:, 0], CUBES[:, :1])]
)
def test_any_rows_of_a_stack_are_those_that_were_saved(
    tmp_path, monkeypatch, name, saved, expected
):
    monkeypatch.setattr(stacks, "SLICE_BYTES", 3 * CUBES[0].nbytes)
    WRITERS[name](tmp_path / name, np.ascontiguousarray(saved))
    [stack] = opened(tmp_path / name)
    np.testing.assert_array_equal(pixels_of(stack), expected, strict=True)
    np.testing.assert_array_equal(pixels_of(stack, [1, 2, 9, 19]), expected[[1, 2, 9, 19]])
    [(_, layout)] = cutouts_of(stack, [0], pixel_scale=0.5, size="10arcsec")
    assert (layout.pixel_scale, layout.shape[1:]) == (0.5, (20, 20))


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.h5", "a.fits"])
def test_a_stack_is_never_read_whole(tmp_path, monkeypatch, name):
    monkeypatch.setattr(stacks, "SLICE_BYTES", 1 << 18)
    WRITERS[name](tmp_path / name, saved := np.tile(CUBES, (200, 1, 1, 1)))
    tracemalloc.start()
    [stack] = opened(tmp_path / name)
    count = sum(len(places) for places, _ in stack.read(np.arange(stack.count), None))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == len(saved)
    assert peak < saved.nbytes / 4


def test_scaled_fits_integers_and_a_table_beside_them(tmp_path):
    counts = (PICTURES[..., 0].astype(np.uint16)) * 250
    table = fits.table_to_hdu(Table({"NAME": [f"g{n}" for n in range(20)], "ok": LABELS > 0}))
    fits.HDUList([fits.PrimaryHDU(counts), table]).writeto(tmp_path / "a.fits")
    [stack] = opened(tmp_path / "a.fits")
    np.testing.assert_array_equal(pixels_of(stack)[:, 0], counts, strict=True)
    assert columns_of(stack) == {"name": [f"g{n}" for n in range(20)], "ok": list(LABELS > 0)}


def test_galaxy10_has_a_scale_for_each_object(tmp_path):
    scales = np.float32([0.262, 0.524] * 10)
    arrays = {"images": PICTURES, "ans": np.arange(20) % 10, "pxscale": scales, "ra": np.ones(20)}
    [stack] = opened(write_hdf5(tmp_path / "a.h5", arrays))
    assert [layout.pixel_scale for _, layout in cutouts_of(stack)] == [0.262, 0.524] * 10
    assert set(stack.schema.names) == {"ans", "pxscale", "ra"}


def write_universe(path, form, scales):
    """Object 0 has a few bad pixels, and object 1 lies in a star's halo."""
    mask, bands = np.ones(CUBES.shape, bool), ["DES-G", "DES-R", "DES-Z"]
    mask[0, 1, :2], mask[1] = False, False
    if form == "hdf5":
        arrays = {"array": CUBES, "ivar": CUBES**2, "mask": mask, "scale": [scales] * 20}
        arrays = {f"image_{name}": values for name, values in arrays.items()}
        arrays |= {"image_band": np.array([bands] * 20, "S"), "image_rgb": PICTURES}
        return write_hdf5(path / "a.hdf5", arrays | {"object_id": np.arange(20)})
    images = [
        {"band": bands, "flux": flux.tolist(), "mask": good.tolist(), "scale": scales}
        for flux, good in zip(CUBES, mask, strict=True)
    ]
    if form == "list of structs":
        images = [[{key: each[key][n] for key in each} for n in range(3)] for each in images]
    previews = [{"bytes": png(picture), "path": None} for picture in PICTURES]
    table = pa.table({"image": images, "rgb": previews, "object_id": range(20)})
    pq.write_table(table, path / "a.parquet", row_group_size=7)
    return path / "a.parquet"


@pytest.mark.parametrize("form", ["hdf5", "struct of lists", "list of structs"])
def test_multimodal_universe_gives_bands_scales_and_masks(tmp_path, form):
    [stack] = opened(write_universe(tmp_path, form, [0.262, 0.262, 0.5]))
    assert cutouts_of(stack)[0].status == Status.WRONG_SCALE
    expected = CUBES[:, [1, 0]]
    expected[0, 0, :2] = np.nan
    np.testing.assert_array_equal(pixels_of(stack, bands="r,g"), expected)
    [(_, layout)] = cutouts_of(stack, [12], bands="r,g", pixel_scale=9)
    assert (layout.bands, layout.pixel_scale) == (("DES-R", "DES-G"), 0.262)
    assert "rgb" not in stack.schema.names


@pytest.mark.parametrize(
    ("classes", "expected"),
    [(["lens", "non_lens"], [1, 0, None]), (["round", "spiral"], ["round", "spiral", None])],
)
def test_hugging_face_classes_go_by_their_names(tmp_path, classes, expected):
    [stack] = opened(
        write_hugging_face(tmp_path / "a.parquet", PICTURES[:9], [0, 1, -1] * 3, classes)
    )
    assert columns_of(stack)["label"] == expected * 3
    rows = [0, 3, 8]
    np.testing.assert_array_equal(pixels_of(stack, rows), PICTURES[rows].transpose(0, 3, 1, 2))


def test_several_arrays_of_images_must_be_named_and_keep_their_own_labels(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=CUBES, y_train=LABELS, x_test=-CUBES, y_test=1 - LABELS)
    with pytest.raises(InputError, match=r"x_train, x_test.*--image-col"):
        opened(tmp_path / "a.npz")
    [stack] = opened(tmp_path / "a.npz", image_col="x_test")
    assert (columns_of(stack), stack.part) == ({"label": list(1 - LABELS)}, "x_test")
    np.testing.assert_array_equal(pixels_of(stack), -CUBES)


def test_files_beside_a_stack_are_its_bands_labels_and_last_shard(tmp_path):
    for band, planes in zip("grz", CUBES.transpose(1, 0, 2, 3), strict=True):
        np.save(tmp_path / f"train_{band}.npy", planes)
        np.save(tmp_path / f"val_{band}.npy", planes[:5])
    np.save(tmp_path / "train_labels.npy", LABELS)
    np.save(tmp_path / "val_labels.npy", LABELS[1:6])
    np.save(tmp_path / "train_psf.npy", CUBES[:, 0])
    train, val = opened(tmp_path)
    np.testing.assert_array_equal(pixels_of(train), CUBES)
    np.testing.assert_array_equal(pixels_of(val), CUBES[:5])
    assert cutouts_of(train)[0][1].bands == ("g", "r", "z")
    assert [columns_of(each)["label"] for each in (train, val)] == [list(LABELS), list(LABELS[1:6])]


def test_a_few_planes_are_objects_or_bands_as_the_file_or_the_user_says(tmp_path):
    def count(bands=None, **arrays):
        np.savez(tmp_path / "a.npz", **arrays)
        return opened(tmp_path / "a.npz", bands=bands)[0].count

    cube = CUBES[0]
    assert [count(images=cube), count(image=cube, ids=[7, 8, 9]), count("r", a=cube)] == [3] * 3
    assert [count(images=cube, label=1), count("g,r,i", a=cube), count(a=LAST[0])] == [1] * 3
    with pytest.raises(InputError, match="one name for objects, or 3 names"):
        count(a=cube)


def test_cubes_that_are_one_object_stay_so(tmp_path):
    spectral = fits.Header({"CTYPE3": "WAVE"})
    for name, cube, header, bands in [
        ("few", CUBES[:5, 0], None, None),
        ("spare_axis", CUBES[:1], None, None),
        ("spectral", CUBES[:, 0], spectral, None),
        ("picked", CUBES[:, 0], None, "3,17"),
    ]:
        fits.writeto(tmp_path / f"{name}.fits", cube, header)
        files = find_images(tmp_path / f"{name}.fits")
        assert not are_stacks(files, glance_at_some(files), IngestOptions.resolve({"bands": bands}))


def test_arrays_that_are_no_stack_are_refused_by_name(tmp_path):
    np.savez(tmp_path / "pickled.npz", images=np.array([CUBES[0], None], object))
    np.savez(tmp_path / "flat.npz", images=CUBES.reshape(20, -1))
    np.save(tmp_path / "last.npy", CUBES[:, 0].T)
    (tmp_path / "short.h5").write_bytes(
        write_hdf5(tmp_path / "a.h5", {"x": CUBES}).read_bytes()[:9000]
    )
    messages = {"pickled.npz": "pickled", "flat.npz": "1728", "last.npy": "moveaxis"}
    for name, message in (messages | {"short.h5": "truncated"}).items():
        with pytest.raises(InputError, match=f"{name}.*{message}"):
            opened(tmp_path / name)
    np.save(tmp_path / "last.npy", np.moveaxis(CUBES[:, 0].T, -1, 0))
    assert opened(tmp_path / "last.npy")[0].count == 20


def test_a_downloads_previews_and_an_archive_of_the_same_stamps_are_passed_over(tmp_path):
    data = write_hdf5(tmp_path / "set/a.h5", {"images": CUBES})
    (tmp_path / "set/preview.png").write_bytes(png(PICTURES[0]))
    Table({"id": [1]}).write(tmp_path / "set/objects.fits")
    assert [file.name for file in find_images(data.parent)] == ["a.h5"]

    write_hdf5(data, {"weights": np.ones(9000)})
    shutil.move(
        shutil.make_archive(tmp_path / "copy", "zip", data.parent, "preview.png"), data.parent
    )
    assert [file.name for file in find_images(data.parent)] == ["objects.fits", "preview.png"]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *[("a.tif", "a TIFF"), ("a.asdf", "an ASDF"), ("a.tar.gz", "a tar archive")],
        *[("a.pkl", "a pickle"), ("a.pt", "a PyTorch"), ("a.xyz", "a kind of file")],
    ],
)
def test_a_kind_that_is_not_read_is_called_that(tmp_path, name, kind):
    (folder := tmp_path / "in").mkdir()
    (folder / name).write_bytes(gzip.compress(b"x") if name.endswith(".gz") else b"anything")
    for source in (folder / name, folder, shutil.make_archive(tmp_path / "in", "zip", folder)):
        with pytest.raises(InputError, match=f"{name} is {kind}.*it reads FITS, PNG"):
            find_images(source)


@pytest.mark.parametrize(("side", "size"), [(600, None), (400, "10arcsec")])
def test_a_mosaic_needs_a_catalogue_or_detection(tmp_path, side, size):
    write_tile(tmp_path / "a.fits.gz", side=side)
    with pytest.raises(InputError, match=r"a mosaic.*--detect.*--catalog.*--match name"):
        make_plan(tmp_path, None, IngestOptions.resolve({"size": size}), None)


def test_only_plain_names_of_classes_are_labels():
    lenses = [
        "lenses",
        "train_lenses",
        "Lens",
        "lensed",
        "positive",
        "pos_val2",
        "strong-lenses",
        "class_lens",
    ]
    others = [
        "nonlenses",
        "train_nonlenses",
        "no_lens",
        "NonLens",
        "not-lens",
        "unlensed",
        "negatives",
    ]
    unclear = [
        "lens_candidates",
        "false_positives",
        "lensspark",
        "no_sub",
        "1",
        "train",
        "lens_light",
    ]
    assert [{*map(label_of_class, names)} for names in (lenses, others, unclear)] == [
        {1},
        {0},
        {None},
    ]
    paths = ["s3://b/lenses/pos/a/1.png", "s3://b/lenses/neg.zip/1.png", "s3://b/lenses/new/1.png"]
    assert labels_of_folders(paths) == [1, 0, None]
    assert labels_of_folders(paths[::2]) is None


@pytest.mark.parametrize("form", ["{}", "cutouts/{}", "{}/image"])
def test_objects_under_their_own_keys_are_one_stack(tmp_path, form):
    names = [f"J{number:02}" for number in range(20)]
    arrays = {form.format(name): cube for name, cube in zip(names, CUBES, strict=True)}
    [stack] = opened(write_hdf5(tmp_path / "a.h5", arrays))
    assert columns_of(stack) == {"id": names}
    np.testing.assert_array_equal(pixels_of(stack, [3, 17]), CUBES[[3, 17]])


def test_a_fits_stack_may_have_an_extension_for_each_band(tmp_path):
    hdus = [fits.ImageHDU(CUBES[:, n % 3], name=name) for n, name in enumerate([*"GRI", "WHT"])]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / "a.fits")
    np.testing.assert_array_equal(pixels_of(*opened(tmp_path)), CUBES)
    np.testing.assert_array_equal(pixels_of(*opened(tmp_path, bands="i,g")), CUBES[:, [2, 0]])


def test_labels_of_another_length_are_named_and_not_used(tmp_path):
    np.save(tmp_path / "images.npy", CUBES)
    np.save(tmp_path / "labels.npy", LABELS[:19])
    [stack], [reason] = open_stacks(find_images(tmp_path), IngestOptions.resolve({}))
    assert not stack.schema.names
    assert "labels.npy is not" in reason
