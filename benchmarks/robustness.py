"""What holes, sentinels and offsets do to scores: `python -m benchmarks.robustness SET...`.

A set is a mock survey's name, or a folder of real fields with `tiles` and a `catalog.csv` that has
`label` and `field`. Models are trained on clean stamps, and the threshold is the one that 2% of
clean non-lenses pass. Real fields are cross-validated, and flawed several times over.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa

import lensspark as ls
from benchmarks.inputs import append_rows, scratch
from lensspark.imaging.arrow import unpack
from lensspark.imaging.cutouts import Cutouts
from lensspark.sim.mocks import draw_mocks
from lensspark.sim.survey import MockSurvey
from lensspark.spark.tables import open_table
from lensspark.storage.rows import cutout_rows
from lensspark.storage.schemas import CUTOUTS, cutout_columns

MARGIN_ARCSEC, FALSE_SHARE = 1.0, 0.02
TRAINING_SEED, TEST_SEED = 101, 102
REAL_SIZE, REAL_MARGIN, FOLDS, REPEATS = 41, 5, 5, 4
# How many mocks to train and test on, and further settings.
MODELS = {"hog": (6000, {}), "polar-hog": (4000, {}), "cnn-small": (1500, {"epochs": 3})}


@dataclass(frozen=True)
class Sample:
    """Labelled stamps that are wider by `margin` pixels on each side, to be cut off centre."""

    wide: Cutouts
    labels: np.ndarray
    margin: int

    def take(self, rows: np.ndarray) -> "Sample":
        return replace(self, wide=self.wide.take(rows), labels=self.labels[rows])

    def cut(self, arcseconds: float = 0) -> Cutouts:
        """The stamps that positions this far off, in random directions, would give."""
        layout = self.wide.layout
        size = layout.shape[-1] - 2 * self.margin
        angles = np.random.default_rng(0).uniform(0, 2 * np.pi, len(self.labels))
        steps = np.stack([np.sin(angles), np.cos(angles)], 1) * arcseconds / layout.pixel_scale
        corners = zip(self.wide.pixels, np.rint(steps).astype(int) + self.margin, strict=True)
        pixels = np.stack([stamp[:, y : y + size, x : x + size] for stamp, (y, x) in corners])
        return Cutouts(pixels, replace(layout, shape=pixels.shape[1:]))

    def mask(self, where: Callable[..., np.ndarray], value: float, spread: float = 0) -> Cutouts:
        """Stamps with `value` where(y, x), counted from up to `spread` arcseconds off centre."""
        clean = self.cut()
        count, _, size, _ = clean.pixels.shape
        most = round(spread / clean.layout.pixel_scale)
        origins = size // 2 + np.random.default_rng(0).integers(-most, most + 1, (2, count))
        y, x = np.indices((size, size))[:, None, None] - origins[:, :, None, None, None]
        return replace(clean, pixels=np.where(where(y, x), np.float32(value), clean.pixels))


def _core(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    return np.hypot(y + 0.5, x + 0.5) < 2


FLAWS: dict[str, Callable[[Sample], Cutouts]] = {
    "clean": Sample.cut,
    "core of 12 NaNs": lambda sample: sample.mask(_core, np.nan),
    "core of 12 zeros": lambda sample: sample.mask(_core, 0),
    "3 columns through the core": lambda sample: sample.mask(lambda y, x: abs(x) < 2, np.nan),
    "3 columns within 2″": lambda sample: sample.mask(lambda y, x: abs(x) < 2, np.nan, 2),
    "a pixel of −9999": lambda sample: sample.mask(lambda y, x: (y == 0) & (x == 0), -9999, 2),
    "a fifth padded": lambda sample: sample.mask(lambda y, x: x > 0.3 * x.shape[-1], 0),
    **{f"{off:g}″ off": partial(Sample.cut, arcseconds=off) for off in (0.3, 0.5, MARGIN_ARCSEC)},
}


def wide_mocks(name: str, count: int, seed: int) -> Sample:
    survey = MockSurvey.load(name)
    margin = round(MARGIN_ARCSEC / survey.pixel_scale)
    wider = survey.model_copy(update={"size": survey.size + 2 * margin})
    cutouts, truth = draw_mocks(wider, seed, range(count))
    return Sample(cutouts, np.asarray(truth["label"]), margin)


def passing_shares(
    logits: dict[str, np.ndarray], labels: np.ndarray
) -> dict[str, tuple[float, float]]:
    """By flaw, the shares of non-lenses and of lenses that pass the clean threshold."""
    threshold = np.quantile(logits["clean"][labels == 0], 1 - FALSE_SHARE)
    passed = {name: values > threshold for name, values in logits.items()}
    return {name: (p[labels == 0].mean(), p[labels == 1].mean()) for name, p in passed.items()}


def mock_splits(name: str, count: int) -> Iterator[tuple[Sample, Sample]]:
    yield wide_mocks(name, count, TRAINING_SEED), wide_mocks(name, min(count, 3000), TEST_SEED)


def real_splits(data: Path) -> Iterator[tuple[Sample, Sample]]:
    with scratch() as folder:
        options = {"size": REAL_SIZE + 2 * REAL_MARGIN, "group_col": "field"}
        ls.ingest(data / "tiles", catalog=data / "catalog.csv", out=folder / "wide", **options)
        schema = cutout_columns("id", "label", "group", "image")
        rows = pa.Table.from_batches(open_table(folder / "wide").batches(schema)).sort_by("id")
    parts = list(unpack(rows["image"].combine_chunks()))
    rows = rows.take(np.concatenate([places for places, _ in parts]))
    wide = Cutouts(np.concatenate([part.pixels for _, part in parts]), parts[0][1].layout)
    sample = Sample(wide, rows["label"].to_numpy(), REAL_MARGIN)
    folds = np.unique(rows["group"].to_pylist(), return_inverse=True)[1] % FOLDS
    for fold in range(FOLDS):
        tested = np.flatnonzero(folds == fold).repeat(REPEATS)
        yield sample.take(folds != fold), sample.take(tested)


def study(name: str, kind: str) -> dict[str, tuple[float, float]]:
    count, settings = MODELS[kind]
    logits, labels = {flaw: [] for flaw in FLAWS}, []
    splits = real_splits(Path(name)) if Path(name).is_dir() else mock_splits(name, count)
    for training, test in splits:
        ids = list(map(str, range(len(training.labels))))
        objects = pa.record_batch({"id": ids, "label": training.labels})
        with scratch() as folder:
            append_rows(folder / "clean", cutout_rows(CUTOUTS, objects, training.cut()), CUTOUTS)
            options = {"set": settings | {"holdout": 0}, "out": folder / "model"}
            model = ls.train(folder / "clean", model=kind, **options)
        rotations = 1 if kind == "cnn-small" else 4
        for flaw, spoil in FLAWS.items():
            logits[flaw].append(model.logits(spoil(test), rotations))
        labels.append(test.labels)
    joined = {flaw: np.concatenate(parts) for flaw, parts in logits.items()}
    return passing_shares(joined, np.concatenate(labels))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    arguments = parser.parse_args()
    print("| Non-lenses and lenses that pass, in % |", " | ".join(FLAWS), "|")
    for name, kind in product(arguments.sets, arguments.models):
        with redirect_stdout(sys.stderr):
            shares = study(name, kind).values()
        cells = (f"{100 * false:.1f}, {100 * found:.1f}" for false, found in shares)
        print(f"| {name}, {kind} |", " | ".join(cells), "|", flush=True)
