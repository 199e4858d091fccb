"""Absence never replaces a stored value. What is stated, or judged from the pixels, does."""

import shutil
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable

import lensspark as ls
from lensspark.workflows.ingest import run_ingest
from lensspark.workflows.score import run_score
from tests.tables.projects import (
    PIXELS,
    assert_mirrors,
    changes,
    column,
    listing,
    redraw,
    rows_at,
    table_of,
    write_field,
    write_stamps,
)
from tests.toys import pixels_of, read


def test_one_fields_off_tiles_rows_leave_the_others_scores(model):
    objects = pd.concat([write_field("east"), write_field("west", ra=11, seed=1)])
    options, usable = {"catalog": listing(objects), "size": 24}, []
    for field in ("east", "west"):
        run_ingest(f"tiles/{field}.fits", out=field, **options)
        run_score(field, model=model, out="scores")
        usable.append(read(field).query("status == 'ok'"))
    assert_mirrors(read("scores"), pd.concat(usable), model)

    assert changes(run_score("east", model=model, out="scores")) == (0, 0, 0)
    assert changes(run_score("tiles/west.fits", model=model, out="scores", **options)) == (0, 0, 0)
    assert_mirrors(read("scores"), pd.concat(usable), model)


def test_a_blank_stamp_replaces_its_pixels_and_a_broken_or_missing_one_does_not(model):
    catalog = listing({"id": list("0123"), "label": [0, 1, 0, 1]})
    run_ingest(write_stamps("stamps", PIXELS[:4]), catalog=catalog, out="cutouts")
    run_score("cutouts", model=model, out="scores")
    before = column("scores", "score")
    np.save("stamps/0.npy", np.zeros_like(PIXELS[0]))
    Path("stamps/1.npy").write_bytes(b"half a download")
    Path("stamps/2.npy").unlink()

    assert changes(run_ingest("stamps", catalog=catalog, out="cutouts")) == (0, 1, 0)
    assert changes(run_score("cutouts", model=model, out="scores")) == (0, 1, 0)

    cutouts = read("cutouts")
    assert cutouts.status.tolist() == read("scores").status.tolist() == ["blank", "ok", "ok", "ok"]
    assert cutouts.image[0] is None or not pixels_of(cutouts.image[0]).any()
    np.testing.assert_array_equal([pixels_of(image) for image in cutouts.image[1:]], PIXELS[1:4])
    assert column("scores", "score") == before | {"0": None}


def test_an_absent_column_changes_nothing(model):
    objects = {"id": list("012"), "label": [0, 1, 1], "field": list("aab"), "mag": [20.5, 21, 22]}
    write_stamps("stamps", PIXELS[:3])
    run_ingest("stamps", catalog=listing(objects), group_col="field", out="cutouts")
    before = read("cutouts").drop(columns="image")
    assert (before.label.tolist(), before.group.tolist()) == ([0, 1, 1], list("aab"))

    bare = listing({"id": list("012")})
    assert changes(run_ingest("stamps", catalog=bare, out="cutouts")) == (0, 0, 0)
    pd.testing.assert_frame_equal(read("cutouts").drop(columns="image"), before)

    np.save("stamps/1.npy", PIXELS[9])
    assert changes(run_ingest("stamps", out="cutouts")) == (0, 1, 0)
    after, described = read("cutouts"), ["label", "group", "mag"]
    pd.testing.assert_frame_equal(after[described], before[described])
    np.testing.assert_array_equal(pixels_of(after.image[1]), PIXELS[9])


def test_a_label_stated_as_blank_or_c_replaces(model):
    write_stamps("stamps", PIXELS[:3])
    for stated, labels, replaced in [
        (["A", "A", "X"], [1, 1, 0], 0),
        (["", "C", "X"], [None, None, 0], 2),
        (["", "C", ""], [None, None, None], 1),
    ]:
        catalog = listing({"id": list("012"), "label": stated})
        ingested = run_ingest("stamps", catalog=catalog, out="cutouts")
        scored = run_score("cutouts", model=model, out="scores")
        assert ingested.changes.replaced == scored.changes.replaced == replaced
        for table in ("cutouts", "scores"):
            assert list(column(table, "label").values()) == labels


def test_stamps_of_the_same_names_are_refused_until_the_earlier_ones_are_gone():
    run_ingest(write_stamps("first", PIXELS[:20]), out="cutouts")
    before = column("cutouts", "digest")

    with pytest.raises(ls.InputError, match="20 stamps would replace"):
        run_ingest(write_stamps("second", PIXELS[20:]), out="cutouts")
    assert column("cutouts", "digest") == before

    shutil.rmtree("first")
    summary = run_ingest("second", out="cutouts")
    assert changes(summary) == (0, 20, 0)
    assert "20 replaced" in str(summary)
    for row in read("cutouts").itertuples():
        np.testing.assert_array_equal(pixels_of(row.image), PIXELS[20 + int(row.id)])


def test_corrections_with_no_pixels_are_applied_or_reported(model, capsys):
    objects = pd.concat([write_field("east"), write_field("west", ra=11, seed=1)]).set_index("id")
    run_ingest("tiles", catalog=listing(objects.reset_index()), size=24, out="cutouts")
    run_score("cutouts", model=model, out="scores")
    before = read("cutouts")
    Path("tiles/west.fits").unlink()
    objects.loc[["west0", "east2"], "label"] = 1
    objects.loc["east2", "dec"] = 5
    capsys.readouterr()

    summary = run_ingest("tiles", catalog=listing(objects.reset_index()), size=24, out="cutouts")

    assert (changes(summary), summary.up_to_date) == ((0, 2, 0), 4)
    assert "east2" in capsys.readouterr().err
    after, unchanged = read("cutouts"), ["id", "ra", "dec", "status", "digest"]
    assert column("cutouts", "label") == objects.label.to_dict()
    pd.testing.assert_frame_equal(after[unchanged], before[unchanged])
    assert run_score("cutouts", model=model, out="scores").tally.total == 0
    assert_mirrors(read("scores"), after, model)


@pytest.mark.parametrize(
    "folder", ["older", "a year/a month", pytest.param("50%+", marks=pytest.mark.slow)]
)
def test_rows_in_a_sub_folder_are_replaced_and_not_doubled(model, folder):
    run_score(table_of("cutouts", 0, 6), model=model, out="scores")
    (log,) = Path("scores/_delta_log").glob("*.json")
    Path("scores", folder).mkdir(parents=True)
    for file in list(Path("scores").glob("*.parquet")):
        file.rename(Path("scores", folder, file.name))
        log.write_text(log.read_text().replace(file.name, f"{quote(folder)}/{file.name}"))
    redraw("cutouts", 2)
    DeltaTable("cutouts").delete("id = 'obj3'")

    assert changes(run_score("cutouts", model=model, out="scores")) == (0, 1, 1)
    assert_mirrors(rows_at("scores"), read("cutouts"), model)


def test_a_new_size_is_refused_only_if_rows_of_the_old_would_stay():
    objects = write_field("a")
    run_ingest("tiles", catalog=listing(objects), size=100, out="cutouts")

    with pytest.raises(ls.InputError, match="--size"):
        run_ingest("tiles", catalog=listing(objects[1:]), size=10, out="cutouts")
    assert [pixels_of(image).shape for image in read("cutouts").image] == [(1, 100, 100)] * 3

    summary = run_ingest("tiles", catalog=listing(objects), size=10, out="cutouts")
    assert changes(summary) == (0, 3, 0)
    assert [pixels_of(image).shape for image in read("cutouts").image] == [(1, 10, 10)] * 3


def test_a_networks_rows_state_their_precision_and_a_change_rescores():
    from tests.cnn.nets import random_cnn  # Only this test needs torch, which is slow to import.

    cutouts, options = table_of("cutouts", 0, 4), {"model": random_cnn(), "out": "scores"}
    for asked, stated, expected in [
        (None, "fast", (4, 0, 0)),
        ("float32", "float32", (0, 4, 0)),
        ("float32", "float32", (0, 0, 0)),
        ("fast", "fast", (0, 4, 0)),
    ]:
        summary = run_score(cutouts, precision=asked, device="cpu", **options)
        assert (changes(summary), summary.tally.total) == (expected, sum(expected))
        assert read("scores").precision.tolist() == [stated] * 4


def test_a_linear_model_has_one_precision(model):
    run_score(table_of("cutouts", 0, 4), model=model, out="scores", precision="fast")
    assert read("scores").precision.tolist() == ["float32"] * 4
    assert run_score("cutouts", model=model, out="scores", precision="float32").tally.total == 0


def test_a_label_cleared_in_a_catalogue_of_tiles_is_cleared_everywhere(model):
    objects = write_field("east").assign(label=["A", None, None], _r=0.5)
    for grade, expected in (("A", 1), ("C", None)):
        options = {"catalog": listing(objects.assign(label=[grade, None, None])), "size": 24}
        run_ingest("tiles", out="cutouts", **options)
        run_score("cutouts", model=model, out="scores")
        run_score("tiles", model=model, out="straight", **options)
        for table in ("cutouts", "scores", "straight"):
            assert column(table, "label")["east0"] == expected
    assert set(column("cutouts", "_r").values()) == {0.5}


def test_a_table_that_never_had_labels_leaves_those_that_its_scores_were_given(model):
    objects = write_field("east")
    run_ingest("tiles", catalog=listing(objects.drop(columns="label")), size=24, out="cutouts")
    run_score("cutouts", model=model, out="scores")
    run_score("tiles", catalog=listing(objects), size=24, model=model, out="scores")

    assert changes(run_score("cutouts", model=model, out="scores")) == (0, 0, 0)
    assert list(column("scores", "label").values()) == [0, 1, 0]


def test_a_union_of_two_fields_gives_each_object_one_row(spark, model):
    objects = pd.concat([write_field("east"), write_field("west", ra=11, seed=1)])
    east, west = (
        ls.ingest(f"tiles/{field}.fits", catalog=listing(objects), size=24, out=field)
        for field in ("east", "west")
    )
    assert changes(run_score(east.union(west), model=model, out="scores")) == (6, 0, 0)
    assert changes(run_score(west.union(east), model=model, out="scores")) == (0, 0, 0)
    assert read("scores").status.tolist() == ["ok"] * 6


def test_a_repeated_id_keeps_its_stored_row_and_is_reported(capsys):
    objects = write_field("east")
    run_ingest("tiles", catalog=listing(objects), size=24, out="cutouts")
    repeated = pd.concat([objects, objects[:1].assign(label=1)])

    summary = run_ingest("tiles", catalog=listing(repeated), size=24, out="cutouts")

    assert (changes(summary), summary.up_to_date) == ((0, 0, 0), 2)
    assert "such as 'east0'" in capsys.readouterr().err


def test_a_table_restored_from_a_backup_is_not_taken_for_its_lost_version(model):
    shutil.copytree(table_of("cutouts", 0, 4), "backup")
    run_score(table_of("cutouts", 4, 6), model=model, out="scores")
    shutil.rmtree("cutouts")
    Path("backup").rename("cutouts")

    assert changes(run_score(table_of("cutouts", 6, 9), model=model, out="scores")) == (3, 0, 2)


def test_cutouts_made_again_still_give_their_pixels(model):
    run_score(table_of("cutouts", 0, 4), model=model, out="scores")
    shutil.rmtree("cutouts")
    table_of("cutouts", 0, 4)
    assert len(ls.candidates("scores", out="round.html")) == 4

    redraw("cutouts", 2)
    with pytest.raises(ls.InputError, match="lacks the scored pixels of 1 "):
        ls.candidates("scores", out="round.html")


def test_positions_that_were_only_rounded_cut_nothing_again():
    objects = write_field("east")
    run_ingest("tiles", catalog=listing(objects), size=24, out="cutouts")
    summary = run_ingest("tiles", catalog=listing(objects.round(6)), size=24, out="cutouts")
    assert (changes(summary), summary.up_to_date) == ((0, 0, 0), 3)


def test_a_table_that_drops_every_row_takes_its_scores_with_it(model):
    for name, start in (("other", 4), ("cutouts", 0)):
        run_score(table_of(name, start, start + 4), model=model, out="scores")
    DeltaTable("cutouts").delete()
    assert changes(run_score("cutouts", model=model, out="scores")) == (0, 0, 4)
    assert_mirrors(read("scores"), read("other"), model)
