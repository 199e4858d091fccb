"""Learning from their headers which tiles a survey's files hold."""

from lensspark.console import note
from lensspark.errors import InputError, Status, Unusable
from lensspark.files import File
from lensspark.imaging.layers import read_layers
from lensspark.imaging.planes import listing
from lensspark.imaging.science import auxiliary_words, named_paths
from lensspark.imaging.tile_files import select_tile_files
from lensspark.imaging.tile_sets import find_tiles
from lensspark.imaging.tiles import Tile
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.stream import distribute

_SAMPLE_SIZE = 8


def index_tiles(files: list[File], options: IngestOptions) -> tuple[list[Tile], list[str]]:
    """Read every tile's headers. Also gives the reason for each that is of no use."""
    wanted, others = select_tile_files(files, options.request, options.tile_names)
    if not wanted:
        words = (word.lower() for path in named_paths(others) for word in auxiliary_words(path))
        raise InputError(
            f"{others[0].path} is named as a weight, a mask or a model, and so is every other "
            f"file; add the science images, or give their word with --science ({listing(words)})"
        )
    found = find_tiles(wanted, options.request, distribute)
    if not found.tiles:
        reason, *_ = *found.skipped, *found.others.values()
        raise InputError(f"none of the {len(files):,} files is a usable tile: {reason}")
    if passed := [file.name for file in (*others, *found.others)]:
        note(f"Passed over, as not the science images asked for: {_some(passed)}")
    for remark, names in found.remarks.items():
        note(f"{_some(names)} {remark}")
    return found.tiles, found.skipped


def has_wcs(files: list[File], options: IngestOptions) -> bool:
    """Whether any of the first few files could be cut as a tile."""
    wanted, others = select_tile_files(files, options.request, options.tile_names)
    for file in (wanted or others)[:_SAMPLE_SIZE]:
        try:
            return bool(read_layers(file, options.request))
        except Unusable as fault:
            if fault.status == Status.MISSING_BAND:
                return True
    return False


def _some(names: list[str]) -> str:
    return names[0] + (f" (and {len(names) - 1:,} more)" if len(names) > 1 else "")
