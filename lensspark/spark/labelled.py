"""The labelled cutouts of any number of tables: listed on the driver, streamed in the workers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lensspark.catalog.splits import draw_lots, hash_ids
from lensspark.errors import InputError, Status
from lensspark.imaging.arrow import LAYOUT, distinct_layouts
from lensspark.imaging.cutouts import Layout
from lensspark.models.base import Model
from lensspark.models.scoring import INPUT, Scorer
from lensspark.models.store import Parcel
from lensspark.spark.cutouts import open_cutouts
from lensspark.spark.stream import Stream
from lensspark.spark.tables import Table, TableLike
from lensspark.storage.schemas import SCORES, assemble, cutout_columns

_LISTED = cutout_columns(
    *("id", "ra", "dec", "label", "group", "status", "digest", "host_id", "source_id")
).append(pa.field("image", LAYOUT))
CHOSEN = INPUT.append(pa.field("row", pa.int64()))


@dataclass(frozen=True)
class Labelled:
    """A set of usable, labelled cutouts.

    Attributes:
        objects: One row for each, without pixels: the place of its `table` among `tables`, its
            `row` number in the whole set, and its `lot` from `draw_lots`.
    """

    tables: Sequence[Table]
    objects: pa.Table
    layouts: Sequence[Layout]
    radius: float
    seed: int

    @classmethod
    def open(cls, sources: Sequence[TableLike], radius: float, seed: int) -> Self:
        """List the tables' objects, keeping those within `radius` arcseconds in one family."""
        tables = [open_cutouts(source, [*INPUT.names, *_LISTED.names]) for source in sources]
        listed, layouts = [], []
        for place, table in enumerate(tables):
            rows = pa.Table.from_batches(map(_usable, table.batches(_LISTED)), _LISTED)
            _check_rows(rows, table)
            layouts += distinct_layouts(rows["image"].combine_chunks())
            rows = rows.drop_columns("image").sort_by("id")
            listed.append(rows.append_column("table", pa.repeat(place, len(rows))))
        objects = pa.concat_tables(listed)
        whole = cls(tables, objects, list(dict.fromkeys(layouts)), radius, seed)
        whole.require_both_classes(
            ", ".join(map(str, tables)), "ingest it with a catalogue of labels"
        )
        objects = objects.append_column("row", pa.array(np.arange(len(objects))))
        lots = draw_lots(objects, radius, seed)
        return replace(whole, objects=objects.append_column("lot", pa.array(lots)))

    @property
    def lots(self) -> NDArray[np.float64]:
        lots: NDArray[np.float64] = self.objects["lot"].to_numpy()
        return lots

    @property
    def lenses(self) -> int:
        return int(self.objects["label"].to_numpy().sum())

    @property
    def non_lenses(self) -> int:
        return len(self.objects) - self.lenses

    def where(self, mask: NDArray[np.bool_]) -> Self:
        return replace(self, objects=self.objects.filter(mask))

    def folds(self, count: int) -> NDArray[np.intp]:
        """Each object's fold, from 0. Folds are stratified, and keep families whole."""
        lots = draw_lots(self.objects, self.radius, self.seed)  # afresh, since a subset has gaps
        return np.digitize(lots, np.linspace(lots.min(), lots.max(), count + 1)[1:-1])

    def sample(self, count: int) -> Self:
        """The `count` objects with the highest lots, so that a larger sample holds a smaller."""
        if count > len(self.objects):
            raise InputError(
                f"train_size is {count:,}, and there are {len(self.objects):,} objects"
            )
        return replace(self, objects=self.objects.take(np.sort(np.argsort(-self.lots)[:count])))

    def describe(self) -> dict[str, object]:
        """What a model's card says of its training data."""
        tables = [{"name": table.name, "version": table.version} for table in self.tables]
        return {"tables": tables, "lenses": self.lenses, "non_lenses": self.non_lenses}

    def require_both_classes(self, name: str, remedy: str) -> None:
        if not (self.lenses and self.non_lenses):
            raise InputError(
                f"{name} has {self.lenses:,} usable lenses and {self.non_lenses:,} non-lenses, and "
                f"both classes are needed; {remedy}"
            )

    def streams(self) -> list[Stream]:
        """For each table that has any of these objects, their rows in the schema `CHOSEN`."""
        streams = []
        for place, table in enumerate(self.tables):
            members = self.objects.filter(pc.equal(self.objects["table"], place))
            if len(members):
                ids = hash_ids(members["id"].to_pylist())
                order = np.argsort(ids)
                choose = partial(_choose, ids=ids[order], rows=members["row"].to_numpy()[order])
                streams.append(table.stream(INPUT).map(choose, CHOSEN))
        return streams

    def score(self, model: Model, rotations: int = 4) -> pa.Table:
        """The score rows of these objects, on the driver."""
        scorer = Scorer(Parcel.of(model), rotations)
        return pa.concat_tables([rows.map(scorer, SCORES).gather() for rows in self.streams()])


def _usable(batch: pa.RecordBatch) -> pa.RecordBatch:
    is_ok = pc.equal(batch["status"], Status.OK.value).fill_null(True)
    return batch.filter(
        pc.and_(pc.and_(is_ok, batch["image"].is_valid()), batch["label"].is_valid())
    )


def _check_rows(rows: pa.Table, table: Table) -> None:
    if wrong := set(rows["label"].unique().to_pylist()) - {0, 1}:
        raise InputError(f"{table} has the label {min(wrong)}; labels are 1, 0 or null")
    counts = rows["id"].value_counts().to_pylist()
    if repeated := [each["values"] for each in counts if each["counts"] > 1 or not each["values"]]:
        raise InputError(
            f"{table} has a blank or repeated id ({repeated[0]!r}); give each table as a source "
            "of its own, or pass it through `ingest`"
        )


def _choose(
    batch: pa.RecordBatch, ids: NDArray[np.uint64], rows: NDArray[np.int64]
) -> pa.RecordBatch:
    batch = _usable(batch)
    hashed = hash_ids(batch["id"].to_pylist())
    places = np.searchsorted(ids, hashed) % len(ids)
    return assemble(CHOSEN, batch, {"row": rows[places]}).filter(ids[places] == hashed)
