"""The pixels of a few objects, out of a cutout table of any size."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from lensspark.batches import Batches, Lookup
from lensspark.report.stamps import Picture, render_column
from lensspark.spark.stream import LIGHT_EFFORT, Stream
from lensspark.spark.tables import Table
from lensspark.storage.schemas import assemble, cutout_columns

_SCORED = pa.field("_scored", pa.int64())
_WANTED = cutout_columns("id").append(_SCORED)


def stream_images(table: Table, objects: pa.Table, only_as_scored: bool) -> Stream:
    """The `id`, `image` and `digest` of these objects, in no order.

    With `only_as_scored`, an object that has a `digest` is passed over if its pixels have another.
    """
    is_checked = only_as_scored and pa.field("digest", pa.int64()) in objects.schema
    wanted = assemble(_WANTED, objects, {"_scored": objects["digest"] if is_checked else None})
    schema = cutout_columns("id", "image", "digest").append(_SCORED)
    rows = table.look_up(Lookup(wanted), schema, LIGHT_EFFORT)
    return rows.map(
        lambda batch: batch.filter(pc.equal(batch["digest"], batch["_scored"]).fill_null(True)),
        rows.schema,
    )


def fetch_pictures(
    tables: Iterable[Table], objects: pa.Table, only_as_scored: bool = False
) -> dict[str, Picture]:
    """The picture of each of `objects` that has pixels in one of these tables, by id."""

    def draw(batches: Batches) -> list[tuple[str, Picture | None]]:
        drawn = (
            (rows["id"].to_pylist(), render_column(rows["image"], "usual")) for rows in batches
        )
        return [pair for ids, pictures in drawn for pair in zip(ids, pictures, strict=True)]

    tasks = (
        task for t in tables for task in stream_images(t, objects, only_as_scored).reduce(draw)
    )
    return {name: picture for task in tasks for name, picture in task if picture is not None}
