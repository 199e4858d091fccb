import shutil

import fsspec
import numpy as np
import pytest
from astropy.io import fits

import lensspark as ls
from lensspark.workflows.ingest import run_ingest
from lensspark.workflows.score import run_score
from tests.containers import CUBES, PICTURES, write_hdf5, write_hugging_face
from tests.s3 import s3_bucket, s3_environment  # noqa: F401
from tests.toys import command, pixels_of, read, stamps, write_tile


def save(folder, paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / path, stamps(1, seed=list(path.encode()))[0])
    return folder


def labels_in(table):
    return read(table).set_index("id").label.to_dict()


def test_a_stack_in_a_bucket_is_joined_cut_in_pieces_and_read_once(tmp_path, s3_bucket):  # noqa: F811
    ids = [f"g{number:02}".encode() for number in range(20)]
    arrays = {"images": CUBES, "ids": ids, "ra": np.arange(20.0), "dec": np.zeros(20)}
    path = write_hdf5(tmp_path / "a.h5", arrays | {"flux": CUBES[:, :, 0, 0], "label": range(20)})
    fsspec.filesystem("s3").put(str(path), f"{s3_bucket}/set/a.h5")
    (tmp_path / "labels.csv").write_text("id,label\ng07,1\ng03,0\nother,1\n")
    given = {"catalog": tmp_path / "labels.csv", "where": "id != 'g19'", "out": tmp_path / "out"}

    run_ingest(f"{s3_bucket}/set", piece_gb=5e-5, **given)

    table = read(tmp_path / "out")
    assert table.status.tolist() == ["ok"] * 19 + ["no_image"]
    np.testing.assert_array_equal([pixels_of(image) for image in table.image[:19]], CUBES[:19])
    assert table.set_index("id").label.dropna().to_dict() == {"g03": 0, "g07": 1, "other": 1}
    assert table.ra[:19].tolist() == table.catalog_label[:19].tolist() == list(range(19))
    assert run_ingest(f"{s3_bucket}/set", **given).up_to_date == 20


def test_a_catalogue_labels_a_stack_row_for_row_only_where_that_is_safe(tmp_path, model):
    np.save(tmp_path / "a.npy", pixels := stamps(14))
    labels, given = tmp_path / "labels.csv", {"model": model, "out": tmp_path / "scores"}

    def score(ids):
        labels.write_text("id,label\n" + "".join(f"{id},{n % 2}\n" for n, id in enumerate(ids)))
        run_score(tmp_path / "a.npy", catalog=labels, **given)

    with pytest.raises(ls.InputError, match="13 rows for 14 images"):
        score(range(13))
    with pytest.raises(ls.InputError, match=r"--id-col \(id\)"):
        score(reversed(range(14)))
    score(range(14))
    table = read(tmp_path / "scores").set_index("id").loc[[f"a_{n}" for n in range(14)]]
    assert table.label.tolist() == [0, 1] * 7
    np.testing.assert_allclose(table.score, model.predict(pixels), rtol=1e-5)


def test_a_sorted_catalogue_is_joined_by_its_index_and_a_second_batch_replaces_no_scores(
    tmp_path, model
):
    for number in (1, 2):
        (tmp_path / f"b{number}").mkdir()
        np.save(tmp_path / f"b{number}/images.npy", stamps(14, seed=number))
    rows = [f"{number % 14},{int(number == 14)}" for number in range(1, 15)]
    (tmp_path / "sorted.csv").write_text("\n".join([",label", *rows]))
    given = {"model": model, "out": tmp_path / "scores"}

    run_score(tmp_path / "b1", catalog=tmp_path / "sorted.csv", **given)
    with pytest.raises(ls.InputError, match="14 stamps would replace others"):
        run_score(tmp_path / "b2", **given)
    run_score([tmp_path / "b1", tmp_path / "b2"], **given)

    table = read(tmp_path / "scores").set_index("id")
    assert set(table.index) == {f"{at}images_{n}" for at in ("", "b2/") for n in range(14)}
    assert table.label.dropna().to_dict() == {f"images_{n}": n == 0 for n in range(14)}


def test_stamps_are_brought_to_the_usual_bands(tmp_path):
    (folder := tmp_path / "stamps").mkdir()
    for name, bands in {"a": "gri", "b": "gri", "c": "irg", "d": "grz"}.items():
        cards = fits.Header({f"BAND{plane}": band for plane, band in enumerate(bands)})
        fits.writeto(folder / f"{name}.fits", CUBES[0], cards)
    run_ingest(folder, out=tmp_path / "out")
    table = read(tmp_path / "out")
    assert table.status.tolist() == ["ok", "ok", "ok", "missing_band"]
    np.testing.assert_array_equal(pixels_of(table.image[2]), CUBES[0, ::-1])


def test_hugging_face_shards_are_named_by_file_and_row(tmp_path):
    for number in (0, 1):
        path = tmp_path / f"set/data/train-{number}.parquet"
        write_hugging_face(path, PICTURES[2 * number :][:2], [0, 1], ["lenses", "nonlenses"])
    run_ingest(tmp_path / "set", pixel_scale=0.2, out=tmp_path / "out")
    table = read(tmp_path / "out")
    assert labels_in(tmp_path / "out") == {f"train-{a}_{b}": 1 - b for a in (0, 1) for b in (0, 1)}
    np.testing.assert_array_equal(pixels_of(table.image[3]), PICTURES[3].transpose(2, 0, 1))
    assert table.image[0]["pixel_scale"] == 0.2


def test_stamps_keep_their_ids_as_namesakes_arrive_in_other_classes(tmp_path):
    data, out = save(tmp_path / "data", ["lenses/1.npy", "no_lens/2.npy"]), tmp_path / "out"
    run_ingest(data, out=out)
    assert labels_in(out) == {"1": 1, "2": 0}

    run_ingest(save(data, ["no_lens/1.npy"]), out=out)
    assert labels_in(out) == {"1": 1, "2": 0, "no_lens/1": 0}
    assert run_ingest(data / "no_lens", out=out).up_to_date == 2


def test_a_catalogue_names_the_stamps_in_an_archive_by_their_paths(tmp_path, s3_bucket):  # noqa: F811
    data = save(tmp_path / "data", ["a/1.npy", "b/1.npy", "b/a/1.npy", "b/2.npy", "c/1.npy"])
    archive = shutil.make_archive(data, "zip", data)
    fsspec.filesystem("s3").put(archive, f"{s3_bucket}/data.zip")
    listed = {"./data/a/1.npy": 1, "b\\1.npy": 0, "b/a/1": 0, "../b/2.npy": 1}
    rows = [f"{path},{label}" for path, label in listed.items()]
    (tmp_path / "labels.csv").write_text("\n".join(["filename,label", *rows]))

    run_ingest(f"{s3_bucket}/data.zip", catalog=tmp_path / "labels.csv", out=tmp_path / "out")

    assert labels_in(tmp_path / "out") == listed | {"data/c/1": None}
    table = read(tmp_path / "out").set_index("id")
    for name, path in zip(listed, ["a/1", "b/1", "b/a/1", "b/2"], strict=True):
        np.testing.assert_array_equal(pixels_of(table.image[name]), np.load(data / f"{path}.npy"))


def test_stamps_get_their_centres_and_one_shape_and_a_rerun_keeps_both(tmp_path):
    folder, out = tmp_path / "stamps", tmp_path / "out"
    sides = {"a": 25, "b": 25, "large": 27, "short": 24}
    written = {n: write_tile(folder / f"{n}_sci.fits", 40, -60, side) for n, side in sides.items()}
    (tmp_path / "some.csv").write_text("id,ra,dec\na,1,2\nb,,\nlarge,,\nshort,,\n")

    run_ingest(folder, catalog=tmp_path / "some.csv", out=out)

    table = read(out)
    np.testing.assert_allclose(table[["ra", "dec"]], [[1, 2], *[[40, -60]] * 3], atol=1e-9)
    assert table.padded.tolist() == [False, False, False, True]
    np.testing.assert_array_equal(pixels_of(table.image[2])[0], written["large"][0][1:-1, 1:-1])
    np.testing.assert_array_equal(pixels_of(table.image[3])[0, :24, :24], written["short"][0])
    assert run_ingest(folder, catalog=tmp_path / "some.csv", out=out).up_to_date == 4
    assert read(out).ra.tolist() == table.ra.tolist()


@pytest.mark.slow
def test_the_command_reads_a_stack_before_any_session_has_started(tmp_path):
    np.savez(tmp_path / "a.npz", images=CUBES)
    done = command("ingest", tmp_path / "a.npz", "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert read(tmp_path / "out").status.tolist() == ["ok"] * 20
