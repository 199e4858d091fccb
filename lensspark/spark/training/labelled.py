"""The labelled cutouts of any number of tables: listed on the driver, streamed in the workers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lensspark.batches import Lookup, count_values
from lensspark.catalog.splits import draw_lots, find_families
from lensspark.catalog.verdicts import Verdicts
from lensspark.console import note
from lensspark.errors import InputError, Status
from lensspark.imaging.arrow import LAYOUT, distinct_layouts
from lensspark.imaging.cutouts import Layout
from lensspark.models.base import Model
from lensspark.models.config import PixelConfig
from lensspark.models.scoring import INPUT, Scorer
from lensspark.spark.cutouts import open_cutouts
from lensspark.spark.scoring.gpus import for_tasks, scored
from lensspark.spark.stream import Stream
from lensspark.spark.tables import Table, TableLike
from lensspark.storage.schemas import assemble, cutout_columns

_LISTED = cutout_columns(
    *("id", "ra", "dec", "label", "group", "status", "digest", "host_id", "source_id")
).append(pa.field("image", LAYOUT))
_JUDGED = _LISTED.append(pa.field("is_biased", pa.bool_()))
CHOSEN = pa.schema([*INPUT, ("row", pa.int64()), ("table", pa.int32())])
_KNOWN = ("id", "row", "table", "label")


@dataclass(frozen=True)
class Labelled:
    """A set of usable, labelled cutouts.

    Attributes:
        objects: One row for each, without pixels: the place of its `table` among `tables`, its
            `row` number in the whole set, its `lot` from `draw_lots`, and whether it `is_biased`:
            a non-lens that a model chose, which no test may count.
    """

    tables: Sequence[Table]
    objects: pa.Table
    layouts: Sequence[Layout]
    radius: float
    seed: int

    @classmethod
    def open(
        cls,
        sources: Sequence[TableLike],
        radius: float,
        seed: int,
        verdicts: Verdicts | None = None,
    ) -> Self:
        """List the tables' objects, keeping those within `radius` arcseconds in one family.

        `verdicts` outrank the tables' own labels, and the families of frozen objects are left out.
        """
        tables = [open_cutouts(source, [*INPUT.names, *_LISTED.names]) for source in sources]
        listed, layouts = [], []
        for place, table in enumerate(tables):
            batches = (_labelled_or_frozen(each, verdicts) for each in table.batches(_LISTED))
            rows = pa.Table.from_batches(batches, _JUDGED)
            _check_rows(rows, table)
            layouts += distinct_layouts(rows["image"].combine_chunks())
            rows = rows.drop_columns("image").sort_by("id")
            listed.append(rows.append_column("table", pa.repeat(place, len(rows))))
        objects = pa.concat_tables(listed)
        if (is_frozen := np.asarray(objects["label"].is_null())).any():
            families = find_families(objects, radius)
            is_related = np.isin(families, families[is_frozen])
            frozen, others = is_frozen.sum(), (is_related & ~is_frozen).sum()
            note(f"Leaving out {frozen:,} frozen test objects, and {others:,} of their families")
            objects = objects.filter(~is_related)
        whole = cls(tables, objects, list(dict.fromkeys(layouts)), radius, seed)
        whole.require_both_classes(
            ", ".join(map(str, tables)), "ingest it with a catalogue of labels, or give --labels"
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

    def unseen_by(self, model: Model) -> Self:
        seen = [model.seen.contains(batch) for batch in self.objects.to_batches()]
        return self.where(~np.concatenate([np.zeros(0, bool), *seen]))

    def folds(self, count: int) -> NDArray[np.intp]:
        """Each object's fold, from 0. Folds are stratified, and keep families whole."""
        lots = draw_lots(self.objects, self.radius, self.seed)  # afresh, since a subset has gaps
        return np.digitize(lots, np.linspace(lots.min(), lots.max(), count + 1)[1:-1])

    def split(self, share: float, name: str, remedy: str) -> tuple[Self, Self]:
        """The rest, and a stratified `share` that errors call `name`. Families stay whole."""
        is_apart = draw_lots(self.objects, self.radius, self.seed) < share
        rest, apart = self.where(~is_apart), self.where(is_apart)
        rest.require_both_classes("the training side of the split", remedy)
        if share:
            apart.require_both_classes(name, remedy)
        return rest, apart

    def weigh(self, config: PixelConfig) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """The weight of one showing, by [table, label]; and each table's showings of an object."""
        count = len(self.tables)
        weights = np.array([*config.weights, *[1.0] * count][:count])[:, None] * np.ones(2)
        repeats = np.array([*config.repeats, *[1] * count][:count])
        if config.class_weight == "balanced":
            table, label = (self.objects[name].to_numpy() for name in ("table", "label"))
            masses = np.bincount(label, weights[table, label] * repeats[table], 2)
            weights *= masses.mean() / masses
        return weights, repeats

    def sample(self, count: int) -> Self:
        """The `count` objects with the highest lots, so that a larger sample holds a smaller."""
        if count > len(self.objects):
            raise InputError(
                f"train_size is {count:,}, and there are {len(self.objects):,} objects"
            )
        return replace(self, objects=self.objects.take(np.sort(np.argsort(-self.lots)[:count])))

    def describe(self) -> dict[str, object]:
        """What a model's card says of its training data."""
        tables = [{"name": table.name, "version": table.revision.version} for table in self.tables]
        return {"tables": tables, "lenses": self.lenses, "non_lenses": self.non_lenses}

    def require_both_classes(self, name: str, remedy: str) -> None:
        if not (self.lenses and self.non_lenses):
            raise InputError(
                f"{name} has {self.lenses:,} usable lenses and {self.non_lenses:,} non-lenses, and "
                f"both classes are needed; {remedy}"
            )

    def by_table(self) -> list[tuple[Table, Self]]:
        """Each table that has any of these objects, with those objects."""
        places = self.objects["table"].to_numpy()
        return [(self.tables[place], self.where(places == place)) for place in np.unique(places)]

    def streams(self) -> list[Stream]:
        """For each of `by_table`, the objects' rows in the schema `CHOSEN`."""
        return [
            table.look_up(Lookup(members.objects.select(_KNOWN)), CHOSEN).map(with_pixels, CHOSEN)
            for table, members in self.by_table()
        ]

    def score(self, model: Model, rotations: int = 4) -> pa.Table:
        """The score rows of these objects, on the driver."""
        scorer = Scorer(for_tasks(model), rotations)
        return pa.concat_tables([scored(rows, scorer).gather() for rows in self.streams()])


def with_pixels(batch: pa.RecordBatch) -> pa.RecordBatch:
    is_ok = pc.equal(batch["status"], Status.OK.value)
    return batch.filter(pc.and_(is_ok, batch["image"].is_valid()))


def _labelled_or_frozen(batch: pa.RecordBatch, verdicts: Verdicts | None) -> pa.RecordBatch:
    """The usable rows that have a label, and, with none, those that no model may train on."""
    batch = with_pixels(batch)
    if verdicts is None:
        return assemble(_JUDGED, batch, {"is_biased": False}).filter(batch["label"].is_valid())
    judged = {
        "label": verdicts.for_training(batch),
        "is_biased": verdicts.for_testing(batch).is_null(),
    }
    is_kept = np.asarray(judged["label"].is_valid()) | verdicts.is_frozen(batch)
    return assemble(_JUDGED, batch, judged).filter(is_kept)


def _check_rows(rows: pa.Table, table: Table) -> None:
    if wrong := set(rows["label"].unique().to_pylist()) - {0, 1, None}:
        raise InputError(f"{table} has the label {min(wrong)}; labels are 1, 0 or null")
    if repeated := [name for name, n in count_values(rows, "id").items() if n > 1 or not name]:
        raise InputError(
            f"{table} has a blank or repeated id ({repeated[0]!r}); give each table as a source "
            "of its own, or pass it through `ingest`"
        )
