"""Fine-tuning a network on labelled tables: on the driver, or across executors."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import pairwise
from tempfile import gettempdir
from uuid import uuid4

import numpy as np
import pyarrow as pa

from lensspark.batches import Lookup
from lensspark.files import File
from lensspark.imaging.arrow import LAYOUT
from lensspark.models.base import Hardware, hash_tensors
from lensspark.models.cnn.config import CnnConfig, require_extra
from lensspark.models.cnn.loader import Samples
from lensspark.models.cnn.model import CnnModel
from lensspark.models.seen import remember
from lensspark.models.store import CHECKPOINT
from lensspark.overlap import map_ahead
from lensspark.spark.tables import FileTable
from lensspark.spark.training.labelled import CHOSEN, Labelled, with_pixels
from lensspark.storage.reading import Span, read_spans
from lensspark.storage.schemas import cutout_columns
from lensspark.storage.writing import BATCH_BYTES, new_prefix, write_files
from lensspark.stores import AnyPath, any_path, canonical, filesystem

# A run may resume with these changed.
_NOT_OF_THE_FIT = {"device", "processes", "buffer_mb", "patience"}
_SPANS_AHEAD = 4
_LISTED = cutout_columns("id", "status").append(pa.field("image", LAYOUT))


def fit_cnn(labelled: Labelled, config: CnnConfig, scratch: AnyPath | None) -> CnnModel:
    """Fine-tune on `labelled`, less a share that decides when to stop."""
    require_extra()
    from lensspark.models.cnn.backbones import start_from_backbone
    from lensspark.models.cnn.devices import choose_device
    from lensspark.models.cnn.training import Job, fine_tune

    if config.processes == 1:
        choose_device(Hardware(device=config.device))
        run = fine_tune
    else:
        from lensspark.spark.training.distributor import fine_tune_on_executors as run
    preprocessing = config.preprocessing(labelled.layouts)
    remedy = "label more objects, or train for all the epochs with --set validation=0"
    training, validation = labelled.split(config.validation, "the validation set", remedy)
    architecture, first = start_from_backbone(config, preprocessing.band_count)
    seen = remember(labelled.objects)
    contents = {name: labelled.objects[name].to_numpy() for name in ("digest", "label", "table")}
    key = hash_tensors(
        {**first, **seen, **contents}, config.model_dump_json(exclude=_NOT_OF_THE_FIT)
    )
    with _located(labelled, scratch) as located:
        job = Job(
            config,
            preprocessing,
            architecture,
            first,
            _weighted(located, training, config, config.min_epoch_size),
            _weighted(located, validation, config) if config.validation else None,
            key,
            scratch and any_path(canonical(scratch)) / CHECKPOINT,
        )
        state, history = run(job)
    model = CnnModel.assemble(preprocessing, architecture, state, seen)
    model.card.training.update(
        labelled.describe(), settings=config.model_dump(mode="json"), epochs=history
    )
    return model.on("cpu") if config.device == "cpu" else model


@contextmanager
def _located(labelled: Labelled, scratch: AnyPath | None) -> Iterator[Samples]:
    """The `row`, `group` and `offset` of each object. Tables that only Spark reads are copied."""
    groups: list[Span] = []
    found = []
    with ExitStack() as stack:
        for table, members in labelled.by_table():
            files = (
                table.files
                if isinstance(table, FileTable)
                else stack.enter_context(_copied(members, scratch))
            )
            wanted = Lookup(members.objects.select(["id", "row"]))
            for span, rows in map_ahead(_list_rows, _cut(files), _SPANS_AHEAD):
                rows = wanted.join(rows).select(["row", "offset"])
                found.append(rows.append_column("group", pa.repeat(len(groups), len(rows))))
                groups.append(span)
        yield Samples(groups, pa.concat_tables(found))


def _list_rows(span: Span) -> tuple[Span, pa.Table]:
    rows = pa.Table.from_batches(read_spans([span], _LISTED), _LISTED)
    return span, with_pixels(rows.append_column("offset", pa.array(np.arange(len(rows)))))


@contextmanager
def _copied(members: Labelled, scratch: AnyPath | None) -> Iterator[list[File]]:
    """Parquet files of one table's objects: beside `scratch`, where every rank can read them."""
    folder = f"{canonical(scratch.parent if scratch else gettempdir())}/.lensspark-{uuid4().hex}"
    store, path = filesystem(folder)
    any_path(folder).mkdir(0o700, parents=True)
    try:
        written = write_files(members.streams()[0].batches(), new_prefix(folder), CHOSEN)
        yield [each.file for each in written]
    finally:
        store.rm(path, recursive=True)


def _cut(files: Sequence[File]) -> Iterator[Span]:
    for file in files:
        edges = np.linspace(0, 1, file.size // BATCH_BYTES + 2).tolist()
        yield from (Span(file, *pair) for pair in pairwise(edges))


def _weighted(located: Samples, subset: Labelled, config: CnnConfig, least: int = 0) -> Samples:
    """The samples of `subset`, repeated until there are `least` showings."""
    weights, repeats = subset.weigh(config)
    table, label = (subset.objects[name].to_numpy() for name in ("table", "label"))
    repeat = repeats[table] * max(1, round(least / repeats[table].sum()))
    weight = weights[table, label] / np.average(weights[table, label], weights=repeat)
    columns = {"table": table, "label": label, "weight": weight, "repeat": repeat}
    objects = pa.table({"row": subset.objects["row"], **columns}).join(located.objects, "row")
    return replace(located, objects=objects.sort_by("row"))
