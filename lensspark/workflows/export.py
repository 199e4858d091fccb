"""`export`: a table as one CSV, FITS or Parquet file, with scores ranked best first."""

import tempfile
from collections.abc import Iterator

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from lensspark.catalog.storable import is_list
from lensspark.catalog.writing import check_suffix, write_rows
from lensspark.errors import InputError
from lensspark.models.store import ModelLike, fingerprint_of
from lensspark.saving import output_path, refuse_overwriting
from lensspark.spark.cutouts import is_cutout_table
from lensspark.spark.failures import plain_errors
from lensspark.spark.measuring.counting import choose_model, rows_of_model
from lensspark.spark.tables import Table, TableLike, open_table
from lensspark.storage.schemas import check_format, cutout_columns
from lensspark.stores import AnyPath, PathName

MOST_TOP = 1_000_000_000

_BOOKKEEPING = {"recipe", "source_link", "format_version"}


@plain_errors()
def export(
    table: TableLike,
    *,
    out: PathName,
    model: ModelLike | None = None,
    top: int | None = None,
) -> AnyPath:
    """Write every row of a table to one file, and return its path.

    Scores are ranked by logit, with unscored objects last. Cutouts keep their pixels in Parquet,
    as flat `image_*` columns, and lose them in CSV and FITS.

    Args:
        out: The file. Its suffix chooses the format: .csv, .fits or .parquet.
        model: A model, its folder, or the start of its fingerprint, if `table` holds several.
        top: Keep only this many of the best scores, up to a billion.
    """
    if top is not None and not 1 <= top <= MOST_TOP:
        raise InputError(f"top is {top}; give 1 to {MOST_TOP:,}, or leave it out for every row")
    path = output_path(out).resolve()
    check_suffix(path)
    opened, fingerprint = open_table(table), fingerprint_of(model)
    refuse_overwriting(path, [opened.name])
    for rows in opened.sample(cutout_columns("format_version")):
        check_format(rows, str(opened))
    dropped = _BOOKKEEPING | (set() if path.suffix.lower() == ".parquet" else {"image"})
    schema = pa.schema([field for field in opened.schema if field.name not in dropped])
    if "logit" in schema.names:
        with tempfile.TemporaryDirectory(prefix="lensspark-") as scratch:
            ranked = rank(opened, schema, fingerprint, top, scratch)
            count = write_rows(ranked, ranked.schema, path)
    elif top is not None or model is not None:
        raise InputError(f"{opened} holds no scores, so --top and --model do not apply")
    elif is_cutout_table(opened):
        count = write_rows(map(_flatten, opened.batches(schema)), _flat_schema(schema), path)
    else:
        count = write_rows(opened.batches(schema), schema, path)
    print(f"Wrote {count:,} rows to {out}")
    return path


def rank(
    table: Table, schema: pa.Schema, model: str | None, top: int | None, scratch: str
) -> pa.RecordBatchReader:
    """One model's rows, best first. DuckDB sorts them, spilling to the folder `scratch`."""
    present: set[str] = set()
    failures: list[Exception] = []

    def chosen() -> Iterator[pa.RecordBatch]:
        try:
            yield from (rows_of_model(batch, model, present) for batch in table.batches(schema))
        except Exception as error:  # DuckDB would wrap it beyond recognition
            failures.append(error)

    database = duckdb.connect(config={"temp_directory": scratch, "memory_limit": "2GB"})
    database.execute("SET enable_progress_bar = false")
    rows = database.from_arrow(pa.RecordBatchReader.from_batches(schema, chosen()))
    ordered = rows.order("logit DESC NULLS LAST" + (", id" if "id" in schema.names else ""))
    (ordered if top is None else ordered.limit(top)).create("ranked")
    if failures:
        raise failures[0]
    choose_model(present, model, str(table))
    return database.table("ranked").to_arrow_reader(1 << 16).cast(schema)


def _flatten(batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(
        [part for column in batch.columns for part in _parts(column)],
        schema=_flat_schema(batch.schema),
    )


def _parts(column: pa.Array) -> list[pa.Array]:
    if not pa.types.is_struct(column.type):
        return [column]
    # Lists become text, such as "1,41,41": petastorm cannot read one that is null in some rows.
    return [
        pc.binary_join(part.cast(pa.list_(pa.string())), ",") if is_list(part.type) else part
        for part in column.flatten()
    ]


def _flat_schema(schema: pa.Schema) -> pa.Schema:
    names = [part.name.replace(".", "_") for field in schema for part in field.flatten()]
    kinds = [part.type for field in schema for part in _parts(pa.nulls(0, field.type))]
    return pa.schema(zip(names, kinds, strict=True))
