"""The outputs of `candidates` that show pixels."""

from collections.abc import Sequence

import pyarrow as pa

from lensspark.errors import InputError
from lensspark.models.scoring import INPUT
from lensspark.report.grading import write_page
from lensspark.report.subjects import write_subjects
from lensspark.spark.cutouts import open_cutouts
from lensspark.spark.inspection.fetching import fetch_pictures
from lensspark.spark.measuring.rankings import Ranking
from lensspark.spark.tables import TableLike
from lensspark.stores import AnyPath


def show(
    listed: pa.Table,
    scores: pa.Table,
    ranking: Ranking,
    cutouts: TableLike | None,
    paths: Sequence[AnyPath],
) -> None:
    """Write `listed` as grading pages and Zooniverse folders.

    Pixels come from `cutouts`, else from the tables that the rows `scores` name as their source,
    and then only if they are still those that were scored.
    """
    tables = ranking.sources(scores) if cutouts is None else [open_cutouts(cutouts, INPUT.names)]
    ids = listed["id"].to_pylist()
    found = fetch_pictures(tables, scores, only_as_scored=cutouts is None)
    if missing := [name for name in ids if name not in found]:
        raise InputError(
            f"{', '.join(map(str, tables))} lacks the scored pixels of {len(missing):,} of the "
            f"candidates, such as {missing[0]!r}; score it again, or give another table with "
            "--cutouts"
        )
    for path in paths:
        write = write_page if path.suffix.lower() == ".html" else write_subjects
        write(listed, [found[name] for name in ids], path)
