"""The outputs of `candidates` that show pixels."""

from collections.abc import Sequence

import pyarrow as pa

from lensspark.errors import InputError
from lensspark.report.grading import write_page
from lensspark.report.subjects import write_subjects
from lensspark.spark.inspection.fetching import fetch_pictures, source_tables
from lensspark.spark.tables import TableLike
from lensspark.stores import AnyPath


def show(
    listed: pa.Table,
    scores: pa.Table,
    origin: str,
    cutouts: TableLike | None,
    paths: Sequence[AnyPath],
) -> None:
    """Write `listed` as grading pages and Zooniverse folders.

    Pixels come from `cutouts`, else from the tables that the rows `scores` name as their source.
    """
    sources = scores["source"].to_pylist() if "source" in scores.column_names else [None]
    tables: Sequence[TableLike] = source_tables(sources, origin) if cutouts is None else [cutouts]
    ids = listed["id"].to_pylist()
    found = fetch_pictures(tables, ids)
    if missing := [name for name in ids if name not in found]:
        raise InputError(
            f"{', '.join(map(str, tables))} has no pixels for {len(missing):,} of the candidates, "
            f"such as {missing[0]!r}; score it again, or give another table with --cutouts"
        )
    for path in paths:
        write = write_page if path.suffix.lower() == ".html" else write_subjects
        write(listed, [found[name] for name in ids], path)
