"""What a model makes of a column of images, and why it passes some over."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from lensspark.errors import InputError, Status, Unusable
from lensspark.imaging import quality
from lensspark.imaging.arrays import read_column
from lensspark.imaging.cutouts import Cutouts, Floats, Layout
from lensspark.imaging.missing import Screened
from lensspark.models.base import Model
from lensspark.models.cnn.model import CnnModel
from lensspark.storage.schemas import (
    EMBEDDINGS,
)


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
            cutouts = Screened.of(cutouts)
            measured.bad_pixels[rows] = cutouts.missing.share
            measured.brightness[rows] = _brightness(cutouts)
            if embeds and isinstance(model, CnnModel):
                features = model.embed(cutouts, rotations)
                measured.embeddings.update(zip(rows.tolist(), features, strict=True))
                logits = model.head(features)
            else:
                logits = model.logits(cutouts, rotations)
            faults = {int(rows[at]): fault for at, fault in model.find_faults(cutouts).items()}
            measured.logit[rows] = logits
            measured.logit[list(faults)] = np.nan
            measured.faults |= faults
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


def _brightness(cutouts: Screened) -> np.typing.NDArray[np.float64]:
    # In µJy where the zero point is known, so that tiles of different depth compare.
    zero_point = np.mean(cutouts.layout.zero_point or 23.9)
    means = quality.brightness(cutouts.pixels, cutouts.missing)
    return means * float(10 ** (0.4 * (23.9 - zero_point)))
