"""The one scoring loop: from a batch of cutout rows to a batch of score rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lensspark.errors import InputError, Status, Unusable
from lensspark.imaging import quality
from lensspark.imaging.arrays import read_column
from lensspark.imaging.cutouts import Cutouts, Floats, Layout
from lensspark.models.base import GPU_BATCHES_IN_FLIGHT, Model, sigmoid
from lensspark.models.cnn.model import CnnModel
from lensspark.models.store import Parcel
from lensspark.overlap import map_ahead
from lensspark.storage.rows import BLANK
from lensspark.storage.schemas import (
    EMBEDDINGS,
    FORMAT_VERSION,
    IF_ABSENT,
    SCORES,
    assemble,
    cutout_columns,
)

INPUT = cutout_columns(
    *("id", "ra", "dec", "label", "status", "detail", "padded"),
    *("image", "digest", "recipe", "host_id"),
)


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
        """That of the score rows. A row's `IF_ABSENT` goes along with it."""
        schema = EMBEDDINGS if self.embeds else SCORES
        return schema.append(IF_ABSENT) if IF_ABSENT.name in cutouts.names else schema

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
        batch = assemble(INPUT.append(IF_ABSENT) if IF_ABSENT in schema else INPUT, batch)
        measured = measure(model, batch["image"], self.rotations, self.embeds)
        status, detail = batch["status"], batch["detail"]
        is_ok = pc.equal(status, Status.OK.value)
        if measured.faults or is_ok.false_count:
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


class Measurements:
    """What scoring finds for each image: NaN where there is none, and the fault by row."""

    def __init__(self, count: int) -> None:
        self.logit, self.brightness = np.full((2, count), np.nan)
        self.bad_pixels = np.full(count, np.nan, np.float32)
        self.faults: dict[int, Unusable] = {}
        self.embeddings: dict[int, Floats] = {}

    def embedding_column(self) -> pa.Array:
        rows = enumerate(np.isfinite(self.logit))
        vectors = [self.embeddings[row] if is_scored else None for row, is_scored in rows]
        return pa.array(vectors, EMBEDDINGS.field("embedding").type)

    def fault_column(self, name: str, default: str | None) -> pa.Array:
        values = [default] * len(self.logit)
        for row, fault in self.faults.items():
            values[row] = getattr(fault, name)
        return pa.array(values, pa.string())


def measure(model: Model, images: pa.Array, rotations: int, embeds: bool = False) -> Measurements:
    """Score a column of images, of any mix of layouts."""
    measured = Measurements(len(images))
    if images.null_count:
        absent = np.flatnonzero(images.is_null().to_numpy(zero_copy_only=False))
        measured.faults |= dict.fromkeys(absent.tolist(), Unusable(Status.NO_IMAGE, "no pixels"))
    for rows, cutouts in read_column(images):
        if fault := (cutouts if isinstance(cutouts, Unusable) else misfit(model, cutouts.layout)):
            measured.faults |= dict.fromkeys(rows.tolist(), fault)
        elif isinstance(cutouts, Cutouts):
            measured.bad_pixels[rows], blank = quality.inspect(cutouts.pixels)
            measured.brightness[rows] = _brightness(cutouts)
            if embeds and isinstance(model, CnnModel):
                features = model.embed(cutouts, rotations)
                measured.embeddings.update(zip(rows.tolist(), features, strict=True))
                logits = model.head(features)
            else:
                logits = model.logits(cutouts, rotations)
            measured.logit[rows] = np.where(blank, np.nan, logits)
            measured.faults |= dict.fromkeys(rows[blank].tolist(), BLANK)
    return measured


def misfit(model: Model, layout: Layout) -> Unusable | None:
    """Why the model cannot take cutouts of this layout, if it cannot."""
    try:
        model.check(layout)
    except Unusable as fault:
        return fault
    return None


def check_fit(model: Model, layouts: Sequence[Layout], origin: str) -> None:
    """Refuse a model that takes none of the layouts sampled from `origin`."""
    faults = [misfit(model, layout) for layout in layouts]
    if faults and all(faults):
        raise InputError(
            f"{origin} does not fit the model: {faults[0]}. Ingest it with other --bands or "
            "--size, or train a model on such images"
        )


def _brightness(cutouts: Cutouts) -> np.typing.NDArray[np.float64]:
    # In µJy where the zero point is known, so that tiles of different depth compare.
    zero_point = np.mean(cutouts.layout.zero_point or 23.9)
    return quality.brightness(cutouts.pixels) * float(10 ** (0.4 * (23.9 - zero_point)))
