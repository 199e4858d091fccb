"""`score`: from a cutout table, or straight from tiles or stamps, to a score table."""

import time
from collections.abc import Sequence
from functools import partial
from os import PathLike
from typing import Any

from pyspark.sql import DataFrame

from lensspark.console import progress_bar
from lensspark.errors import InputError, UnreadableFile
from lensspark.models.base import Model, check_rotations
from lensspark.models.measuring import check_fit
from lensspark.models.scoring import INPUT, Scorer
from lensspark.models.store import ModelLike, load_model
from lensspark.spark.catalogs import Sources, as_list, inputs_of, is_table
from lensspark.spark.cutouts import open_cutouts, sample_layouts
from lensspark.spark.failures import plain_errors
from lensspark.spark.ingestion.plan import Plan
from lensspark.spark.outputs.base import Output
from lensspark.spark.outputs.opening import open_output
from lensspark.spark.scoring.gpus import for_tasks, scored
from lensspark.spark.scoring.rescoring import Rescoring
from lensspark.spark.session import fit_batches
from lensspark.spark.tables import FileTable, Table, TableLike
from lensspark.storage.schemas import SCORES
from lensspark.workflows import DEFAULT_PIECE_GB
from lensspark.workflows.summary import Summary, piece_bytes, returning_table


@plain_errors()
def run_score(
    table: Sources,
    *,
    model: ModelLike,
    out: str | PathLike[str],
    rotations: int = 4,
    device: str | None = None,
    precision: str | None = None,
    catalog: Sources | None = None,
    format: str | None = None,
    piece_gb: float = DEFAULT_PIECE_GB,
    **options: Any,
) -> Summary:
    """Score what `out` does not hold yet for this model, and drop what a table no longer has.

    Args:
        table: A cutout table's path or name, or a DataFrame; or tiles or stamps, as for `ingest`.
        model: A model, or its folder.
        out: The score table. It can hold the scores of several models.
        rotations: 4 averages the logit over quarter turns; 1 does not.
        device, precision: For a network, as for `load_model`.
        catalog, options: For tiles or stamps, as for `ingest`: `size`, `bands`, `where`, ...
        format: "delta" (the default) or "parquet".
        piece_gb: Gigabytes of input for each core between commits.
    """
    started = time.monotonic()
    check_rotations(rotations)
    loaded = load_model(model, device, precision)
    sources = as_list(table)
    options = {name: value for name, value in options.items() if value is not None}
    with open_output(out, SCORES, format, inputs_of(sources, catalog)) as output:
        check_embeddings(output, False)
        piece = piece_bytes(piece_gb, output)
        if catalog is None and _is_one_table(sources):
            if options:
                raise InputError(f"{next(iter(options))} is an option for images, not for a table")
            skipped = score_table(sources[0], loaded, rotations, output, piece)
            return Summary.of("Scored", output, skipped, started)
        plan = _score_images(sources, catalog, options, loaded, rotations, output, piece)
    return Summary.of("Scored", output, plan.skipped, started, plan.rejected)


score = returning_table(run_score)


@plain_errors()
def score_frame(
    cutouts: DataFrame,
    *,
    model: ModelLike,
    rotations: int = 4,
    device: str | None = None,
    precision: str | None = None,
) -> DataFrame:
    """A score row for each row of `cutouts`. It is lazy, like any transform, and writes nothing.

    Args:
        cutouts: Rows with `id` and `image`. Any `ra`, `dec`, `label` and `status` are passed on.
        model, rotations, device, precision: As for `score`.

    Returns:
        The columns of a score table. A row that cannot be scored has a null `logit` and `score`,
        and says why in `status` and `detail`.

    Example:
        `ls.score_frame(cutouts.where("mag < 22"), model="models/v1").where("score > 0.9")`
    """
    if not isinstance(cutouts, DataFrame):
        raise InputError(f"score_frame takes a Spark DataFrame, and was given {type(cutouts)}")
    check_rotations(rotations)
    loaded, table = load_model(model, device, precision), open_cutouts(cutouts, INPUT.names)
    _check_fit(loaded, table)
    source = {"source": table.name, "source_version": table.revision.version}
    return scored(table.stream(INPUT), Scorer(for_tasks(loaded), rotations, source)).frame()


def _check_fit(model: Model, table: Table) -> None:
    layouts = sample_layouts(table)
    check_fit(model, layouts, str(table))
    if layouts and not isinstance(table, FileTable):
        fit_batches(layouts[0].nbytes)


# Ingestion is imported where it is needed: astropy loads more slowly than a small table scores.
def _is_one_table(sources: Sequence[TableLike]) -> bool:
    if len(sources) == 1 and is_table(sources[0]):
        return True
    from lensspark.spark.ingestion.sources import find_images

    return not find_images(sources)


def check_embeddings(output: Output, are_wanted: bool) -> None:
    """Rows with no embedding would pass as up to date among those that have one."""
    if output.stored and ("embedding" in output.stored.schema.names) != are_wanted:
        kind = "scores alone" if are_wanted else "embeddings"
        raise InputError(f"{output.stored} holds {kind}; choose another --out")


def score_table(
    source: TableLike,
    model: Model,
    rotations: int,
    output: Output,
    piece: int | None,
    embeds: bool = False,
) -> Sequence[str]:
    table = open_cutouts(source, INPUT.names)
    scorer, output.model = Scorer(for_tasks(model), rotations, embeds=embeds), model.fingerprint
    skipped: dict[str, str] = {}

    @plain_errors()
    def update() -> None:
        # A DataFrame may be an old version or a part of its table, so it removes nothing.
        rescoring = Rescoring(table, scorer, output, removes=not isinstance(source, DataFrame))
        if not rescoring.is_done():
            _check_fit(model, table.only(skipped, invert=True))
            rescoring.run(skipped, piece)

    rows = table.snapshot.rows if isinstance(table, FileTable) else None
    with progress_bar("Scoring", rows, output.rows_done):
        while True:
            try:
                output.retrying(update)
                return list(skipped.values())
            except UnreadableFile as fault:
                # Its piece is lost and the earlier ones stand, so each file is scored whole or not.
                if fault.path in skipped or table.name is None:
                    raise
                skipped[fault.path] = str(fault)


def _score_images(
    sources: Sequence[TableLike],
    catalog: Sources | None,
    options: dict[str, Any],
    model: Model,
    rotations: int,
    output: Output,
    piece: int | None,
) -> Plan:
    from lensspark.spark.ingestion.options import IngestOptions
    from lensspark.spark.ingestion.sources import make_plan
    from lensspark.spark.ingestion.updating import update_from_plan

    plan = make_plan(
        sources,
        catalog,
        IngestOptions.resolve(options | {"keep_cols": "none"}, output.location.text),
        piece,
    )
    origin = ", ".join(map(str, sources))
    check_fit(model, plan.layouts, origin)
    scorer, output.model = (
        Scorer(for_tasks(model), rotations, {"source": origin}),
        model.fingerprint,
    )
    score = partial(scored, scorer=scorer)
    with progress_bar("Scoring", None, output.rows_done):
        output.retrying(lambda: update_from_plan(plan, output, scorer.settings, score))
    return plan
