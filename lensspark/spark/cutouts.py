"""Opening a table as cutouts."""

from collections.abc import Collection

import pyarrow as pa

from lensspark.errors import InputError
from lensspark.imaging.arrow import IMAGE, LAYOUT, distinct_layouts
from lensspark.imaging.cutouts import Layout
from lensspark.settings import suggest
from lensspark.spark.tables import Table, TableLike, open_table
from lensspark.storage.schemas import check_format, cutout_columns

_SAMPLED = cutout_columns("format_version").append(pa.field("image", LAYOUT))


def open_cutouts(source: TableLike, columns: Collection[str] | None = None) -> Table:
    """As `open_table`, refusing a table without our `id` and `image` columns."""
    table = open_table(source, columns)
    if not is_cutout_table(table):
        raise InputError(
            f"{table} is not a cutout table, with a text `id` and an `image` struct (it has "
            f"{', '.join(table.schema.names[:12])}); make one with `lensspark ingest`"
        )
    return table


def is_cutout_table(table: Table) -> bool:
    kinds = {field.name: field.type for field in table.schema}
    image, ids = kinds.get("image", pa.null()), kinds.get("id", pa.float64())
    is_image = pa.types.is_struct(image) and image.names == IMAGE.names
    return bool(is_image and not pa.types.is_floating(ids))


def sample_layouts(table: Table) -> list[Layout]:
    """The layouts of a few of the table's cutouts. Refuses a table of a later format."""
    layouts = []
    for rows in table.sample(_SAMPLED):
        check_format(rows, str(table))
        layouts += distinct_layouts(rows["image"])
    return layouts


def numeric_columns(table: Table) -> dict[str, str]:
    """The columns of numbers, by their lower-case names."""
    kinds = (pa.types.is_floating, pa.types.is_integer)
    return {f.name.lower(): f.name for f in table.schema if any(kind(f.type) for kind in kinds)}


def numeric_column(table: Table, name: str) -> str:
    """The stored name of a column of numbers that a user named."""
    columns = numeric_columns(table)
    if name.lower() not in columns:
        remedy = suggest(name, columns.values())
        raise InputError(f"{table} has no column of numbers named {name!r}; {remedy}")
    return columns[name.lower()]
