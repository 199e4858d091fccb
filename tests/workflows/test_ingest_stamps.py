import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits

import lensspark as ls
from lensspark.spark.tables import open_table
from lensspark.workflows.ingest import run_ingest
from tests.toys import append, pixels_of, read, rows_of, stamps

LONG_IDS = ["-506795428267682807", "2737068769676084123"]


def write_stamps(folder, names, pixels):
    folder.mkdir(exist_ok=True)
    for name, stamp in zip(names, pixels, strict=True):
        fits.writeto(
            folder / f"{name}.fits", stamp[0], fits.Header({"FILTER": "r"}), overwrite=True
        )
    return folder


@pytest.mark.parametrize("format", ["delta", "parquet"])
def test_every_fault_is_named_and_the_rest_goes_on(tmp_path, spark, capsys, format):
    names = [*LONG_IDS, "unlisted", "twice", "cut", "empty", "small", "flat", "blue"]
    pixels = stamps(len(names))
    folder = write_stamps(tmp_path / "stamps", names, pixels)
    (folder / "cut.fits").write_bytes((folder / "cut.fits").read_bytes()[:3500])
    (folder / "empty.fits").write_bytes(b"")
    write_stamps(folder, ["small", "flat"], [stamps(1, size=20)[0], np.ones_like(pixels[0])])
    fits.setval(folder / "blue.fits", "FILTER", value="g")
    listed = [*LONG_IDS, "", "twice", "twice", "absent", *names[4:]]
    lines = [f"{name},{n}.5,1,{'AX'[n % 2]},{n}" for n, name in enumerate(listed)]
    (tmp_path / "labels.csv").write_text("\n".join(["OBJECT_ID,RA,DEC,grade,z", *lines]))
    out = tmp_path / "a [1] +%20 table"

    ls.ingest(folder, catalog=tmp_path / "labels.csv", bands="r", out=out, format=format)

    table = read(out).fillna({"id": ""})
    faults = {
        "": "missing_id",
        "twice": "duplicate_id",
        "absent": "no_image",
        "cut": "unreadable",
        "empty": "unreadable",
        "small": "wrong_shape",
        "flat": "blank",
        "blue": "missing_band",
    }
    assert len(table) == 12
    assert dict(zip(table.id, table.status, strict=True)) == dict.fromkeys(names[:3], "ok") | faults
    assert (table.image.isna() == (table.status != "ok")).all()
    usable = table[table.status == "ok"]
    np.testing.assert_array_equal([pixels_of(image) for image in usable.image], pixels[:3])
    assert (usable.label.tolist(), usable.z.tolist()) == ([1, 0, None], [0, 1, None])
    printed = capsys.readouterr().out
    assert all(name in printed and status in printed for name, status in faults.items())
    if format == "delta":
        stored = spark.read.format("delta").load(str(out)).where("status = 'ok'")
        assert stored.where("digest = xxhash64(image)").count() == 3


@pytest.mark.parametrize("format", ["delta", "parquet"])
def test_a_rerun_follows_files_and_labels_and_loses_nothing(tmp_path, format):
    pixels, out, labels = stamps(6), tmp_path / "cutouts", tmp_path / "labels.csv"
    folder = write_stamps(tmp_path / "stamps", "abcde", pixels[:5])
    (folder / "e.fits").write_bytes(b"")
    labels.write_text("id,label\na,1\nb,1\nc,0\nd,0\ne,0\n")
    run_ingest(folder, catalog=labels, out=out, format=format)

    write_stamps(folder, "bef", stamps(3, seed=1))
    (folder / "d.fits").unlink()
    labels.write_text("id,label\na,1\nb,1\nc,1\nd,0\ne,0\n")
    summary = run_ingest(folder, catalog=labels, out=out)

    assert (summary.tally.usable, summary.changes.amended, summary.up_to_date) == (3, 1, 2)
    table = read(out)
    assert (table.id.tolist(), table.label.tolist()) == (list("abcdef"), [1, 1, 1, 0, 0, None])
    expected = [pixels[0], stamps(3, seed=1)[0], pixels[2], pixels[3], *stamps(3, seed=1)[1:]]
    np.testing.assert_array_equal([pixels_of(image) for image in table.image], expected)


def test_a_run_with_nothing_usable_creates_and_changes_nothing(tmp_path):
    folder, out = write_stamps(tmp_path / "stamps", "ab", stamps(2)), tmp_path / "new" / "cutouts"
    with pytest.raises(ls.InputError, match="missing_band"):
        run_ingest(folder, bands="z", out=out)
    assert not out.parent.exists()

    run_ingest(folder, out=out)
    with pytest.raises(ls.InputError, match="wrong_shape"):
        run_ingest(folder, size=99, out=out)
    assert read(out).status.tolist() == ["ok", "ok"]


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("id,label\nx,1\n", {}, "no file is named after an id"),
        ("id,label\na,perhaps\n", {}, "perhaps"),
        ("id,label\na,1\n", {"where": "magnitude < 20"}, "magnitude"),
        ("id,flux,error\na,1,0\n", {"where": "flux / error > 5"}, "try_divide"),
        ("id,label\na,1\n", {"group_col": "feld"}, "feld"),
        ("id,label\na,1\n", {"survey": "euclid-q"}, "did you mean 'euclid-q1'"),
    ],
)
def test_a_request_that_cannot_work_says_why(tmp_path, labels, options, message):
    folder = write_stamps(tmp_path / "stamps", "a", stamps(1))
    (tmp_path / "labels.csv").write_text(labels)
    with pytest.raises(ls.InputError, match=message):
        ls.ingest(folder, catalog=tmp_path / "labels.csv", out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_folder_of_other_files_is_never_written_to(tmp_path):
    folder = write_stamps(tmp_path / "stamps", "a", stamps(1))
    with pytest.raises(ls.InputError, match="not a table"):
        ls.ingest(folder, out=folder)
    assert [file.name for file in folder.iterdir()] == ["a.fits"]


def test_a_table_of_arrays_is_ingested_with_its_labels(tmp_path):
    pixels = stamps(5)
    flux = pa.array([*pixels[:4].reshape(4, -1), np.ones(7, np.float32), None])
    columns = {"objid": [-506795428267682807, 1, 2, 2, 4, 5], "flux": flux, "z": [0.5] * 6}
    pq.write_table(pa.table(columns), tmp_path / "theirs.parquet")
    (tmp_path / "labels.csv").write_text("id,is_lens\n1,true\n-506795428267682807,false\n")

    run_ingest(
        tmp_path / "theirs.parquet", catalog=tmp_path / "labels.csv", size=20, out=tmp_path / "t"
    )

    table = read(tmp_path / "t")
    assert table.status.tolist() == ["ok"] * 2 + ["duplicate_id"] * 2 + ["wrong_shape", "no_image"]
    assert (table.id[0], table.label[:2].tolist(), table.z[0]) == (LONG_IDS[0], [0, 1], 0.5)
    np.testing.assert_array_equal(pixels_of(table.image[1]), pixels[1, :, 2:22, 2:22])


def test_one_file_a_band_is_one_object(tmp_path, real_data):
    for file in (real_data / "fits").glob("KiDS-test_*.fits"):
        shutil.copy(file, tmp_path)
    (row,) = ls.ingest(f"{tmp_path}/*.fits", bands="r,g", out=tmp_path / "out").collect()
    expected = [fits.getdata(tmp_path / f"KiDS-test_{band}.fits") for band in "rg"]
    assert (row.id, row.image.bands) == ("KiDS-test", ["r", "g"])
    np.testing.assert_array_equal(pixels_of(row.image), expected)


@pytest.mark.parametrize("is_named", [False, True])
def test_a_rerun_never_trades_pixels_or_labels_for_less(tmp_path, spark, is_named):
    pixels, labels = stamps(3), tmp_path / "labels.csv"
    folder = write_stamps(tmp_path / "stamps", "abc", pixels)
    spark.sql(f"CREATE SCHEMA IF NOT EXISTS kept LOCATION '{tmp_path}/warehouse'")
    out = "kept.cutouts" if is_named else tmp_path / "cutouts"
    labels.write_text("id,label\na,1\nb,1\nc,1\n")
    run_ingest(folder, catalog=labels, out=out)
    (folder / "a.fits").write_bytes(b"")
    labels.write_text("id,label\na,0\nb,0\n")

    summary = run_ingest(folder, catalog=labels, out=out)

    assert (summary.changes.spared, summary.tally.statuses["unreadable"], summary.up_to_date) == (
        1,
        1,
        1,
    )
    rows = open_table(out).frame().orderBy("id").collect()
    assert [row.label for row in rows] == [0, 0, 1]
    np.testing.assert_array_equal([pixels_of(row.image) for row in rows], pixels)


def test_a_table_takes_new_labels_and_keeps_the_others(tmp_path):
    table = append(tmp_path / "cutouts", rows_of(stamps(3)))
    before = read(table)
    (tmp_path / "new.csv").write_text("id,grade,source_id\nobj0,A,0\nobj9,X,0\n")

    run_ingest(table, catalog=tmp_path / "new.csv", out=table)

    after = read(table)
    assert after.label.tolist() == [1, 1, 0, 0]
    assert after.status.tolist() == ["ok", "ok", "ok", "no_image"]
    assert after.ra[:3].tolist() == before.ra.tolist()
    assert after.digest[:3].tolist() == before.digest.tolist()
    assert after.catalog_source_id.tolist() == [0, None, None, 0]


def test_every_real_image_file_keeps_astropys_pixels(tmp_path, real_data):
    named = {"ksb_": ("ccd2", "ccd2"), "1020": ("VIS", "VIS_BGSUB")}
    for file in [*real_data.glob("fits/*"), *real_data.glob("euclid/1*")]:
        band, extension = named.get(file.name[:4], (None, None))
        run_ingest(file, bands=band, match="name", out=tmp_path / file.name)
        expected = fits.getdata(file, extension) if extension else fits.getdata(file)
        (image,) = read(tmp_path / file.name).image
        np.testing.assert_array_equal(pixels_of(image).squeeze(), expected)
    with pytest.raises(ls.InputError, match="--bands"):
        run_ingest(next(real_data.glob("fits/*.fz")), match="name", out=tmp_path / "unnamed")
