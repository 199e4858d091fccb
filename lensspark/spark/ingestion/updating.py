"""Bringing a table of cutouts, or of their scores, up to date with a plan."""

from collections.abc import Callable, Mapping
from contextlib import suppress

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from xxhash import xxh32_intdigest

from lensspark.errors import InputError
from lensspark.files import find_files
from lensspark.models.scoring import INPUT
from lensspark.spark.cutouts import sample_layouts
from lensspark.spark.ingestion.plan import Plan
from lensspark.spark.outputs.base import Output, Piece
from lensspark.spark.outputs.pending import Pending, find_pending, to_write
from lensspark.spark.stream import Stream
from lensspark.spark.tables import Table, quoted
from lensspark.storage.pending import Action, Place, Rule
from lensspark.storage.recipes import OPTIONS_SHIFT, PATH_BITS, ROW_RECIPE
from lensspark.storage.schemas import CUTOUTS, IF_ABSENT, SCORES, widen


def update_from_plan(
    plan: Plan,
    output: Output,
    pixel_recipe: str,
    settings: Mapping[str, str | int] | None = None,
    finish: Callable[[Stream], Stream] = lambda rows: rows,
) -> None:
    """Read what `output` lacks of `plan`, and commit it a piece at a time.

    Args:
        pixel_recipe: Text that changes with any option that changes pixels.
        settings, finish: For a score table: how the cutouts are scored, and the step that does it.
    """
    out = output.location.text
    objects = _with_recipes(plan, pixel_recipe, out)
    if output.stored is None and plan.pieces == 1:
        output.write([Piece([finish(plan.read(objects.drop(ROW_RECIPE), plan.schema))])])
        return
    stated = plan.stated
    if settings:
        schema, facts = CUTOUTS.append(INPUT.field("host_id")), ["label"]
        others = set(plan.schema.names) - set(schema.names)
        objects = objects.drop(*others).withColumns({n: F.lit(v) for n, v in settings.items()})
    else:
        stored = output.stored.schema if output.stored else plan.schema
        # To Spark and Delta, names that differ only in letter case are one column.
        spelled = {name.lower(): name for name in (*plan.schema.names, *stored.names)}
        objects = objects.toDF(*(spelled.get(name.lower(), name) for name in objects.columns))
        offered = pa.schema(each.with_name(spelled[each.name.lower()]) for each in plan.schema)
        schema, stated = widen(stored, offered, out), {spelled[name.lower()] for name in stated}
        facts = ["label", "group", *(name for name in schema.names if name not in CUTOUTS.names)]
    rule = Rule(facts, stated, list(settings or ()))
    with find_pending(Stream.of(objects), output, SCORES if settings else schema, rule) as pending:
        # If no sampled image could be read, the options may be wrong for all of them.
        output.is_vouched &= bool(plan.layouts)
        if (
            output.stored
            and not settings
            and pending.count(lambda k: k.action in (Action.ADD, Action.REPLACE))
        ):
            _refuse_mixed_shapes(plan, output.stored, pending)
            _refuse_namesakes(pending, out)
        flagged = schema.append(IF_ABSENT)
        output.write(
            pending.pieces(lambda rows: [finish(plan.read(to_write(rows).frame(), flagged))])
        )


def _with_recipes(plan: Plan, pixel_recipe: str, out: str) -> DataFrame:
    """Add the numbers that `lensspark.storage.recipes` describes."""

    def hashed(*columns: Column, bits: int = PATH_BITS) -> Column:
        return F.shiftrightunsigned(F.xxhash64(*columns, F.lit(pixel_recipe)), 64 - bits)

    # Below each folder above the table, a path is written as from the table.
    relative = F.col("file")
    for steps, above in reversed(list(enumerate(_folders_above(out), 1))):
        below = F.concat(F.lit("../" * steps), F.substr("file", F.lit(len(above) + 2)))
        relative = F.when(F.col("file").startswith(f"{above}/"), below).otherwise(relative)
    options = xxh32_intdigest(pixel_recipe.encode()) >> 17 << OPTIONS_SHIFT
    absolute, movable = (hashed(path, F.col("_version")) for path in (F.col("file"), relative))
    stored = sorted(name for name in plan.objects.columns if name[0] != "_" and name != "image")
    row = hashed(F.to_json(F.struct(*map(quoted, stored), "_version")), bits=OPTIONS_SHIFT)
    recipe = F.shiftleft(absolute, PATH_BITS) + movable
    return plan.objects.withColumns({"recipe": recipe + options, ROW_RECIPE: row + options})


def _folders_above(location: str) -> list[str]:
    """Nearest first, without the root."""
    parts = location.split("/")
    return ["/".join(parts[:count]) for count in range(len(parts) - 1, 1, -1)]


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
            return one.size != other.size or left.read() != right.read()
    return False
