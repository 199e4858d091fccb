import pyarrow as pa

from lensspark.catalog.repeats import drop_repeats, keep_known


def objects(*rows):
    """Rows of an id, arcseconds along the equator, and optionally S/N, tile and clearance."""
    names = ("id", "ra", "snr", "_tile", "_clearance")
    listed = [dict(zip(names, row, strict=False)) for row in rows]
    return pa.Table.from_pylist(
        [row | {"ra": row["ra"] / 3600 % 360, "dec": 0.0, "radius_arcsec": 1.0} for row in listed]
    )


def ids(table):
    return sorted(table["id"].to_pylist())


def test_the_detection_that_lies_clear_wins_and_then_the_deeper():
    found = objects(
        ("near the edge", -0.1, 90, 0, 6),
        ("clear", 0.1, 50, 1, 48),
        ("shallow", 30, 20, 0, 48),
        ("deep", 30.2, 40, 1, 48),
        ("neighbour", 31.5, 10, 0, 48),
    )
    assert ids(drop_repeats(found, 1)) == ["clear", "deep", "neighbour"]


def test_one_peak_with_two_centres_is_listed_once():
    assert len(drop_repeats(objects(("a", 0, 50, 0, 48), ("a", 1.5, 40, 1, 48)), 1)) == 1


def test_a_wing_on_an_edge_goes_only_if_another_tile_has_its_galaxy():
    found = objects(
        ("galaxy", 0, 500, 1, 48),
        ("its wing", 2.5, 30, 0, 0),
        ("alone on an edge", 60, 30, 0, 0),
        ("host", 120, 500, 0, 12),
        ("its neighbour", 122.5, 30, 0, 0),
    )
    assert ids(drop_repeats(found, 1)) == ["alone on an edge", "galaxy", "host", "its neighbour"]


def test_a_known_object_gives_its_name_and_place_to_one_detection():
    found = objects(("a", 0.7), ("b", -0.6), ("c", 30), ("moved", 61.5))
    known = objects(("old", 0), ("old", 0), (None, 30), ("moved", 60))
    kept = keep_known(found, known.select(["id", "ra", "dec"]), 1)
    assert kept.equals(objects(("a", 0.7), ("old", 0), ("c", 30), ("moved", 60)))
