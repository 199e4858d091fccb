"""Bringing a table of cutouts, or of their scores, up to date with a plan."""

from collections.abc import Callable, Mapping
from contextlib import suppress

import pyarrow as pa
from pyspark.sql import functions as F

from lensspark.errors import InputError
from lensspark.files import find_files
from lensspark.models.scoring import INPUT
from lensspark.spark.cutouts import sample_layouts
from lensspark.spark.ingestion.counters import refuse_second_ids
from lensspark.spark.ingestion.plan import Plan
from lensspark.spark.outputs.base import Output
from lensspark.spark.outputs.pending import Pending, find_pending, to_write
from lensspark.spark.outputs.pieces import Piece
from lensspark.spark.packing import PACKED
from lensspark.spark.stream import Stream
from lensspark.spark.tables import Table
from lensspark.storage.pending import Action, Place, Rule
from lensspark.storage.schemas import CUTOUTS, SCORES, STORED, widen

_COMPARED_BYTES = 2**20  # A file may be a stack of many gigabytes.


def update_from_plan(
    plan: Plan,
    output: Output,
    settings: Mapping[str, str | int] | None = None,
    finish: Callable[[Stream], Stream] = lambda rows: rows,
) -> None:
    """Read what `output` lacks of `plan`, and commit it a piece at a time.

    Args:
        settings, finish: For a score table: how the cutouts are scored, and the step that does it.
    """
    out = output.location.text
    if output.stored is None and plan.pieces == 1:
        output.write([Piece([finish(plan.read(plan.objects, plan.schema))])])
        return
    if output.stored:
        refuse_second_ids(plan.objects, output.stored)
    objects, stated, packing = plan.objects, plan.stated, plan.packing
    if settings:
        schema, facts = CUTOUTS.append(INPUT.field("host_id")), ["label"]
        others = {PACKED.name, *plan.schema.names} - set(schema.names)
        objects = objects.drop(*others).withColumns({n: F.lit(v) for n, v in settings.items()})
    else:
        stored = output.stored.schema if output.stored else plan.schema
        # To Spark and Delta, names that differ only in letter case are one column.
        spelled = {name.lower(): name for name in (*plan.schema.names, *stored.names)}
        objects = objects.toDF(*(spelled.get(name.lower(), name) for name in objects.columns))
        packing = packing.respelled(spelled)
        offered = pa.schema(each.with_name(spelled[each.name.lower()]) for each in plan.schema)
        schema, stated = widen(stored, offered, out), {spelled[name.lower()] for name in stated}
        facts = ["label", "group", *(name for name in schema.names if name not in CUTOUTS.names)]
    rule = Rule(facts, stated, list(settings or ()))
    planned = packing.unpack(Stream.of(objects))
    with find_pending(planned, output, SCORES if settings else schema, rule) as pending:
        # If no sampled image could be read, the options may be wrong for all of them.
        output.is_vouched &= bool(plan.layouts)
        if output.stored and pending.count(lambda k: k.action in (Action.ADD, Action.REPLACE)):
            if not settings:
                _refuse_mixed_shapes(plan, output.stored, pending)
            _refuse_namesakes(pending, out)
        flagged = schema.append(STORED)
        output.write(
            pending.pieces(lambda rows: [finish(plan.read(to_write(rows).frame(), flagged))])
        )


def _refuse_mixed_shapes(plan: Plan, stored: Table, pending: Pending) -> None:
    if uncut := pending.count(lambda kind: kind.is_uncut):
        held = {layout.shape for layout in sample_layouts(stored)}
        new = {layout.shape for layout in plan.layouts}
        if held and new and not held & new:
            raise InputError(
                f"{stored} holds cutouts shaped {min(held)} (band, y, x), and {uncut:,} of them "
                f"would stay beside new ones shaped {min(new)}; give the same --size and --bands, "
                "cut all its objects again, or choose another --out"
            )


def _refuse_namesakes(pending: Pending, out: str) -> None:
    """With no positions, only their files can tell two sets of stamps that both count from 0."""
    shared = pending.count(lambda kind: kind.place)
    unplaced = pending.count(lambda k: k.place == Place.UNKNOWN and k.action == Action.REPLACE)
    if unplaced > shared / 2:
        row = pending.example("_action", Action.REPLACE)
        new, old = row["file"], row["_stored_file"]
        if new and old and _differ(new, old):
            raise InputError(
                f"{unplaced:,} stamps would replace others of the same names in {out}, as {new} "
                f"would {old}; rename them, or choose another --out, or, if they are new versions, "
                "move the earlier files away"
            )


def _differ(*paths: str) -> bool:
    """False if either is gone."""
    with suppress(InputError):
        one, other = (find_files([path], ())[0] for path in paths)
        with one.open() as left, other.open() as right:
            return one.size != other.size or left.read(_COMPARED_BYTES) != right.read(
                _COMPARED_BYTES
            )
    return False
