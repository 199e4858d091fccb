"""Listing once each object that was detected in several images, or in an earlier run."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from lensspark.batches import Lookup, is_among, with_columns
from lensspark.catalog.matching import Positions, sky
from lensspark.errors import Status

_WING_RADII = 4  # Half-light radii: how far from its centre a galaxy's light is still detected.


def drop_repeats(found: pa.Table, radius: float) -> pa.Table:
    """The best of the detections within `radius` arcseconds of each other, less cut-off wings.

    The best lies clear of missing data, and then has the highest S/N. `found` has `id`, `ra`,
    `dec`, `snr`, `radius_arcsec`, its image's number `_tile`, and `_clearance`: 0 at an edge.
    """
    found = found.sort_by([("_clearance", "descending"), ("snr", "descending")])
    found = _first_of_each_id(found)
    ra, dec = sky(found)
    crowded = np.unique(Positions(ra, dec).pairs(radius))
    is_kept = np.ones(len(found), bool)
    is_kept[crowded] = False
    is_kept[crowded[list(Positions(ra[crowded], dec[crowded]).leaders(radius))]] = True
    return _drop_wings(found.filter(is_kept))


def _drop_wings(found: pa.Table) -> pa.Table:
    """Noise can lift a pixel of a faint wing into a peak that lies just inside an image's edge."""
    ra, dec = sky(found)
    tile, snr = found["_tile"].to_numpy(), found["snr"].to_numpy()
    reach = _WING_RADII * found["radius_arcsec"].to_numpy()
    is_at_edge = found["_clearance"].to_numpy() == 0
    edge, inner = np.flatnonzero(is_at_edge), np.flatnonzero(~is_at_edge)
    nearest, apart = Positions(ra[inner], dec[inner]).match(
        ra[edge], dec[edge], reach.max(initial=0)
    )
    wings, galaxies, apart = edge[nearest >= 0], inner[nearest[nearest >= 0]], apart[nearest >= 0]
    is_wing = (tile[wings] != tile[galaxies]) & (snr[wings] < snr[galaxies])
    is_kept = np.ones(len(found), bool)
    is_kept[wings[is_wing & (apart < reach[galaxies])]] = False
    return found.filter(is_kept)


def keep_known(found: pa.Table, known: pa.Table, radius: float) -> pa.Table:
    """`found`, with the `id`, `ra` and `dec` of any `known` object within `radius` arcseconds."""
    names = ["id", "ra", "dec"]
    known = _first_of_each_id(known.select(names).drop_null())
    nearest, apart = Positions.of(known).match(*sky(found), radius)
    namesakes = Lookup(known).find(found)
    nearest, apart = np.where(namesakes < 0, nearest, namesakes), np.where(namesakes < 0, apart, -1)
    closest_first = np.argsort(apart, kind="stable")[: np.count_nonzero(nearest >= 0)]
    heirs = closest_first[np.unique(nearest[closest_first], return_index=True)[1]]
    rows = np.arange(len(found))
    rows[heirs] = len(found) + nearest[heirs]
    identities = pa.concat_tables([found.select(names), known.select(names)]).take(rows)
    return with_columns(found, {name: identities[name] for name in names})


def spare_known(found: pa.Table, known: pa.Table, tiles: Sequence[str]) -> pa.Table:
    """`found`, less what is cut off here and `known` from an image that is not among `tiles`.

    Its truncated measurements would replace those that belong to the stored pixels. `found` has
    the known ids, `radius_arcsec`, and `_clear_arcsec`: how far the data reach on all sides.
    """
    elsewhere = known.filter(
        is_among(known["status"], [Status.OK]) & ~is_among(known["file"], tiles)
    )
    is_cut_off = found["_clear_arcsec"].to_numpy() < _WING_RADII * found["radius_arcsec"].to_numpy()
    return found.filter(~is_cut_off | (Lookup(elsewhere).find(found) < 0))


def _first_of_each_id(rows: pa.Table) -> pa.Table:
    return rows.filter(Lookup(rows).firsts == np.arange(len(rows)))
