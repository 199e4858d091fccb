"""A catalogue of the galaxies in tiles that came with none.

Workers search the pixels, and the driver gathers their rows. So the search runs once, however
often Spark evaluates the plan, and also where Spark cannot cache.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from lensspark.catalog.columns import role_fields
from lensspark.catalog.matching import SAME_OBJECT_ARCSEC, Positions, sky
from lensspark.catalog.repeats import drop_repeats, keep_known, spare_known
from lensspark.catalog.roles import Roles
from lensspark.catalog.storable import legal_name
from lensspark.catalog.values import position_ids
from lensspark.errors import InputError, Unusable
from lensspark.imaging.detection.cells import CellGrid
from lensspark.imaging.detection.objects import Columns
from lensspark.imaging.tiles import Tile
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.plan import as_conditions, select_where
from lensspark.spark.locations import locate
from lensspark.spark.stream import Stream, deal
from lensspark.spark.tables import find_table
from lensspark.storage.schemas import assemble, cutout_columns

ROLES: Roles = {"id": "id", "ra": "ra", "dec": "dec"}

_MEASURES = ["mag", "flux", "radius_arcsec", "axis_ratio", "snr"]
_ORIGIN = pa.schema(
    {
        "_tile": pa.int32(),
        "_clearance": pa.int8(),
        "_clear_arcsec": pa.float32(),
        "_fault": pa.string(),
    }
)
_EFFORT = 16


def detect_objects(
    tiles: list[Tile], options: IngestOptions
) -> tuple[Stream, list[Tile], list[str]]:
    """The catalogue, the tiles that could be searched, and the reason for each of the others."""
    magnitudes = dict.fromkeys(name for tile in tiles for name in _magnitude_names(tile))
    measures = [(name, pa.float32()) for name in dict.fromkeys([*_MEASURES, *magnitudes])]
    schema = pa.schema([*role_fields(ROLES), *measures, ("is_star", pa.bool_())])
    _check_selection(tiles, schema, *as_conditions(options.cuts), options.where)

    found = _search(tiles, pa.schema([*schema, *_ORIGIN])).gather()
    faults = found.select(["_tile", "_fault"]).drop_null().to_pylist()
    damaged = {row["_tile"]: row["_fault"] for row in reversed(faults)}
    if len(damaged) == len(tiles):
        raise InputError(f"no tile could be searched: {damaged[0]}")
    found = found.filter(~np.isin(found["_tile"], list(damaged)))

    radius = max(SAME_OBJECT_ARCSEC, 2 * max(tile.pixel_scale for tile in tiles))
    known = _stored_near(tiles, options.table)
    found = keep_known(drop_repeats(found, radius), known, radius)
    sound = [tile for number, tile in enumerate(tiles) if number not in damaged]
    found = spare_known(found, known, [tile.name for tile in sound])
    return (
        Stream.of(found.select(schema.names)),
        sound,
        list(dict.fromkeys(sorted(damaged.values()))),
    )


def _magnitude_names(tile: Tile) -> dict[str, int]:
    """The columns of magnitudes that a tile fills, and the number of the band in each."""
    bands = tile.layout.bands if len(tile.planes) > 1 else None
    return {"mag": 0} | {legal_name(f"mag_{b}".lower()): n for n, b in enumerate(bands or ())}


def _zero_points(tile: Tile) -> np.ndarray:
    """One for each band; NaN where none is known."""
    return np.array(tile.layout.zero_point or [None] * len(tile.planes), float)


def _check_selection(tiles: list[Tile], schema: pa.Schema, *conditions: str | None) -> None:
    """Refuse now what would fail, or keep nothing, after the search."""
    for condition in filter(None, conditions):
        select_where(Stream.of(schema.empty_table()).frame(), condition)
        words = set(re.findall(r"\w+", condition.lower()))
        for tile in tiles:
            for name, band in _magnitude_names(tile).items():
                if name in words and np.isnan(_zero_points(tile)[band]):
                    raise InputError(
                        f"the condition {condition!r} needs magnitudes, and {tile.name} states no "
                        "zero point; give --zero-point, or select by flux or snr"
                    )


def _search(tiles: list[Tile], schema: pa.Schema) -> Stream:
    """Each task takes a run of the cells of all the tiles, so that one tile can fill every core."""
    starts = np.cumsum([0, *(len(CellGrid.of(tile)) for tile in tiles)]).tolist()

    def search(cells: Sequence[int]) -> Iterator[pa.RecordBatch]:
        first, last = np.searchsorted(starts, [cells[0], cells[-1]], side="right") - 1
        for number in range(first, last + 1):
            tile, start = tiles[number], starts[number]
            try:
                for found in CellGrid.of(tile).search(
                    range(max(0, cells[0] - start), cells[-1] + 1 - start)
                ):
                    yield assemble(schema, _catalogue_rows(found, tile), {"_tile": number})
            except Unusable as fault:
                row = {"_tile": number, "_fault": fault.detail}
                yield pa.RecordBatch.from_pylist([row], schema)

    nbytes = sum(tile.layout.nbytes for tile in tiles)
    return Stream.spread(partial(deal, range(starts[-1])), search, schema, nbytes, _EFFORT)


def _catalogue_rows(found: Columns, tile: Tile) -> pa.RecordBatch:
    flux = found["flux"]
    magnitudes = _zero_points(tile) - 2.5 * np.log10(np.where(flux > 0, flux, np.nan))
    columns = {
        # The peak pixel stays the same when a change of the sky's level moves the centre a little.
        "id": position_ids(pa.array(found["ra_peak"]), pa.array(found["dec_peak"])),
        **{n: found[n] for n in ("ra", "dec", "radius_arcsec", "axis_ratio", "snr", "is_star")},
        **{name: magnitudes[:, band] for name, band in _magnitude_names(tile).items()},
        "flux": flux[:, 0],
        "_clearance": found["clearance"],
        "_clear_arcsec": found["clear_arcsec"],
    }
    return pa.record_batch({n: pa.array(each, from_pandas=True) for n, each in columns.items()})


def _stored_near(tiles: list[Tile], out: str) -> pa.Table:
    """The objects that the table `out` already holds on or around these tiles."""
    schema = cutout_columns(*ROLES, "status", "file")
    stored = find_table(locate(out), schema.names) if out else None
    if stored is None:
        return schema.empty_table()
    x, y, z = np.array([tile.centre for tile in tiles]).T
    centres = Positions(np.degrees(np.arctan2(y, x)), np.degrees(np.arcsin(z)))
    reach = np.degrees(2 * np.arcsin(min(1, max(tile.radius for tile in tiles) / 2))) * 3600

    def near(rows: pa.RecordBatch) -> pa.RecordBatch:
        return rows.filter(centres.nearest(*sky(rows), reach) >= 0)

    return stored.stream(schema).map(near, schema).gather()
