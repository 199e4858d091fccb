"""Learning from their headers which tiles a survey's files hold."""

from collections.abc import Sequence
from functools import partial

from lensspark.errors import InputError, Unusable
from lensspark.files import File
from lensspark.imaging.tiles import Tile, describe_tile, group_tiles
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.stream import distribute


def index_tiles(files: list[File], options: IngestOptions) -> tuple[list[Tile], list[str]]:
    """Read every tile's headers. Also gives the reason for each that is of no use."""
    groups = group_tiles(files, options.bands, options.tile_names)
    described = distribute(partial(_describe, options=options), groups)
    tiles = [tile for each in described if isinstance(each, list) for tile in each]
    skipped = [each for each in described if isinstance(each, str)]
    if not tiles:
        reason = skipped[0] if skipped else f"no file's name fits {options.tile_names}"
        raise InputError(f"none of the {len(files):,} files is a usable tile: {reason}")
    return tiles, skipped


def has_wcs(files: list[File], options: IngestOptions) -> bool:
    """Whether any of the first few files could be cut as a tile."""
    groups = group_tiles(files, options.bands, options.tile_names)[:8]
    return any(isinstance(_describe(group, options), list) for group in groups)


def _describe(files: Sequence[File], options: IngestOptions) -> list[Tile] | str:
    try:
        return describe_tile(files, options.request)
    except Unusable as fault:
        return fault.detail
