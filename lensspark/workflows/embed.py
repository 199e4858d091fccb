"""`embed`: a network's view of each cutout, as a table and as a map."""

import time
from itertools import combinations
from os import PathLike

import pyarrow as pa

from lensspark.batches import Batches, Lookup
from lensspark.errors import InputError
from lensspark.models.base import check_rotations
from lensspark.models.cnn.config import require_extra
from lensspark.models.cnn.model import CnnModel
from lensspark.models.store import ModelLike, load_model
from lensspark.saving import PLOT_SUFFIXES, output_file, replacing
from lensspark.spark.catalogs import Sources, as_list
from lensspark.spark.cutouts import open_cutouts
from lensspark.spark.failures import plain_errors
from lensspark.spark.outputs.opening import open_output
from lensspark.spark.stream import cogroup
from lensspark.spark.tables import Table, TableLike
from lensspark.storage.schemas import SCORES, cutout_columns
from lensspark.stores import AnyPath
from lensspark.workflows import DEFAULT_PIECE_GB
from lensspark.workflows.score import check_embeddings, score_table
from lensspark.workflows.summary import Summary, piece_bytes, returning_table


@plain_errors()
def run_embed(
    table: Sources,
    *more_tables: TableLike,
    model: ModelLike,
    out: str | PathLike[str],
    plot: str | PathLike[str] | None = None,
    rotations: int = 4,
    device: str | None = None,
    precision: str | None = None,
    format: str | None = None,
) -> Summary:
    """Write score rows that also hold the `embedding` before the head. A rerun adds what is new.

    Args:
        table: Cutout tables or DataFrames, such as mocks and real objects.
        model: A CNN, or its folder.
        plot: A .png, .pdf or .svg file for the UMAP of a sample of each table and class.
        out, rotations, device, precision, format: As for `score`.
    """
    started = time.monotonic()
    check_rotations(rotations)
    loaded, sources = load_model(model, device, precision), [*as_list(table), *more_tables]
    if not isinstance(loaded, CnnModel):
        raise InputError(f"{model} is a {loaded.card.kind} model, and only a CNN has embeddings")
    picture = None if plot is None else output_file(plot, *PLOT_SUFFIXES)
    if picture:
        require_extra("umap")
    _refuse_shared_ids([open_cutouts(source) for source in sources])
    skipped: list[str] = []
    with open_output(out, SCORES, format, sources) as output:
        check_embeddings(output, True)
        piece = piece_bytes(DEFAULT_PIECE_GB, output)
        for source in sources:
            output.begin_source()
            skipped += score_table(source, loaded, rotations, output, piece, embeds=True)
    if picture and output.stored:
        _draw(output.stored, loaded.fingerprint, sources, picture)
    return Summary.of("Embedded", output, skipped, started)


embed = returning_table(run_embed)


def _refuse_shared_ids(tables: list[Table]) -> None:
    """One table's rows would replace the other's."""
    schema = cutout_columns("id")
    ids = [table.stream(schema).keyed(["id"]) for table in tables]

    def shared(one: pa.Table, other: pa.Table) -> Batches:
        return Lookup(other).join(one).select(["id"])[:1].to_batches()

    for (one, left), (other, right) in combinations(zip(tables, ids, strict=True), 2):
        if len(both := cogroup([left, right], shared, schema).gather()):
            name = both["id"][0].as_py()
            raise InputError(f"{one} and {other} both have the id {name!r}; embed them apart")


def _draw(embeddings: Table, model: str, sources: list[TableLike], file: AnyPath) -> None:
    # These load slowly, and most runs draw nothing.
    from lensspark.report.embedding_map import EmbeddingMap
    from lensspark.spark.inspection.fetching import fetch_pictures
    from lensspark.spark.scoring.sampling import sample_classes

    chart = EmbeddingMap(sample_classes(embeddings, model))
    figure = chart.draw(
        fetch_pictures(map(open_cutouts, sources), pa.table({"id": chart.example_ids}))
    )
    with replacing(file) as draft:
        figure.savefig(draft, dpi=150)
