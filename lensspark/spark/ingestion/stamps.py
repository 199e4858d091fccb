"""Stamp files, matched to the catalogue by name."""

import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lensspark.batches import Batches
from lensspark.catalog.roles import Roles
from lensspark.errors import Status, Unusable
from lensspark.files import File
from lensspark.imaging.classes import labels_of_folders
from lensspark.imaging.cutouts import Cutouts, Layout, Pixels
from lensspark.imaging.fitting import fit_to_shape
from lensspark.imaging.stamps import read_stamp
from lensspark.imaging.usual_bands import in_usual_bands, usual_bands
from lensspark.overlap import map_ahead
from lensspark.spark.ingestion.naming import Stamp, distinct_names
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.ingestion.plan import (
    Plan,
    cutout_schema,
    flag_ids,
    number_pieces,
    select_where,
    stated_columns,
)
from lensspark.spark.session import count_cores, get_session
from lensspark.spark.stream import Stream
from lensspark.storage.rows import check_shape, cutout_rows, pixelless_rows, usual_shape
from lensspark.storage.schemas import CUTOUTS, assemble
from lensspark.storage.writing import BATCH_BYTES

_SAMPLE_SIZE = 25
_STAMPS_IN_FLIGHT = 16


def plan_stamps(
    stamps: Sequence[Stamp],
    catalog: tuple[Stream, Roles] | None,
    options: IngestOptions,
    piece_bytes: int | None,
) -> Plan:
    """A row for each stamp and each catalogue row, joined where they share a name."""
    layouts = _sample_layouts(stamps, options)
    shape, bands, recipes = usual_shape(layouts), usual_bands(layouts), options.recipes
    pieces = number_pieces([sum(file.size for file in group) for _, group in stamps], piece_bytes)
    names, paths = [name for name, _ in stamps], [group[0].path for _, group in stamps]
    listing: dict[str, object] = {
        "id": names if catalog else distinct_names(names, paths, options.table),
        "file": paths,
        "_files": [pickle.dumps(group) for _, group in stamps],
        "recipe": [recipes.of(group[0].path, group) for _, group in stamps],
        "_piece": pieces,
    }
    labels = None if catalog and "label" in catalog[1] else labels_of_folders(paths)
    if labels:
        listing["label"] = pa.array(labels, pa.int32())
    objects = get_session().createDataFrame(pa.table(listing))
    if catalog:
        listed = catalog[0].frame().withColumn("_is_listed", F.lit(True))
        objects = objects.join(listed.drop("label") if labels else listed, "id", "full")
    absent = F.col("file").isNull()
    objects, rejected = select_where(objects, options.where)
    objects = objects.withColumns(
        {
            "status": F.when(absent, Status.NO_IMAGE.value),
            "detail": F.when(absent, "no file has this name"),
            "padded": F.lit(False),
            "_piece": F.coalesce("_piece", F.lit(int(pieces[-1]))),
            **({} if catalog else dict.fromkeys(["ra", "dec"], F.lit(None).cast("double"))),
        }
    )
    schema = cutout_schema(catalog[0].schema) if catalog else CUTOUTS
    stated = stated_columns(catalog[0].schema, catalog[1]) if catalog else ()

    def read(rows: DataFrame, schema: pa.Schema) -> Stream:
        read_files = partial(_read_files, schema=schema, options=options, shape=shape, bands=bands)
        return Stream.of(rows.repartition(count_cores())).then(read_files, schema)

    return Plan(
        flag_ids(objects), int(pieces[-1]) + 1, read, schema, stated, layouts, recipes, rejected
    )


def _sample_layouts(stamps: Sequence[Stamp], options: IngestOptions) -> list[Layout]:
    layouts = []
    for files in _fetch([files for _, files in stamps[:: -(-len(stamps) // _SAMPLE_SIZE)]]):
        with suppress(Unusable):
            layouts.append(read_stamp(files, options.request, options.size).layout)
    return layouts


def _read_files(
    batches: Batches,
    schema: pa.Schema,
    options: IngestOptions,
    shape: tuple[int, ...] | None,
    bands: tuple[str, ...] | None,
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield pixelless_rows(schema, batch.filter(batch["status"].is_valid()))
        objects = batch.filter(batch["status"].is_null())
        facts = objects.select(["ra", "dec", "padded"]).to_pylist()
        waiting: dict[Layout, dict[int, Pixels]] = defaultdict(dict)
        waiting_bytes = 0
        for row, files in enumerate(_fetch([*map(pickle.loads, objects["_files"].to_pylist())])):
            try:
                stamp = read_stamp(files, options.request, options.size)
                fitted, facts[row]["padded"] = fit_to_shape(stamp, shape)
                check_shape(fitted.layout, shape, files[0].path)
                fitted = in_usual_bands(fitted, bands, files[0].path)
                if None in facts[row].values() and (centre := stamp.centre):
                    facts[row]["ra"], facts[row]["dec"] = centre
                waiting[fitted.layout][row] = fitted.pixels
                waiting_bytes += fitted.layout.nbytes
            except Unusable as fault:
                yield from cutout_rows(schema, objects.slice(row, 1), fault)
            if waiting_bytes > BATCH_BYTES or row == len(objects) - 1:
                for layout, stamps in waiting.items():
                    columns = {name: [facts[at][name] for at in stamps] for name in facts[row]}
                    rows = assemble(objects.schema, objects.take([*stamps]), columns)
                    pixels = np.concatenate(list(stamps.values()))
                    yield from cutout_rows(schema, rows, Cutouts(pixels, layout))
                waiting, waiting_bytes = defaultdict(dict), 0


def _fetch(groups: Sequence[Sequence[File]]) -> Iterator[list[File]]:
    """In a bucket, waiting for a small file takes a hundred times as long as decoding it."""
    ahead = 0 if all(files[0].is_local for files in groups) else _STAMPS_IN_FLIGHT
    return map_ahead(lambda files: [file.fetched() for file in files], groups, ahead)
