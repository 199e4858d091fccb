"""Training batches, streamed from the Parquet files of any tables: shuffled, sharded, bounded."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensspark.errors import Unusable
from lensspark.imaging.arrow import unpack
from lensspark.imaging.cutouts import Floats, Pixels
from lensspark.models.inputs import Preprocessing
from lensspark.overlap import map_ahead
from lensspark.storage.reading import Span, read_spans
from lensspark.storage.schemas import cutout_columns

_PIXELS = cutout_columns("image")
_BUFFERS = 3  # one in use, one ready, one being read
_RUNS_IN_A_BUFFER = 4  # of each table and class, at least


class Batch(NamedTuple):
    """Unstretched pixels (n, band, y, x), with each one's label and weight in the loss."""

    pixels: Pixels
    labels: Floats
    weights: Floats


@dataclass(frozen=True)
class Samples:
    """Objects, and where their pixels lie.

    Attributes:
        groups: Pieces of files, of about a row group each.
        objects: For each, its place in `groups` as `group`, its `offset` there, and its `table`,
            `label`, `weight` and `repeat`: how often an epoch shows it.
    """

    groups: Sequence[Span]
    objects: pa.Table


class Loader:
    """One rank's share of each epoch, holding about `buffer_bytes` of pixels at most.

    A set that fits is read once and shuffled perfectly. A larger one is dealt into buffers in runs
    from single groups, and each buffer is shuffled.
    """

    def __init__(
        self,
        samples: Samples,
        preprocessing: Preprocessing,
        buffer_bytes: float,
        rank: int = 0,
        ranks: int = 1,
    ) -> None:
        self._groups, self._preprocessing = samples.groups, preprocessing
        self._rank, self._ranks = rank, ranks
        self._of = {name: samples.objects[name].to_numpy() for name in samples.objects.column_names}
        self._count = len(samples.objects)
        capacity = int(buffer_bytes // (4 * math.prod(preprocessing.shape)))
        self._buffer_size = max(1, capacity // _BUFFERS)
        self._held = self._read(np.arange(self._count)) if self._count <= capacity else None

    @property
    def size(self) -> int:
        """How many stamps each rank sees in an epoch. Ranks must keep step, so a few repeat."""
        return -(-int(self._of["repeat"].sum()) // self._ranks)

    def count_batches(self, batch_size: int) -> int:
        # No batch of one is left over: batch normalisation cannot train on it.
        return max(1, min(-(-self.size // batch_size), self.size // 2))

    def batches(self, batch_size: int, random: np.random.Generator) -> Iterator[Batch]:
        """An epoch, in batches of nearly equal size. `random` is in the same state on all ranks."""
        everyone = np.resize(self._deal(random), (self._ranks, self.size))
        order, count = everyone[self._rank], self.count_batches(batch_size)
        edges = np.arange(count + 1) * self.size // count
        step = max(1, self._buffer_size // batch_size) if self._held is None else 1
        buffers = [edges[first : first + step + 1] for first in range(0, count, step)]
        members = [random.permutation(order[each[0] : each[-1]]) for each in buffers]
        filled = map_ahead(self._fetch, members, _BUFFERS - 2)
        for bounds, chosen, pixels in zip(buffers, members, filled, strict=True):
            facts = (self._of[name][chosen].astype(np.float32) for name in ("label", "weight"))
            parts = (np.split(column, bounds[1:-1] - bounds[0]) for column in (pixels, *facts))
            yield from map(Batch, *parts)

    def _deal(self, random: np.random.Generator) -> NDArray[np.intp]:
        """Every showing of every object, in the order in which they enter the buffers."""
        repeat = self._of["repeat"]
        shown = np.repeat(np.arange(self._count), repeat)
        if self._held is not None:
            return random.permutation(shown)
        showing = np.arange(len(shown)) - np.repeat(np.cumsum(repeat) - repeat, repeat)
        kinds = (2 * self._of["table"] + self._of["label"])[shown]
        groups = self._of["group"][shown]
        # A few real lenses among many mocks must reach every buffer, so their groups are cut finer.
        wanted = _RUNS_IN_A_BUFFER * len(shown) / self._buffer_size
        pieces = np.zeros(len(shown), np.intp)
        for kind in np.unique(kinds):
            is_kind = kinds == kind
            whole = len(np.unique(groups[is_kind])) * (showing[is_kind].max() + 1)
            pieces[is_kind] = random.integers(math.ceil(wanted / whole), size=is_kind.sum())
        runs = np.unique(np.column_stack([groups, showing, pieces]), axis=0, return_inverse=True)[1]
        return shown[np.argsort(random.random(runs.max() + 1)[runs], kind="stable")]

    def _fetch(self, chosen: NDArray[np.intp]) -> Pixels:
        return self._read(chosen) if self._held is None else self._held[chosen]

    def _read(self, chosen: NDArray[np.intp]) -> Pixels:
        dtype = np.uint8 if self._preprocessing.eight_bit else np.float32
        pixels = np.empty((len(chosen), *self._preprocessing.shape), dtype)
        groups = self._of["group"][chosen]
        for group in np.unique(groups):
            places = np.flatnonzero(groups == group)
            images = pa.concat_arrays(
                [rows["image"] for rows in read_spans([self._groups[group]], _PIXELS)]
            )
            images = images.take(self._of["offset"][chosen[places]])
            for rows, cutouts in unpack(images):
                if isinstance(cutouts, Unusable):
                    raise cutouts
                pixels[places[rows]] = self._preprocessing.select(cutouts)
        return pixels
