import tracemalloc
from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from lensspark.files import File
from lensspark.imaging.stretch import Stretch
from lensspark.models.cnn.augmenting import pose_randomly
from lensspark.models.cnn.loader import Loader, Samples
from lensspark.models.inputs import Preprocessing
from lensspark.storage.reading import Span
from tests.toys import rows_of

COUNT, GROUP, SIDE, LENSES = 2000, 50, 32, 50
STAMP_BYTES = 4 * SIDE**2
INPUT = Preprocessing(band_count=1, size=SIDE, stretch=Stretch())


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Stamps filled with their own number. The lenses are all in the first row group."""
    file, numbers = tmp_path_factory.mktemp("loader") / "rows.parquet", np.arange(COUNT)
    pixels = np.float32(numbers)[:, None, None, None] * np.ones((1, SIDE, SIDE), np.float32)
    pixels[:, 0, -1] += 0.5  # or they would be blank
    pq.write_table(rows_of(pixels), file, row_group_size=GROUP)
    is_lens = np.int32(numbers < LENSES)
    objects = {"group": numbers // GROUP, "offset": numbers % GROUP, "table": is_lens}
    objects |= {"label": is_lens, "weight": numbers / 2, "repeat": 1 + 2 * is_lens}
    edges = np.linspace(0, 1, COUNT // GROUP + 1)
    return Samples(
        [Span(File(str(file), file.stat().st_size, ""), *pair) for pair in pairwise(edges)],
        pa.table(objects),
    )


def numbers_in(loader, seed=0):
    shown = []
    for batch in loader.batches(32, np.random.default_rng(seed)):
        shown.append(batch.pixels[:, 0, 0, 0].copy())
        np.testing.assert_array_equal(batch.weights * 2, shown[-1])
        np.testing.assert_array_equal(batch.labels, shown[-1] < LENSES)
    return shown


@pytest.mark.parametrize("held", [600, 5000])
@pytest.mark.parametrize("ranks", [1, 2, 7])
def test_the_ranks_share_each_showing_in_equal_steps(samples, held, ranks):
    loaders = [Loader(samples, INPUT, held * STAMP_BYTES, n, ranks) for n in range(ranks)]
    shares = [numbers_in(loader) for loader in loaders]
    assert {len(share) for share in shares} == {loaders[0].count_batches(32)}
    shown = Counter(int(number) for share in shares for batch in share for number in batch)
    assert shown == {number: 3 if number < LENSES else 1 for number in range(COUNT)}


def test_a_large_set_is_mixed_afresh_in_bounded_memory(samples):
    loader = Loader(samples, INPUT, 600 * STAMP_BYTES)
    tracemalloc.start()
    order = np.concatenate(numbers_in(loader))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 900 * STAMP_BYTES
    assert abs(np.corrcoef(order, np.arange(len(order)))[0, 1]) < 0.4
    assert all((fifth < LENSES).sum() >= 10 for fifth in np.array_split(order, 5))
    assert not np.array_equal(order, np.concatenate(numbers_in(loader, seed=1)))
    np.testing.assert_array_equal(order, np.concatenate(numbers_in(loader)))


def test_quarter_poses_are_the_eight_symmetries_of_a_square():
    torch.manual_seed(0)
    stamp = torch.rand(1, 1, 9, 9)
    symmetries = torch.cat([x.rot90(k, (2, 3)) for x in (stamp, stamp.flip(3)) for k in range(4)])
    posed = pose_randomly(stamp.expand(100, -1, -1, -1), 9, any_angle=False, shift=0)
    error, nearest = torch.cdist(posed.flatten(1), symmetries.flatten(1), p=1).min(1)
    assert error.max() < 1e-3
    assert len(nearest.unique()) == 8
