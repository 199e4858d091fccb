"""Dividing labelled objects into folds, with related objects always on one side."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from xxhash import xxh64_intdigest

from lensspark.catalog.matching import Positions


def hash_ids(ids: Iterable[str | None], seed: int = 0) -> NDArray[np.uint64]:
    """A stable 64-bit hash of each id."""
    return np.array([xxh64_intdigest((text or "").encode(), seed) for text in ids], np.uint64)


def find_families(objects: pa.Table, radius: float) -> NDArray[np.int32]:
    """A family number for each row, shared by the rows that must not be split.

    Rows are related, directly or through others, when they lie within `radius` arcseconds, share
    a `digest`, a `group` or a `source_id`, or when one's `id` is the other's `id` or `host_id`.
    """
    count = objects.num_rows
    links = [Positions(objects["ra"].to_numpy(), objects["dec"].to_numpy()).pairs(radius)]
    nodes = count
    for names in (["id", "host_id"], ["digest"], ["group"], ["source_id"]):
        # Each distinct value is a node of its own, to which its rows link.
        values = pa.concat_arrays([objects[name].combine_chunks() for name in names])
        encoded = pc.dictionary_encode(values)
        codes = encoded.indices.fill_null(-1).to_numpy()
        known = np.flatnonzero(codes >= 0)
        links.append(np.column_stack([known % count, nodes + codes[known]]))
        nodes += len(encoded.dictionary)
    first, second = np.concatenate(links).T
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(nodes, nodes))
    _, families = np.unique(connected_components(graph)[1][:count], return_inverse=True)
    return families.astype(np.int32)


def draw_lots(objects: pa.Table, radius: float, seed: int) -> NDArray[np.float64]:
    """A number in (0, 1) for each row, equal within a family and independent of row order.

    Families with lenses and families without are each spread evenly over the range, so that
    `lots < 0.2` is a stratified 20% hold-out, and `floor(5 * lots)` gives five folds.
    """
    families = find_families(objects, radius)
    sizes = np.bincount(families)
    lenses = np.bincount(families, weights=objects["label"].to_numpy())
    tickets = np.full(len(sizes), np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(tickets, families, hash_ids(objects["id"].to_pylist(), seed))
    lots = np.empty(len(sizes))
    for members, weight in ((lenses > 0, lenses), (lenses == 0, sizes)):
        drawn = np.flatnonzero(members)[np.argsort(tickets[members])]
        lots[drawn] = (np.cumsum(weight[drawn]) - weight[drawn] / 2) / weight[drawn].sum()
    return lots[families]
