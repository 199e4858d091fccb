"""Streams of mock cutouts. A row depends on its seed and number, not on the task that makes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lensspark.batches import Batches, Lookup
from lensspark.catalog.splits import find_families, hash_ids
from lensspark.errors import Status, Unusable
from lensspark.imaging.arrow import unpack
from lensspark.imaging.cutouts import Cutouts
from lensspark.sim.mocks import draw_mocks
from lensspark.sim.painting import Method, paint_arcs, real_source_ids
from lensspark.sim.survey import MockSurvey
from lensspark.sim.truth import TRUTH, truth_columns, truth_table
from lensspark.spark.ingestion.plan import cutout_schema
from lensspark.spark.session import count_cores
from lensspark.spark.stream import Stream, deal
from lensspark.spark.tables import Table
from lensspark.storage.rows import cutout_rows
from lensspark.storage.schemas import assemble, cutout_columns
from lensspark.storage.writing import BATCH_BYTES

MOCKS = cutout_schema(pa.schema([*cutout_columns("host_id"), *TRUTH]))

_HOST = cutout_columns("id", "ra", "dec", "group", "padded", "image")
_NO_ARC = Unusable(Status.NO_ARC, "no source made a visible arc around this host")
_SOURCE_POOLS = 20
_NEIGHBOUR_ARCSEC = 10.0
# What a mock counts for when work is divided: 4,000 take one core as long as Java takes to start.
_COST_BYTES = 1 << 16


def stream_mocks(survey: MockSurvey, count: int, seed: int, recipe: int) -> Stream:
    """`count` whole mocks, as rows of `MOCKS`."""
    step = max(1, BATCH_BYTES // survey.layout.nbytes)

    def draw(numbers: Sequence[int]) -> Batches:
        for start in range(0, len(numbers), step):
            batch = numbers[start : start + step]
            cutouts, truth = draw_mocks(survey, seed, batch)
            objects = {"id": [f"mock-{seed}-{n}" for n in batch], "recipe": [recipe] * len(batch)}
            yield from _rows(pa.record_batch(objects), cutouts, truth_table(truth))

    return Stream.spread(partial(deal, range(count)), draw, MOCKS, count * _COST_BYTES)


@dataclass(frozen=True)
class Painting:
    """How to paint.

    Attributes:
        columns: The hosts' column for any of `velocity_dispersion`, `z_lens` and `seeing`.
    """

    survey: MockSurvey
    method: Method
    seed: int
    recipe: int
    columns: Mapping[str, str]


def stream_painted(table: Table, hosts: pa.Table, count: int, painting: Painting) -> Stream:
    """`count` rows of `MOCKS`: hosts as they are, each once at most, and copies with arcs.

    The first hosts are both left bare and painted, so nothing but the arc tells the classes apart.
    """
    bare = min(len(hosts), round(count * (1 - painting.survey.lens_share)))
    places = np.arange(len(hosts))
    jobs = {
        "id": hosts["id"].combine_chunks(),
        "_first_copy": np.where(places < bare, 0, 1),
        "_last_copy": (count - bare - places + len(hosts) - 1) // len(hosts),
        "_family": _name_families(hosts),
    }
    measured = [pa.field(name, pa.float64()) for name in set(painting.columns.values())]
    listed = pa.table(jobs)
    schema = pa.schema([*_HOST, *measured, *listed.drop_columns("id").schema])
    # Painting costs far more than a shuffle, and the hosts may all lie in one file.
    chosen = table.look_up(Lookup(listed), schema).frame().repartition(count_cores())
    return Stream.of(chosen).then(partial(_paint_hosts, painting=painting), MOCKS)


def _name_families(hosts: pa.Table) -> NDArray[np.int64]:
    """A number that related hosts share, whatever the seed.

    They draw on one pool of real sources, so that a split by host splits those too.
    """
    families = find_families(hosts, _NEIGHBOUR_ARCSEC)
    names = np.full(len(hosts), np.iinfo(np.int64).max)
    np.minimum.at(names, families, hash_ids(hosts["id"].to_pylist()).view(np.int64))
    return names[families]


def _paint_hosts(batches: Batches, painting: Painting) -> Batches:
    for batch in batches:
        for rows, cutouts in unpack(batch["image"]):
            if isinstance(cutouts, Unusable):
                raise cutouts
            hosts = batch.drop_columns("image").take(rows)
            first, last = hosts["_first_copy"].to_numpy(), hosts["_last_copy"].to_numpy()
            for copy in range(first.min(), last.max() + 1):
                due = np.flatnonzero((first <= copy) & (copy <= last))
                pixels = Cutouts(cutouts.pixels[due], cutouts.layout)
                yield from _paint_copy(hosts.take(due), pixels, copy, painting)


def _paint_copy(hosts: pa.RecordBatch, cutouts: Cutouts, copy: int, painting: Painting) -> Batches:
    """Copy 0 is the bare host."""
    names = [f"{host}+{painting.method}-{painting.seed}-{copy}" for host in hosts["id"].to_pylist()]
    truth = truth_columns([{"label": 0, "kind": "host"}] * len(hosts))
    if copy:
        known = {
            name: hosts[column].to_numpy(zero_copy_only=False)
            for name, column in painting.columns.items()
        }
        sources = real_source_ids(painting.survey) if painting.method == "s1" else []
        pools = min(_SOURCE_POOLS, len(sources))
        allowed = [sources[name % pools :: pools] for name in hosts["_family"].to_pylist() if pools]
        cutouts, truth = paint_arcs(
            cutouts,
            painting.survey,
            painting.method,
            hash_ids(names),
            source_ids=allowed or None,
            **known,
        )
    objects = hosts.set_column(0, "id", pa.array(names)).append_column("host_id", hosts["id"])
    objects = objects.append_column("recipe", pa.repeat(painting.recipe, len(hosts)))
    has_arc = truth["label"] == 1 if copy else np.ones(len(hosts), bool)
    yield from cutout_rows(MOCKS, objects.filter(~has_arc), _NO_ARC)
    painted = Cutouts(cutouts.pixels[has_arc], cutouts.layout)
    yield from _rows(objects.filter(has_arc), painted, truth_table(truth).filter(has_arc))


def _rows(objects: pa.RecordBatch, cutouts: Cutouts, truth: pa.Table) -> Batches:
    known = {name: truth[name].combine_chunks() for name in truth.column_names}
    return cutout_rows(MOCKS, assemble(MOCKS, objects, known), cutouts)
