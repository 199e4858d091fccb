"""Choosing the real galaxies that arcs are painted on."""

from collections.abc import Collection
from functools import partial

import pyarrow as pa

from lensspark.batches import Batches, Lookup, Top
from lensspark.catalog.matching import Positions, sky
from lensspark.catalog.splits import hash_ids
from lensspark.errors import InputError, Status
from lensspark.spark.catalogs import Sources, open_catalog
from lensspark.spark.tables import Table
from lensspark.storage.schemas import cutout_columns

KNOWN_LENS_ARCSEC = 5.0

_LISTED = cutout_columns(
    *("id", "ra", "dec", "label", "group", "status", "digest", "host_id", "source_id")
)
_PLACES = cutout_columns("id", "ra", "dec", "digest")


def choose_hosts(
    table: Table, count: int, seed: int, known: Sources | None, measures: Collection[str]
) -> pa.Table:
    """Up to `count` usable cutouts, in an order that depends only on their ids and `seed`.

    None is labelled a lens or listed in `known`, is a copy of such a one, or lies within
    `KNOWN_LENS_ARCSEC` of one. The rows have no pixels, and have the numeric columns `measures`.
    """
    schema = pa.schema([*_LISTED, *((name, pa.float64()) for name in sorted(measures))])
    rows = table.stream(schema)
    lenses = rows.where("label", [1]).select(_PLACES).gather()
    if known is not None:
        listed, _ = open_catalog(known, {}, only=(), only_roles=("id", "ra", "dec"))
        lenses = pa.concat_tables([lenses, listed.select(_PLACES).gather()])
    usable = rows.where("status", [Status.OK])
    hosts = Top.merge(usable.reduce(partial(_first, lenses=lenses, count=count, seed=seed)), schema)
    if not len(hosts):
        raise InputError(f"{table} has no usable cutout that is not a known lens to paint on")
    return hosts


def _first(batches: Batches, lenses: pa.Table, count: int, seed: int) -> Top:
    top, places = Top(count), Positions.of(lenses)
    copies = [Lookup(lenses, name) for name in ("id", "digest")]
    for batch in batches:
        is_lens = places.nearest(*sky(batch), KNOWN_LENS_ARCSEC) >= 0
        rows = batch.filter(~is_lens & (copies[0].find(batch) < 0) & (copies[1].find(batch) < 0))
        top.add(rows, -hash_ids(rows["id"].to_pylist(), seed).astype(float))
    return top
