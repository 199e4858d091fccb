"""`candidates`: the best systems that nobody has graded yet, as a list, a page or subjects."""

from collections.abc import Sequence
from os import PathLike
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from lensspark.catalog.consensus import Chosen
from lensspark.catalog.matching import SAME_OBJECT_ARCSEC, Objects, Positions, sky
from lensspark.catalog.writing import LIST_SUFFIXES, write_rows
from lensspark.console import note
from lensspark.errors import InputError
from lensspark.models.store import ModelLike, fingerprint_of
from lensspark.saving import output_path, refuse_overwriting
from lensspark.spark.catalogs import Sources, inputs_of
from lensspark.spark.failures import plain_errors
from lensspark.spark.inspection.labels import open_verdicts, read_places
from lensspark.spark.inspection.systems import SOURCE_COLUMNS, Systems
from lensspark.spark.measuring.rankings import Ranking
from lensspark.spark.tables import TableLike
from lensspark.stores import AnyPath

Place: TypeAlias = str | PathLike[str]

MOST_SYSTEMS = 1_000_000
MOST_STAMPS = 20_000


@plain_errors()
def candidates(
    scores: TableLike,
    *,
    out: Place | Sequence[Place] = (),
    top: int = 500,
    control: int = 0,
    labels: TableLike | None = None,
    known: Sources | None = None,
    exclude: Sources | None = None,
    radius: float = 5.0,
    model: ModelLike | None = None,
    cutouts: TableLike | None = None,
    score_col: str | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """List the best systems for inspection, one row for each, and return the list.

    Args:
        scores: A score table or DataFrame, or anyone's CSV, FITS or Parquet file of scores.
        out: Any of: a list (.csv, .fits, .parquet), a grading page (.html), and a folder of
            Zooniverse subjects (no suffix).
        top: How many systems to take by score.
        control: How many more to draw at random.
        labels: The label table. What it has graded is left out.
        known: Catalogues of known lenses, to be named beside their matches.
        exclude: Catalogues of other objects to leave out, such as a round that is still out.
        radius: Arcseconds within which detections, known lenses and graded objects are one system.
        model: A model, its folder, or the start of its fingerprint, if `scores` holds several.
        cutouts: The cutout table with the pixels. By default, the one that was scored.
        score_col: The column to rank by, where its name is not a usual one.
        seed: The same seed draws the same control sample.
    """
    outs = [out] if isinstance(out, str | PathLike) else out
    inputs = inputs_of(scores, labels, known, exclude, cutouts)
    paths = [_check_out(each, top + control, inputs) for each in outs]
    _check_numbers(top, control, radius)
    lenses = None if known is None else read_places(known)
    ranking = Ranking(scores, fingerprint_of(model), score_col)

    eligible, reach = Systems.open(ranking, radius), max(radius, SAME_OBJECT_ARCSEC)
    if labels is not None:
        eligible = eligible.without(open_verdicts(labels).graded, reach)
    if exclude is not None:
        eligible = eligible.without(read_places(exclude), reach)
    # The control is drawn first: one that avoided the top would hide a model's false positives.
    drawn = eligible.random(control, seed)
    best = eligible.without(drawn, radius).best(top)
    systems = pa.concat_tables([best, drawn])
    if not len(systems):
        raise InputError(f"{ranking} has no scored object that is not graded or excluded")
    if len(systems) < top + control:
        note(f"Only {len(systems):,} systems are left to inspect")

    merged = eligible.companions(systems)
    listed = pa.table(
        {
            "rank": pa.array([*range(1, len(best) + 1), *[None] * len(drawn)], pa.int64()),
            **{name: systems[name] for name in systems.column_names if name not in SOURCE_COLUMNS},
            "chosen": [Chosen.MODEL.value] * len(best) + [Chosen.RANDOM.value] * len(drawn),
            "detections": [1 + len(others) for others in merged],
            "merged": pa.array([others or None for others in merged], pa.list_(pa.string())),
            **({} if lenses is None else _name_known(systems, lenses, reach)),
        }
    )
    if shown := [path for path in paths if path.suffix.lower() not in LIST_SUFFIXES]:
        from lensspark.workflows.showing import show  # its imports would slow a plain list

        order = _mixed(len(best), len(drawn), seed)
        show(listed.take(order), systems, ranking, cutouts, shown)
    for path in set(paths) - set(shown):
        write_rows(listed.to_batches(), listed.schema, path)
    print(_describe(listed, outs))
    return listed.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)


def _check_out(out: Place, count: int, inputs: Sequence[object]) -> AnyPath:
    path = output_path(out)
    refuse_overwriting(path, inputs)
    if path.suffix.lower() not in (*LIST_SUFFIXES, ".html", ""):
        raise InputError(
            f"{out}: the name must end in {', '.join(LIST_SUFFIXES)} or .html, or have no suffix "
            "for a folder of Zooniverse subjects"
        )
    if path.exists() and path.is_dir() == bool(path.suffix):
        raise InputError(f"{out} is a {'folder' if path.suffix else 'file'}; choose another --out")
    if path.suffix.lower() == ".html" and count > MOST_STAMPS:
        raise InputError(
            f"{out} would show {count:,} stamps, and a page holds {MOST_STAMPS:,} at most; "
            "grade them in rounds"
        )
    return path


def _check_numbers(top: int, control: int, radius: float) -> None:
    if min(top, control) < 0 or not 0 < top + control <= MOST_SYSTEMS:
        raise InputError(
            f"top is {top} and control is {control}; neither can be negative, and together they "
            f"must be from 1 to {MOST_SYSTEMS:,}"
        )
    if not 0 < radius <= 600:
        raise InputError(f"radius is {radius}; give arcseconds, above 0 and up to 600")


def _name_known(systems: pa.Table, lenses: pa.Table, radius: float) -> dict[str, pa.Array]:
    found = Objects(lenses).find(systems, radius)
    _, arcseconds = Positions.of(lenses).match(*sky(systems), radius)
    return {
        "known": lenses["id"].take(pa.array(found, mask=found < 0)),
        "known_arcsec": pa.array(arcseconds, from_pandas=True),
    }


def _mixed(best: int, drawn: int, seed: int) -> np.typing.NDArray[np.intp]:
    """An order that shows the best first, with the control sample hidden evenly among them."""
    is_drawn = np.random.default_rng(seed % 2**64).permutation(best + drawn) >= best
    return np.argsort(np.argsort(is_drawn, kind="stable"))


def _describe(listed: pa.Table, outs: Sequence[Place]) -> str:
    drawn, merged = listed["rank"].null_count, sum(listed["detections"].to_pylist()) - len(listed)
    lines = [f"Listed {len(listed):,} systems" + f" in {', '.join(map(str, outs))}" * bool(outs)]
    lines.append(f"  {len(listed) - drawn:,} by score and {drawn:,} at random")
    if merged:
        lines.append(f"  {merged:,} more detections were merged into them")
    if "known" in listed.column_names:
        lines.append(f"  {len(listed) - listed['known'].null_count:,} are known lenses")
    return "\n".join(lines)
