"""Telling tiles from stamps, from stacks and from tables."""

from glob import has_magic
from operator import attrgetter

import pyarrow as pa

from lensspark.catalog.roles import Roles, ask_for_positions
from lensspark.console import note
from lensspark.errors import InputError
from lensspark.files import File
from lensspark.imaging.finding import find_image_files, with_suffix
from lensspark.imaging.glance import Glance, glance_at_some
from lensspark.imaging.kinds import PARQUET_SUFFIXES
from lensspark.imaging.parquet_stacks import are_parquet_stacks
from lensspark.imaging.stamps import FITS_SUFFIXES, SUFFIXES, group_stamps
from lensspark.spark.catalogs import Sources, as_list, is_table, open_catalog
from lensspark.spark.ingestion.arrays import plan_arrays
from lensspark.spark.ingestion.detection import ROLES, detect_objects
from lensspark.spark.ingestion.keeping import keep_columns, narrow_catalog
from lensspark.spark.ingestion.naming import name_by_catalog
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.plan import Plan
from lensspark.spark.ingestion.stack_files import are_stacks, open_stacks
from lensspark.spark.ingestion.stacks import plan_stacks
from lensspark.spark.ingestion.stamps import plan_stamps
from lensspark.spark.ingestion.tile_headers import has_wcs, index_tiles
from lensspark.spark.ingestion.tiles import plan_tiles
from lensspark.spark.locations import locate
from lensspark.spark.stream import Stream
from lensspark.spark.tables import find_table, open_table
from lensspark.storage.schemas import CUTOUTS

_SURELY_A_TILE_BYTES = 64 << 20
_SURELY_STAMPS_SHARE = 0.9


def find_images(sources: Sources) -> list[File]:
    """The image files that `sources` name, or [] if they are one table."""
    return _find(sources)[0]


def _find(sources: Sources) -> tuple[list[File], list[File]]:
    """Also gives the files beside them, of other kinds, that are passed over."""
    listed = as_list(sources)
    if not listed:
        raise InputError("no source was given; name a file, folder, glob or table")
    if any(map(is_table, listed)):
        if len(listed) > 1:
            raise InputError(
                "a table must be the only source; give the others in runs of their own"
            )
        return [], []
    names = [str(source) for source in listed]
    try:
        found = [find_image_files(name) for name in names]
    except InputError:
        if len(names) == 1 and find_table(locate(names[0])):
            return [], []
        raise
    files = sorted({file for chosen, _ in found for file in chosen}, key=attrgetter("path"))
    is_one_table = (
        len(names) == 1
        and with_suffix(files, PARQUET_SUFFIXES)
        and not (files[0].member or has_magic(names[0]))
    )
    if is_one_table and not are_parquet_stacks(files):
        return [], []
    return files, [file for _, passed in found for file in passed]


def make_plan(
    sources: Sources, catalog: Sources | None, options: IngestOptions, piece_bytes: int | None
) -> Plan:
    """The plan that reads `sources`, in pieces of about `piece_bytes` of input for each core."""
    files, passed = _find(sources)
    if passed:
        note(f"{passed[0].path} is passed over for the images beside it; to read it, name it alone")
    if options.detect:
        return keep_columns(
            _detect(files, catalog, options.for_tiles(), piece_bytes), None, options
        )
    opened = None if catalog is None else open_catalog(catalog, options.columns)
    sample = [] if options.match == "position" else glance_at_some(with_suffix(files, SUFFIXES))
    is_cut = opened and _has_positions(opened[1]) and options.for_tiles().size
    # Extensions that show several places may be a camera's chips.
    are_chips = is_cut and any(each.has_several_places for each in sample)
    if not are_chips and are_stacks(files, sample, options):
        # With the whole catalogue, since a column that is not kept may number the images.
        plan = plan_stacks(*open_stacks(files, options), opened, options, piece_bytes)
        return keep_columns(plan, opened, options)
    opened = opened and narrow_catalog(*opened, options)
    if files:
        plan = _plan_files(files, sample, opened, options, piece_bytes)
    else:
        plan = plan_arrays(open_table(as_list(sources)[0]), opened, options)
    return keep_columns(plan, opened, options)


def _plan_files(
    files: list[File],
    sample: list[Glance],
    catalog: tuple[Stream, Roles] | None,
    options: IngestOptions,
    piece_bytes: int | None,
) -> Plan:
    if catalog:
        return _match(files, *catalog, options, piece_bytes)
    if options.columns:
        raise InputError(f"column {next(iter(options.columns.values()))!r} needs a --catalog")
    if options.match == "position":
        raise InputError("matching by position needs a --catalog with ra and dec")
    _refuse_mosaics(sample, options)
    return plan_stamps(group_stamps(files, options.request), None, options, piece_bytes)


def _refuse_mosaics(sample: list[Glance], options: IngestOptions) -> None:
    """Uncropped, a mosaic among stamps gets a status. Cropped, its middle would pass for one."""
    mosaics = [each for each in sample if each.is_mosaic(options.size)]
    if mosaics and options.match != "name" and (options.size or 2 * len(mosaics) >= len(sample)):
        raise mosaics[0].refusal()


def _detect(
    files: list[File], catalog: Sources | None, options: IngestOptions, piece_bytes: int | None
) -> Plan:
    fits = with_suffix(files, FITS_SUFFIXES)
    if catalog is not None:
        raise InputError("--detect makes its own catalogue; leave out --catalog or --detect")
    if options.size is None or not fits:
        raise InputError("--detect needs FITS mosaics and a --size, such as 10arcsec")
    tiles, skipped = index_tiles(fits, options)
    found, sound, damaged = detect_objects(tiles, options)
    return plan_tiles(sound, skipped + damaged, found, ROLES, options.size, options, piece_bytes)


def _match(
    files: list[File],
    catalog: Stream,
    roles: Roles,
    options: IngestOptions,
    piece_bytes: int | None,
) -> Plan:
    fits = with_suffix(files, FITS_SUFFIXES)
    could_be_tiles = bool(fits) and _has_positions(roles) and options.match != "name"
    tiled = options.for_tiles()
    is_large = any(file.size > _SURELY_A_TILE_BYTES for file in fits)
    if options.match != "position" and not (could_be_tiles and is_large):
        stamps = group_stamps(files, options.request)
        stamps, share = name_by_catalog(stamps, catalog, options.table)
        # A few matches may be chance: tile 7, and object 7.
        is_doubtful = could_be_tiles and tiled.size and share < _SURELY_STAMPS_SHARE
        if share and not (is_doubtful and has_wcs(fits, options)):
            return plan_stamps(stamps, (catalog, roles), options, piece_bytes)
        if not is_doubtful:
            raise _no_match(files[0], catalog.schema, roles, could_be_tiles)
    if tiled.size is None or not could_be_tiles:
        lacking = "" if _has_positions(roles) else f"; {ask_for_positions(catalog.schema.names)}"
        raise InputError(
            f"cutting tiles needs FITS files, a --size and a --catalog with ra and dec{lacking}"
        )
    return plan_tiles(*index_tiles(fits, tiled), catalog, roles, tiled.size, tiled, piece_bytes)


def _has_positions(roles: Roles) -> bool:
    return {"ra", "dec"} <= roles.keys()


def _no_match(first: File, catalog: pa.Schema, roles: Roles, could_be_tiles: bool) -> InputError:
    others = [each for each in catalog if each.name not in CUTOUTS.names]
    texts = [each.name for each in others if pa.types.is_string(each.type)]
    likely = texts + [each.name for each in others if pa.types.is_integer(each.type)]
    if "id" in roles or _has_positions(roles):
        ids = f"ids are from {roles.get('id', 'the positions')!r}"
    else:
        ids = "the catalogue has no ids"
    remedy = "; to cut tiles by position, give --size" if could_be_tiles else ""
    if with_suffix([first], FITS_SUFFIXES) and not _has_positions(roles):
        remedy = (
            "; to cut tiles, or relabel their objects, the catalogue needs ra and dec: "
            + ask_for_positions(catalog.names)
        )
    choices = f" ({' or '.join(likely[:6])})" if likely else ""
    return InputError(
        f"no file is named after an id in the catalogue (the first is {first.name}, and {ids}); "
        f"choose the column with --id-col{choices}, or give --bands if names end in a band{remedy}"
    )
