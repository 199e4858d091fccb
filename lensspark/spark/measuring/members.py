"""The rankings that an ensemble combines, and their join, at any size."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensspark.batches import Batches
from lensspark.catalog import values
from lensspark.catalog.matching import sky
from lensspark.catalog.merging import Merger, score_columns
from lensspark.catalog.roles import Roles
from lensspark.catalog.splits import hash_ids
from lensspark.errors import InputError
from lensspark.spark.catalogs import is_table
from lensspark.spark.measuring.rankings import Ranking
from lensspark.spark.stream import Stream, cogroup
from lensspark.spark.tables import TableLike, open_table
from lensspark.storage.schemas import KEY, SCORES, assemble, check_format, has_columns

# With these, a zone's margins cannot meet.
MOST_MEMBERS = 16
WIDEST_ARCSEC = 5.0
_ZONE_DEGREES = 0.1

_CELL_ROWS = 1 << 20
_MODEL = pa.schema({"model": pa.string()})
_REPLACED = ("score", "logit", "model", "rotations", "precision", "recipe", "format_version")
_CARRIED = [field for field in SCORES if field.name not in _REPLACED]
_ROWS = pa.schema([*_CARRIED, ("value", pa.float64()), ("member", pa.int32())])
_CELLS = pa.schema([*_ROWS, ("home", pa.string()), KEY])


@dataclass(frozen=True)
class Member:
    """One model's rows of a score table, or one column of anyone's score file.

    Attributes:
        key: What tells it again in another table: the model's fingerprint, or else the column.
        roles: Which of `id`, `ra` and `dec` it has.
        rows: In the schema `_ROWS`, with `member` null.
    """

    name: str
    key: str
    is_logit: bool
    roles: frozenset[str]
    rows: Stream
    count: int


def is_score_table(source: TableLike) -> bool:
    return is_table(source) and has_columns(open_table(source).schema, SCORES)


def open_members(ranking: Ranking) -> list[Member]:
    """A member for each model in `ranking`. A source `FILE#COLUMN` names its own `score_col`."""
    name = str(ranking)
    if is_score_table(ranking.source):
        rows = open_table(ranking.source).stream(SCORES)
        rows = rows.map(partial(_rank_by_logit, origin=name), SCORES)
        roles: Roles = {"id": "id", "ra": "ra", "dec": "dec", "score": "logit"}
    else:
        if "#" in name and not Path(name).expanduser().exists():
            file, _, column = name.rpartition("#")
            ranking = replace(ranking, source=file, score_col=column)
        rows, roles = ranking.open("id")
        ranking.require_ids(roles, "an ensemble")
    counts = rows.map(lambda batch: pa.record_batch([_models(batch)], _MODEL), _MODEL).count(
        "model"
    )
    if not counts:
        raise InputError(f"{name} has no rows")
    return [
        Member(
            f"{name} ({model})" if len(counts) > 1 else name,
            model or roles["score"],
            roles["score"].lower().startswith("logit"),
            frozenset(roles),
            rows.map(partial(_rows_of, model=model, origin=name), _ROWS),
            count,
        )
        for model, count in sorted(counts.items())
    ]


def joined(members: Sequence[Member], radius: float | None) -> AbstractContextManager[Stream]:
    """What `Merger` makes of the members' rows, computed once however often the block uses it."""
    merger = Merger([member.name for member in members], radius)
    schema = pa.schema([*_CARRIED, *((name, pa.float64()) for name in score_columns(len(members)))])
    cells = math.ceil(sum(member.count for member in members) / _CELL_ROWS)
    deal = partial(_in_cells, cells=cells, margin=2 * len(members) * (radius or 0) / 3600)
    sides = [m.rows.select(_ROWS, member=n).map(deal, _CELLS) for n, m in enumerate(members)]

    def merge(*tables: pa.Table) -> Batches:
        rows = pa.concat_tables(tables)
        for cell in rows[KEY.name].unique():
            objects = merger.merge(rows.filter(pc.equal(rows[KEY.name], cell)))
            kept = objects.filter(pc.equal(objects["home"], cell))
            yield from kept.select(schema.names).to_batches()

    return cogroup(sides, merge, schema).kept()


def _in_cells(rows: pa.RecordBatch, cells: int, margin: float) -> pa.RecordBatch:
    """Deal the rows to cells that each fit in memory: by id, or in zones of declination.

    A row within `margin` degrees of the next zone is copied there, so that the two cells agree on
    every match across their edge. An object is kept by the `home` cell of its first row.
    """
    by_id = hash_ids(rows["id"].to_pylist()) % cells if cells > 1 else np.zeros(len(rows))
    dec = sky(rows)[1] if margin else np.full(len(rows), np.nan)
    home, below, above = (
        np.where(np.isnan(dec), by_id, (dec + shift) // _ZONE_DEGREES % cells).astype(int)
        for shift in (0, -margin, margin)
    )
    dealt = [
        assemble(_CELLS, rows, {"home": pa.array(home), KEY.name: pa.array(cell)})
        for cell in (below, above)
    ]
    return pa.concat_batches([dealt[0], dealt[1].filter(above != below)])


def _rank_by_logit(batch: pa.RecordBatch, origin: str) -> pa.RecordBatch:
    check_format(batch, origin)
    return assemble(SCORES, batch, {"score": batch["logit"]})


def _models(batch: pa.RecordBatch) -> pa.Array:
    return assemble(_MODEL, batch)["model"].fill_null("")


def _rows_of(batch: pa.RecordBatch, model: str, origin: str) -> pa.RecordBatch:
    batch = batch.filter(pc.equal(_models(batch), model))
    if pc.any(pc.is_inf(batch["score"])).as_py():
        raise InputError(f"{origin} has an infinite score; give it a finite one, or leave it blank")
    columns = {"value": batch["score"]}
    if "trained_on" in batch.schema.names:
        columns["trained_on"] = pc.equal(values.labels(batch["trained_on"]), 1)
    return assemble(_ROWS, batch, columns)
