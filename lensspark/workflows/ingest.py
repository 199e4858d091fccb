"""`ingest`: from tiles, stamps or tables of arrays to a cutout table."""

import time
from collections.abc import Sequence
from os import PathLike
from typing import Any

from lensspark.console import progress_bar
from lensspark.spark.catalogs import Sources, as_list, inputs_of
from lensspark.spark.failures import plain_errors
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.sources import make_plan
from lensspark.spark.ingestion.updating import update_from_plan
from lensspark.spark.locations import locate
from lensspark.spark.outputs.opening import open_output
from lensspark.storage.schemas import CUTOUTS
from lensspark.workflows import DEFAULT_PIECE_GB
from lensspark.workflows.summary import Summary, piece_bytes, returning_table


@plain_errors()
def run_ingest(
    source: Sources,
    *more_sources: str | PathLike[str],
    out: str | PathLike[str],
    catalog: Sources | None = None,
    size: int | str | None = None,
    bands: str | Sequence[str] | None = None,
    where: str | None = None,
    survey: str | PathLike[str] | None = None,
    format: str | None = None,
    piece_gb: float = DEFAULT_PIECE_GB,
    **options: Any,
) -> Summary:
    """Make a cutout table, or add what is new or changed to one. It never removes an object.

    Args:
        source: Files, folders or globs of images, or one table or DataFrame with pixel arrays.
        out: The table's path or name.
        catalog: Ids, positions, labels and other columns, as files, a table or a DataFrame.
            Stamps are matched to it by file name, and tiles by position.
        size: The side of a cutout: pixels (41) or an angle ("10arcsec"). It crops stamps.
        bands: The bands to take, in order: "VIS" or "g,r,i".
        where: An SQL condition on the catalogue's columns.
        survey: A preset such as "euclid-q1", or a YAML file, with defaults for these options.
        format: "delta" (the default) or "parquet".
        piece_gb: Gigabytes of input for each core between commits.
        options: The command's others:
            `id_col`, `ra_col`, `dec_col`, `label_col`, `group_col` and `image_col` name columns;
            `keep_cols` names the catalogue's others to store;
            `science` is a word of the science images' names;
            `detect=True` finds the galaxies in mosaics that have no catalogue;
            `pixel_scale`, in arcseconds, is for images that state none;
            `zero_point`, AB, is one number or one for each band, and beats the headers';
            `match` is "name" or "position"; `cuts` replaces the survey's selection.
    """
    started = time.monotonic()
    named = {"size": size, "bands": bands, "where": where, "survey": survey}
    reading = IngestOptions.resolve(named | options, locate(out).text)
    sources = [*as_list(source), *more_sources]
    with open_output(out, CUTOUTS, format, inputs_of(sources, catalog)) as output:
        plan = make_plan(sources, catalog, reading, piece_bytes(piece_gb, output))
        with progress_bar("Ingesting", None, output.rows_done):
            output.retrying(lambda: update_from_plan(plan, output))
    return Summary.of("Ingested", output, plan.skipped, started, plan.rejected)


ingest = returning_table(run_ingest)
