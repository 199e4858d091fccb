"""A catalogue of the galaxies in tiles that came with none."""

from lensspark.catalog.columns import Roles
from lensspark.errors import InputError
from lensspark.imaging.tiles import Tile
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.stream import Stream


def detect_objects(tiles: list[Tile], options: IngestOptions) -> tuple[Stream, Roles]:
    """As `open_catalog` gives a catalogue."""
    raise InputError("--detect is not built yet")
