"""Random histories of a search, played against plain dictionaries. The rows must always agree.

LENSSPARK_TEST_HISTORIES=20 plays that many on each kind of storage.
"""

import os
import random
from contextlib import suppress
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable

from lensspark.spark.outputs.merging import MergingOutput
from lensspark.spark.tables import open_table
from lensspark.storage import commits
from lensspark.stores import delta_options, filesystem
from lensspark.workflows.ingest import run_ingest
from lensspark.workflows.score import run_score
from tests.s3 import s3_bucket, s3_environment  # noqa: F401
from tests.toys import SIZE, pixels_of, read, toy_model, write_tile

FIELDS = {"north": 10.0, "south": 20.0}
OBJECTS = {f"{field}{n}": (field, 40 + 20 * n) for field in FIELDS for n in range(10)}
MODELS = {model.fingerprint: model for model in (toy_model(0), toy_model(1))}
STEPS = ["ingest", "relabel", "observe_again", "delete", "move", "optimise", "vacuum", "interrupt"]
STEPS += ["score_table"] * 3 + ["score_frame", "score_tiles"]
UNSTATED = object()
SLOW_KINDS = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("bucket", "named")]
OTHER_BUCKETS = os.environ.get("LENSSPARK_TEST_BUCKETS", "").split()


class Row(NamedTuple):
    """`pixels` is a stamp's bytes, or None off the tiles. A score has its table's `origin`."""

    pixels: bytes | None
    label: int | None
    origin: str | None = None


def offer(stored, key, pixels, label, origin=None):
    """The whole rule: absence never replaces a value."""
    old = stored.get(key, Row(None, None))
    is_new = key not in stored or pixels not in (None, old.pixels)
    label = old.label if label is UNSTATED else label
    stored[key] = Row(pixels, label, origin) if is_new else old._replace(label=label)


class Folders:
    def __init__(self, root):
        self.root = root

    def new_name(self):
        return f"{self.root}/{uuid4().hex[:8]}"

    def read(self, name):
        return read(name)

    def delete(self, name, condition):
        self._log(name).delete(condition)

    def optimise(self, name):
        self._log(name).optimize.compact()

    def vacuum(self, name):
        self._log(name).vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)

    def move(self, name, to):
        store, path = filesystem(name)
        for file in store.find(path):
            moved = filesystem(to)[1] + file.removeprefix(path)
            store.makedirs(moved.rpartition("/")[0], exist_ok=True)
            store.mv(file, moved)

    def _log(self, name):
        return DeltaTable(name, storage_options=delta_options(name))


class Catalogue:
    def __init__(self, spark, warehouse):
        self.spark, self.schema = spark, f"history_{uuid4().hex[:8]}"
        spark.sql(f"CREATE SCHEMA {self.schema} LOCATION '{warehouse}'")
        spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")

    def new_name(self):
        return f"{self.schema}.t{uuid4().hex[:8]}"

    def read(self, name):
        return self.spark.table(name).toArrow().to_pandas(integer_object_nulls=True)

    def delete(self, name, condition):
        self.spark.sql(f"DELETE FROM {name} WHERE {condition}")

    def optimise(self, name):
        self.spark.sql(f"OPTIMIZE {name}")

    def vacuum(self, name):
        self.spark.sql(f"VACUUM {name} LITE RETAIN 0 HOURS")

    def move(self, name, to):
        self.spark.sql(f"ALTER TABLE {name} RENAME TO {to}")


class Search:
    """Two fields, two cutout tables and one score table: as stored, and as they should be."""

    def __init__(self, storage, folder, seed, monkeypatch):
        self.storage, self.folder, self.monkeypatch = storage, folder, monkeypatch
        self.random = random.Random(seed)
        self.names = {table: storage.new_name() for table in ("a", "b", "scores")}
        self.expected = {table: {} for table in self.names}
        self.labels = {name: self.random.choice([0, 1]) for name in OBJECTS}
        self.stamps, self.places, self.is_interrupted = {}, {}, False
        for field in FIELDS:
            self.observe(field)
        self.ingest("a", ["north"])
        self.ingest("b", ["south"])
        self.score_table()

    def observe(self, field):
        file, seed = self.folder / f"{field}.fits", self.random.getrandbits(32)
        pixels, wcs = write_tile(file, ra=FIELDS[field], seed=seed)
        for name, (home, x) in OBJECTS.items():
            if home == field:
                self.places[name] = wcs.pixel_to_world_values(x - 0.4, 99.6)
                half = SIZE // 2
                self.stamps[name] = pixels[100 - half : 100 + half, x - half : x + half].tobytes()

    def observe_again(self):
        self.observe(field := self.random.choice(list(FIELDS)))
        self.ingest(fields=[field])

    def relabel(self):
        for name in self.random.sample([name for name in OBJECTS if name[-1] != "0"], 9):
            self.labels[name] = self.random.choice([0, 1, None, None])
        self.ingest(has_labels=True)

    def ingest(self, table=None, fields=None, has_labels=None):
        table = table or self.random.choice("ab")
        tiles, options, offered = self._cut(fields, has_labels)
        after = dict(self.expected[table])
        for name, row in offered.items():
            offer(after, name, *row)
        self._run(table, after, lambda out: run_ingest(tiles, out=out, **options))

    def score_tiles(self):
        tiles, options, offered = self._cut(None, None)
        self._score(tiles, offered, **options)

    def score_table(self):
        table = self.random.choice("ab")
        self._score(self.names[table], self.expected[table], table)

    def score_frame(self):
        table = self.random.choice("ab")
        rows = self.expected[table]
        chosen = {self._usable(table), *self.random.sample(sorted(rows), len(rows) // 2)}
        frame = open_table(self.names[table]).published()
        self._score(frame.where(frame.id.isin(*chosen)), {name: rows[name] for name in chosen}, "")

    def delete(self):
        table = self.random.choice(list(self.names))
        rows = self.expected[table]
        ids = {key[1] for key in rows} if table == "scores" else set(rows) - {self._usable(table)}
        gone = self.random.sample(sorted(ids), min(4, len(ids) - 1))
        self.storage.delete(self.names[table], f"id IN ({', '.join(map(repr, ['', *gone]))})")
        for key in [key for key in rows if (key[1] if table == "scores" else key) in gone]:
            del rows[key]
        self.check(table)

    def move(self):
        table, name = self.random.choice(list(self.names)), self.storage.new_name()
        self.storage.move(self.names[table], name)
        self.names[table] = name

    def optimise(self):
        self.storage.optimise(self.names[self.random.choice(list(self.names))])

    def vacuum(self):
        self.storage.vacuum(self.names[self.random.choice(list(self.names))])

    def interrupt(self):
        self.is_interrupted = True
        self.random.choice([self.observe_again, self.score_tiles, self.score_table])()

    def check(self, table, *allowed):
        """Each key has one row or none, as in one of the `allowed` states."""
        allowed, rows = allowed or [self.expected[table]], self.storage.read(self.names[table])
        keys = list(zip(rows.model, rows.id, strict=True)) if table == "scores" else list(rows.id)
        assert len(set(keys)) == len(keys)
        found = dict(zip(keys, rows.itertuples(), strict=True))
        for key in {*found, *allowed[0], *allowed[-1]}:
            assert any(agree(key, found.get(key), each.get(key)) for each in allowed), (table, key)

    def _usable(self, table):
        return min(name for name, row in self.expected[table].items() if row.pixels)

    def _cut(self, fields, has_labels):
        """Tiles, options that list some of the objects, and what those offer."""
        fields = fields or self.random.sample(list(FIELDS), self.random.choice([1, 1, 2]))
        has_labels = has_labels or self.random.random() < 0.6
        listed = sorted({f"{fields[0]}0", *self.random.sample(list(OBJECTS), 15)})
        catalog = pd.DataFrame([(n, *self.places[n]) for n in listed], columns=["id", "ra", "dec"])
        if has_labels:
            catalog["grade"] = [{0: "X", 1: "A", None: "C"}[self.labels[n]] for n in listed]
        catalog.to_csv(file := self.folder / "catalog.csv", index=False)
        offered = {
            name: (
                self.stamps[name] if OBJECTS[name][0] in fields else None,
                self.labels[name] if has_labels else UNSTATED,
            )
            for name in listed
        }
        tiles = [self.folder / f"{field}.fits" for field in fields]
        return tiles, {"catalog": file, "size": SIZE}, offered

    def _score(self, source, offered, table=None, **options):
        """`table` is "" for a DataFrame, and None for tiles."""
        model, after = self.random.choice(list(MODELS)), dict(self.expected["scores"])
        has_labels = any(row[1] is not None for row in offered.values())
        for name, (pixels, label, *_) in offered.items():
            old = after.get((model, name), Row(None, None))
            is_outranked = old.pixels and not pixels and old.origin != table
            if table is not None and (is_outranked or not has_labels):
                label = UNSTATED
            offer(after, (model, name), pixels, label, table or None)
        for key, row in list(after.items()):
            if table and (key[0], row.origin) == (model, table) and key[1] not in offered:
                del after[key]
        options["model"] = MODELS[model]
        self._run("scores", after, lambda out: run_score(source, out=out, **options))

    def _run(self, table, after, verb):
        before, name = self.expected[table], self.names[table]
        if self.is_interrupted:
            self.is_interrupted = False
            with self.monkeypatch.context() as patch, suppress(KeyboardInterrupt):
                is_late = self.random.random() < 0.5
                patch.setattr(commits, "commit", interrupting(commits.commit, is_late))
                patch.setattr(MergingOutput, "_merge", interrupting(MergingOutput._merge, is_late))
                verb(name)
            self.check(table, before, after)
            verb(name)
        else:
            changes = verb(name).changes
            shared = before.keys() & after.keys()
            assert (changes.added, changes.removed) == (
                len(after) - len(shared),
                len(before) - len(shared),
            )
            assert sum(before[key] != after[key] for key in shared) <= changes.replaced
        self.expected[table] = after
        self.check(table)


def interrupting(commit, is_late):
    def interrupted(*arguments):
        if is_late:
            commit(*arguments)
        raise KeyboardInterrupt

    return interrupted


def agree(key, found, expected):
    if found is None or expected is None:
        return found is None and expected is None
    if (found.label, found.status) != (expected.label, "ok" if expected.pixels else "off_tiles"):
        return False
    if expected.pixels is None or isinstance(key, str):
        return expected.pixels is None or pixels_of(found.image).tobytes() == expected.pixels
    stamp = np.frombuffer(expected.pixels, np.float32).reshape(SIZE, SIZE)
    return found.score == pytest.approx(MODELS[key[0]].predict(stamp)[0], rel=1e-5)


@pytest.mark.parametrize("seed", range(int(os.environ.get("LENSSPARK_TEST_HISTORIES", "1"))))
@pytest.mark.parametrize("kind", ["disk", *SLOW_KINDS, *OTHER_BUCKETS])
def test_the_rows_always_agree(spark, tmp_path, monkeypatch, request, kind, seed):
    if kind == "named":
        storage = Catalogue(spark, tmp_path / "warehouse")
    elif kind == "bucket":
        storage = Folders(request.getfixturevalue("s3_bucket"))
    else:
        storage = Folders(tmp_path if kind == "disk" else kind)
    search = Search(storage, tmp_path, f"{kind}{seed}", monkeypatch)
    steps = STEPS * (1 if kind == "named" else 2)
    for step in [*search.random.sample(steps, len(steps)), "score_table"]:
        print(step)
        # Small jobs take the other executor when no session is running.
        has_session = kind == "named" or search.random.random() < 0.3
        monkeypatch.setattr("lensspark.spark.stream.has_session", lambda on=has_session: on)
        getattr(search, step)()
    for table in search.names:
        search.check(table)
