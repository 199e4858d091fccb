import numpy as np
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord
from hypothesis import given, settings
from hypothesis import strategies as st

from lensspark.catalog.matching import Positions
from lensspark.catalog.splits import draw_lots, find_families
from lensspark.storage.schemas import assemble, cutout_columns

COLUMNS = cutout_columns("id", "ra", "dec", "label", "group", "digest", "host_id", "source_id")


def objects(count, **columns):
    named = pa.record_batch(
        {"id": [f"obj{n}" for n in range(count)], "label": np.arange(count) % 2}
    )
    return pa.table(assemble(COLUMNS, named, columns))


@pytest.mark.parametrize(("ra", "dec"), [(0.0, 0.0), (180.0, 89.9999), (77.0, -45.0)])
def test_matches_equal_brute_force_across_the_seam_and_at_a_pole(ra, dec):
    rng = np.random.default_rng(1)
    angle, distance = rng.uniform(0, 360, 80), rng.uniform(0, 6 / 3600, 80)
    centre = SkyCoord(ra, dec, unit="deg")
    sky = centre.directional_offset_by(angle * centre.ra.unit, distance * centre.ra.unit)
    apart = sky[:, None].separation(sky[None]).arcsec

    pairs = Positions(sky.ra.deg, sky.dec.deg).pairs(0.5)
    nearest = Positions(sky.ra.deg[:40], sky.dec.deg[:40]).nearest(
        sky.ra.deg[40:], sky.dec.deg[40:], 1
    )

    assert sorted(pairs.tolist()) == np.argwhere(np.triu(apart < 0.5, 1)).tolist()
    across = apart[40:, :40]
    np.testing.assert_array_equal(nearest, np.where(across.min(1) < 1, across.argmin(1), -1))


def test_every_kind_of_relation_joins_a_family():
    table = objects(
        11,
        ra=[359.9999, 0.0001, *[None] * 9],
        dec=[0.0, 0.0, *[None] * 9],
        group=[None, "a", "a", *[None] * 8],
        digest=[*[None] * 3, 5, 5, *[None] * 6],
        host_id=[*[None] * 6, "obj5", *[None] * 4],
        source_id=[*[None] * 7, "3", "3", "4", None],
    )
    assert find_families(table, 10).tolist() == [0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 5]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 10**6))
def test_lots_ignore_row_order_and_keep_groups_whole(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 150, 200).astype(str)
    table, order = objects(200, group=groups), rng.permutation(200)

    lots = draw_lots(table, 10, seed)

    np.testing.assert_array_equal(draw_lots(table.take(order), 10, seed), lots[order])
    assert all(np.ptp(lots[groups == group]) == 0 for group in groups)
    assert abs(np.sum(lots[1::2] < 0.2) - 20) <= 3
