from collections import Counter

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from lensspark.batches import Lookup, Top, count_values
from lensspark.spark.stream import _whole_keys

IDS = st.lists(st.sampled_from(["a", "b", "c", "", None]), max_size=12)
seeded = settings(derandomize=True, deadline=None)


def rows_of(ids, name="id"):
    return pa.table({name: pa.array(ids, pa.string())})


@seeded
@given(IDS, IDS)
def test_a_lookup_finds_the_first_row_with_each_id(indexed, sought):
    expected = [indexed.index(i) if i is not None and i in indexed else -1 for i in sought]
    assert Lookup(rows_of(indexed)).find(rows_of(sought)).tolist() == expected
    assert count_values(rows_of(indexed), "id") == Counter(indexed)


@seeded
@given(st.lists(st.sampled_from([0.0, 1.0, 2.0, np.inf, -np.inf, np.nan])), st.integers(1, 5))
def test_the_top_does_not_depend_on_batches_or_tasks(merits, count):
    rows, tops = rows_of([f"{n:04}" for n in range(len(merits))][::-1]), [Top(count), Top(count)]
    for start in range(0, len(merits), 3):
        tops[start % 2].add(rows[start : start + 3], np.array(merits[start : start + 3]))
    ranked = sorted((-m, i) for m, i in zip(merits, rows["id"].to_pylist(), strict=True) if m == m)
    assert Top.merge(tops, rows.schema)["id"].to_pylist() == [i for _, i in ranked[:count]]


@seeded
@given(st.lists(st.sampled_from("abcd")), st.integers(1, 4))
def test_a_shuffle_never_parts_the_rows_of_a_key(keys, size):
    batches = rows_of(sorted(keys), "_key").to_batches(size)
    runs = [run["_key"].to_pylist() for run in _whole_keys(batches)]
    assert [key for run in runs for key in run] == sorted(keys)
    assert sum(len(set(run)) for run in runs) == len(set(keys))
