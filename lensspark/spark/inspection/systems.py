"""The best systems of any number of scores, and a random sample of them, with no global sort."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lensspark.batches import Batches, Top
from lensspark.catalog.matching import Objects, Positions, sky
from lensspark.catalog.splits import hash_ids
from lensspark.spark.measuring.rankings import Ranking
from lensspark.spark.stream import Stream

Test = Callable[[pa.RecordBatch], NDArray[np.bool_]]
Merit = Callable[[pa.RecordBatch], NDArray[np.float64]]

SOURCE_COLUMNS = ("source", "source_link", "digest")
_QUALITY_COLUMNS = ("bad_pixels", "padded")

# Without it, the control sample would be the objects that a split with the same seed holds out.
_CONTROL_SALT = 1 << 40


@dataclass(frozen=True)
class Systems:
    """Scored rows to choose from.

    Attributes:
        scores: `id`, `ra`, `dec`, a `score` or a `logit` or both; perhaps `bad_pixels`, `padded`
            and `SOURCE_COLUMNS`.
        radius: Arcseconds within which rows are detections of one system.
        barred: Tests for the rows that must not be chosen.
    """

    scores: Stream
    radius: float
    barred: tuple[Test, ...] = ()

    @classmethod
    def open(cls, ranking: Ranking, radius: float) -> "Systems":
        """The rows of one model that have a score."""
        rows, roles = ranking.open("id", "source", "score", *_QUALITY_COLUMNS)
        ranking.require_ids(roles, "a list of candidates")
        rows = ranking.of_model(rows)
        names = {name: name for name in ("id", "ra", "dec", "score", "logit", *_QUALITY_COLUMNS)}
        names |= {name: name for name in SOURCE_COLUMNS}
        if roles["score"].lower() == "logit":  # A stored `score` is then the probability.
            names |= {"score": "catalog_score", "logit": "score"}
        names = {new: old for new, old in names.items() if old in rows.schema.names}
        schema = pa.schema([rows.schema.field(old).with_name(new) for new, old in names.items()])

        def scored(batch: pa.RecordBatch) -> pa.RecordBatch:
            is_scored = pc.and_(batch["id"].is_valid(), batch["score"].is_valid())
            batch = pa.record_batch([batch[old] for old in names.values()], schema)
            return batch.filter(is_scored) if is_scored.false_count else batch

        return cls(rows.map(scored, schema), radius)

    def without(self, objects: pa.Table, radius: float) -> "Systems":
        """Bar also the rows within `radius` arcseconds of `objects`."""
        index = Objects(objects)
        return replace(self, barred=(*self.barred, lambda rows: index.find(rows, radius) >= 0))

    def best(self, count: int) -> pa.Table:
        """The best detection of each of the `count` best systems, best first."""
        ranked = "logit" if "logit" in self.scores.schema.names else "score"
        return self._systems(count, lambda rows: np.asarray(rows[ranked]))

    def random(self, count: int, seed: int) -> pa.Table:
        """`count` systems, drawn by their ids alone: neither scores nor row order have a say."""
        salted = (seed + _CONTROL_SALT) % 2**64
        return self._systems(count, lambda rows: hash_ids(rows["id"].to_pylist(), salted) / 2**64)

    def companions(self, systems: pa.Table) -> list[list[str]]:
        """For each of `systems`, the ids of its other detections."""
        index, radius = Positions.of(systems), self.radius

        def find(batches: Batches) -> list[tuple[int, str]]:
            found: list[tuple[int, str]] = []
            for rows in batches:
                near = index.nearest(*sky(rows), radius)
                found += zip(
                    near[near >= 0].tolist(), rows["id"].filter(near >= 0).to_pylist(), strict=True
                )
            return found

        leaders = systems["id"].to_pylist()
        others: list[list[str]] = [[] for _ in leaders]
        for system, name in sorted({pair for task in self.scores.reduce(find) for pair in task}):
            if name != leaders[system]:
                others[system].append(name)
        return others

    def _systems(self, count: int, merit: Merit) -> pa.Table:
        if not count:
            return self.scores.schema.empty_table()
        # Merging shortens a pool, so take spare rows, and more if those were too few.
        size = 2 * count + 1_000
        while True:
            tops = self.scores.reduce(partial(_pool, size=size, merit=merit, barred=self.barred))
            pool = Top.merge(tops, self.scores.schema)
            # Another team's file may list an id twice.
            distinct = pool.filter(~pool["id"].to_pandas().duplicated().to_numpy())
            leaders = list(islice(Positions.of(distinct).leaders(self.radius), count))
            if len(leaders) == count or len(pool) < size:
                return distinct.take(pa.array(leaders, pa.int64()))
            size *= 8


def _pool(batches: Batches, size: int, merit: Merit, barred: tuple[Test, ...]) -> Top:
    top = Top(size)
    for batch in batches:
        # Matching is the dear part, so only the rows that could enter the pool are matched.
        rows = batch.filter(top.admits(merit(batch)))
        for is_barred in barred:
            rows = rows.filter(~is_barred(rows))
        top.add(rows, merit(rows))
    return top
