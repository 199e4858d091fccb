"""Telling tiles from stamps from tables."""

from lensspark.errors import InputError
from lensspark.files import File, find_files
from lensspark.imaging.stamps import FITS_SUFFIXES, SUFFIXES
from lensspark.spark.catalogs import Sources, as_list, is_table, open_catalog
from lensspark.spark.ingestion.arrays import plan_arrays
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.plan import Plan
from lensspark.spark.ingestion.stamps import name_stamps, plan_stamps
from lensspark.spark.ingestion.tiles import plan_tiles
from lensspark.spark.locations import locate
from lensspark.spark.tables import TableLike, find_table, open_table

_SURELY_A_TILE_BYTES = 64 << 20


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
    if catalog is None and options.columns and files:
        raise InputError(f"column {next(iter(options.columns.values()))!r} needs a --catalog")
    opened = None if catalog is None else open_catalog(catalog, options.columns)
    if not files:
        table: TableLike = as_list(sources)[0]
        return plan_arrays(open_table(table), opened, options)
    rows, roles = opened or (None, {})
    fits = [file for file in files if file.name.lower().endswith(FITS_SUFFIXES)]
    could_be_tiles = bool(fits) and {"ra", "dec"} <= roles.keys() and options.match != "name"
    is_large = any(file.size > _SURELY_A_TILE_BYTES for file in fits)
    if options.match != "position" and not (could_be_tiles and is_large):
        if stamps := name_stamps(files, rows, options):
            return plan_stamps(stamps, rows, options, piece_bytes)
        if not (could_be_tiles and options.size):
            remedy = "; to cut tiles by position, give --size" if could_be_tiles else ""
            raise InputError(
                f"no file is named after an id in the catalogue (the first is {files[0].name}, "
                f"and ids are from {roles.get('id', 'the positions')!r}); choose the column with "
                f"--id-col, or give --bands if names end in a band{remedy}"
            )
    if rows is None or options.size is None or not could_be_tiles:
        raise InputError("cutting tiles needs FITS files, a --size and a --catalog with ra and dec")
    return plan_tiles(fits, rows, options.size, options, piece_bytes)
