"""The one scoring loop: from a batch of cutout rows to a batch of score rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensspark.errors import WITH_PIXELS, Status
from lensspark.models.base import GPU_BATCHES_IN_FLIGHT, Model, sigmoid
from lensspark.models.measuring import measure
from lensspark.models.store import Parcel
from lensspark.overlap import map_ahead
from lensspark.storage.schemas import (
    EMBEDDINGS,
    FORMAT_VERSION,
    SCORES,
    STORED,
    assemble,
    cutout_columns,
)

INPUT = cutout_columns(
    *("id", "ra", "dec", "label", "status", "detail", "padded"),
    *("image", "digest", "recipe", "host_id"),
)
_PASSED_ON = ("file", STORED.name)


@dataclass(frozen=True)
class Scorer:
    """A picklable function from cutout rows to `SCORES` rows, in the same order.

    Attributes:
        source: The values of the columns that say where the cutouts come from.
        embeds: Whether to add a network's `embedding`.
    """

    parcel: Parcel
    rotations: int
    source: Mapping[str, str | int | None] = field(default_factory=dict)
    embeds: bool = False

    @property
    def settings(self) -> dict[str, str | int]:
        """The values of the columns that say how a row was scored."""
        is_linear = self.parcel.card.kind == "linear"
        precision = "float32" if is_linear else self.parcel.hardware.precision
        return {
            "model": self.parcel.fingerprint,
            "rotations": self.rotations,
            "precision": precision,
        }

    def schema_for(self, cutouts: pa.Schema) -> pa.Schema:
        """That of the score rows. A row's `STORED` goes along with it."""
        schema = EMBEDDINGS if self.embeds else SCORES
        return schema.append(STORED) if STORED.name in cutouts.names else schema

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        return self._score(self.parcel.open(), batch)

    def stream(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """As `map`. On a GPU, later batches are read and uploaded while one is computed."""
        model = self.parcel.open()
        score = partial(self._score, model)
        if model.uses_gpu:
            return map_ahead(score, batches, GPU_BATCHES_IN_FLIGHT)
        return map(score, batches)

    def _score(self, model: Model, batch: pa.RecordBatch) -> pa.RecordBatch:
        schema = self.schema_for(batch.schema)
        passed_on = [schema.field(name) for name in _PASSED_ON if name in batch.schema.names]
        batch = assemble(pa.schema([*INPUT, *passed_on]), batch)
        measured = measure(model, batch["image"], self.rotations, self.embeds)
        status, detail = batch["status"], batch["detail"]
        is_ok = pc.is_in(status, pa.array(WITH_PIXELS))
        if measured.faults or pc.equal(status, Status.OK.value).false_count:
            status = pc.if_else(is_ok, measured.fault_column("status", Status.OK), status)
            detail = pc.if_else(is_ok, measured.fault_column("detail", None), detail)
            measured.logit[~is_ok.to_numpy(zero_copy_only=False)] = np.nan
        columns = {
            "status": status,
            "detail": detail,
            "logit": measured.logit,
            "score": sigmoid(measured.logit),
            "brightness": measured.brightness,
            "bad_pixels": measured.bad_pixels,
            "trained_on": model.seen.contains(batch),
            "digest": pc.if_else(is_ok, batch["digest"], None),
            **self.settings,
            **self.source,
            "format_version": FORMAT_VERSION,
        }
        if self.embeds:
            columns["embedding"] = measured.embedding_column()
        return assemble(schema, batch, columns)
