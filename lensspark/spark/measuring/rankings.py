"""Opening our score tables, or anyone's score file, as rows with `score` and `label`."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from lensspark.batches import count_values
from lensspark.catalog.roles import Roles
from lensspark.errors import InputError
from lensspark.metrics.evaluation import Evaluation
from lensspark.spark.catalogs import is_table, open_catalog
from lensspark.spark.measuring.counting import NothingToEvaluate, choose_model, evaluate_stream
from lensspark.spark.scoring.sources import find_source
from lensspark.spark.stream import Stream
from lensspark.spark.tables import Table, TableLike, open_table
from lensspark.storage.schemas import SCORES, assemble

if TYPE_CHECKING:
    from lensspark.catalog.verdicts import Verdicts

_PLACE = ("id", "ra", "dec")
_MOVED = "catalog_"  # The catalogue reader puts this before a name that cutout tables use.


@dataclass(frozen=True)
class Ranking:
    """Where scores are, and how to read them.

    Attributes:
        model: The start of the fingerprint whose rows count.
        labels: A label table, whose consensus replaces the rows' own labels.
    """

    source: TableLike
    model: str | None = None
    score_col: str | None = None
    label_col: str | None = None
    labels: TableLike | None = None

    def __str__(self) -> str:
        return "the DataFrame" if isinstance(self.source, DataFrame) else str(self.source)

    def open(self, *columns: str) -> tuple[Stream, Roles]:
        """The rows, and the stored column that plays each role.

        They have `id`, `ra`, `dec`, `label` and `score`, of which the first three are null unless
        `columns` has `id`. Any of `trained_on`, `model` and `columns` follow, in lower case.
        """
        given = {"score": self.score_col, "label": self.label_col}
        is_placed = "id" in columns or self.labels is not None
        others = {name.lower() for name in (*columns, "trained_on", "model")}
        others |= {"source_link", "digest"} if "source" in others else set()
        only = others - set(_PLACE) | {_MOVED + name for name in others}
        rows, roles = open_catalog(self.source, given, only, [*given, *_PLACE * is_placed])
        if "score" not in roles:
            raise InputError(f"{self} has no score column; name it with --score-col")
        rows = _with_plain_names(rows, others)
        if self.labels is None:
            return rows, roles
        self.require_ids(roles, "--labels")
        schema = pa.schema([*rows.schema, ("withheld", pa.bool_()), ("selected", pa.bool_())])
        return rows.map(partial(_relabel, self._verdicts, schema), schema), roles

    def measure(self, ratio: float | None, *columns: str) -> Evaluation:
        """The ranking's figures. With "brightness" in `columns`, also those of that baseline."""
        rows, roles = self.open(*columns)
        if lack := self.lacks_labels(roles):
            raise NothingToEvaluate(lack)
        return evaluate_stream(rows, str(self), ratio, self.model)

    def of_model(self, rows: Stream) -> Stream:
        """Those of its `rows` that are of the one model meant."""
        has_models = "model" in rows.schema.names
        present = set(self.open()[0].count("model") if has_models else ()) - {None}
        choose_model(set(map(str, present)), self.model, str(self))
        chosen = [name for name in present if str(name).startswith(self.model or "")]
        return rows.where("model", chosen) if len(present) > 1 else rows

    def sources(self, rows: pa.Table) -> list[Table]:
        """The tables that some of its rows were scored from. Refuses any that is not there."""
        named = assemble(pa.schema(map(SCORES.field, ("source", "source_link"))), rows)
        home = open_table(self.source).name if is_table(self.source) else None
        tables = {}
        for source, link in count_values(named, *named.column_names):
            if not (
                table := source and (link or is_table(source)) and find_source(source, link, home)
            ):
                raise InputError(
                    f"{self} does not lead to pixels, as it was scored from "
                    f"{source or 'a DataFrame or by other software'}, which is no cutout table "
                    "now; give one that holds these objects with --cutouts"
                )
            tables[table.name] = table
        return list(tables.values())

    def require_ids(self, roles: Roles, user: str) -> None:
        if not ("id" in roles or {"ra", "dec"} <= roles.keys()):
            raise InputError(f"{self} has no ids or positions, which {user} needs; add an `id`")

    def lacks_labels(self, roles: Roles) -> str | None:
        """The complaint, if there is nowhere to take labels from."""
        if "label" in roles or self.labels is not None:
            return None
        return f"{self} has no label column; name it with --label-col, or give --labels"

    @cached_property
    def _verdicts(self) -> "Verdicts":
        from lensspark.spark.inspection.labels import open_verdicts

        assert self.labels is not None
        return open_verdicts(self.labels)


def check_ratio(ratio: float | None) -> None:
    if ratio is not None and not 0 < ratio < math.inf:
        raise InputError(f"ratio is {ratio}; give the number of non-lenses per lens, such as 2200")


def _with_plain_names(rows: Stream, wanted: Collection[str]) -> Stream:
    names = [name.lower() for name in rows.schema.names]
    restored = {_MOVED + name: name for name in wanted if name not in names}
    names = [restored.get(name, name) for name in names]
    schema = pa.schema(zip(names, rows.schema.types, strict=True))
    return rows.map(lambda batch: batch.rename_columns(names), schema)


def _relabel(verdicts: "Verdicts", schema: pa.Schema, batch: pa.RecordBatch) -> pa.RecordBatch:
    labels = verdicts.for_testing(batch)
    had_one = pc.or_(batch["label"].is_valid(), pa.array(verdicts.is_graded(batch)))
    withheld, selected = pc.and_(had_one, labels.is_null()), verdicts.is_model_lens(batch)
    return assemble(schema, batch, {"label": labels, "withheld": withheld, "selected": selected})
