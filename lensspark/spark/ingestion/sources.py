"""Telling tiles from stamps from tables."""

from lensspark.catalog.columns import Roles
from lensspark.errors import InputError
from lensspark.files import File, find_files
from lensspark.imaging.stamps import FITS_SUFFIXES, SUFFIXES, group_stamps
from lensspark.spark.catalogs import Sources, as_list, is_table, open_catalog
from lensspark.spark.ingestion.arrays import plan_arrays
from lensspark.spark.ingestion.detection import detect_objects
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.plan import Plan
from lensspark.spark.ingestion.stamps import name_stamps, plan_stamps
from lensspark.spark.ingestion.tile_headers import has_wcs, index_tiles
from lensspark.spark.ingestion.tiles import plan_tiles
from lensspark.spark.locations import locate
from lensspark.spark.stream import Stream
from lensspark.spark.tables import find_table, open_table

_SURELY_A_TILE_BYTES = 64 << 20
_SURELY_STAMPS_SHARE = 0.9


def find_images(sources: Sources) -> list[File]:
    """The image files that `sources` name, or [] if they are one table."""
    listed = as_list(sources)
    if not listed:
        raise InputError("no source was given; name a file, folder, glob or table")
    if any(map(is_table, listed)):
        if len(listed) > 1:
            raise InputError(
                "a table must be the only source; give the others in runs of their own"
            )
        return []
    names = [str(source) for source in listed]
    if len(names) == 1 and names[0].lower().endswith((".parquet", ".pq")):
        return []
    try:
        return find_files(names, SUFFIXES)
    except InputError:
        if len(names) == 1 and find_table(locate(names[0])):
            return []
        raise


def make_plan(
    sources: Sources, catalog: Sources | None, options: IngestOptions, piece_bytes: int | None
) -> Plan:
    """The plan that reads `sources`, in pieces of about `piece_bytes` of input for each core."""
    files = find_images(sources)
    if options.detect:
        return _detect(files, catalog, options, piece_bytes)
    if catalog is None and options.columns and files:
        raise InputError(f"column {next(iter(options.columns.values()))!r} needs a --catalog")
    opened = None if catalog is None else open_catalog(catalog, options.columns)
    if not files:
        return plan_arrays(open_table(as_list(sources)[0]), opened, options)
    if opened is None:
        if options.match == "position":
            raise InputError("matching by position needs a --catalog with ra and dec")
        return plan_stamps(group_stamps(files, options.request), None, options, piece_bytes)
    return _match(files, *opened, options, piece_bytes)


def _detect(
    files: list[File], catalog: Sources | None, options: IngestOptions, piece_bytes: int | None
) -> Plan:
    fits = [file for file in files if file.name.lower().endswith(FITS_SUFFIXES)]
    if catalog is not None:
        raise InputError("--detect makes its own catalogue; leave out --catalog or --detect")
    if options.size is None or not fits:
        raise InputError("--detect needs FITS mosaics and a --size, such as 10arcsec")
    tiles, skipped = index_tiles(fits, options)
    found, roles = detect_objects(tiles, options)
    return plan_tiles(tiles, skipped, found, roles, options.size, options, piece_bytes)


def _match(
    files: list[File],
    catalog: Stream,
    roles: Roles,
    options: IngestOptions,
    piece_bytes: int | None,
) -> Plan:
    fits = [file for file in files if file.name.lower().endswith(FITS_SUFFIXES)]
    could_be_tiles = bool(fits) and {"ra", "dec"} <= roles.keys() and options.match != "name"
    is_large = any(file.size > _SURELY_A_TILE_BYTES for file in fits)
    if options.match != "position" and not (could_be_tiles and is_large):
        stamps, share = name_stamps(files, catalog, options)
        # A few matches may be chance: tile 7, and object 7.
        is_doubtful = could_be_tiles and options.size and share < _SURELY_STAMPS_SHARE
        if share and not (is_doubtful and has_wcs(fits, options)):
            return plan_stamps(stamps, (catalog, roles), options, piece_bytes)
        if not is_doubtful:
            remedy = "; to cut tiles by position, give --size" if could_be_tiles else ""
            if fits and not {"ra", "dec"} <= roles.keys():
                remedy = "; to cut tiles, or relabel their objects, the catalogue needs ra and dec"
            raise InputError(
                f"no file is named after an id in the catalogue (the first is {files[0].name}, "
                f"and ids are from {roles.get('id', 'the positions')!r}); choose the column with "
                f"--id-col, or give --bands if names end in a band{remedy}"
            )
    if options.size is None or not could_be_tiles:
        raise InputError("cutting tiles needs FITS files, a --size and a --catalog with ra and dec")
    return plan_tiles(
        *index_tiles(fits, options), catalog, roles, options.size, options, piece_bytes
    )
