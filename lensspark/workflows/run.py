"""`run`: the one idempotent command for a scheduler."""

import json
import time
from datetime import UTC, datetime
from functools import partial
from os import PathLike
from typing import Any, Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lensspark.console import note
from lensspark.errors import InputError, Status
from lensspark.models.store import load_model
from lensspark.saving import output_path, replacing
from lensspark.settings import Overrides, Settings, override, read_yaml
from lensspark.spark.failures import plain_errors
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.measuring.counting import Census, Shortlist, evaluate_stream, take_census
from lensspark.spark.measuring.rankings import Ranking
from lensspark.spark.outputs.base import Output
from lensspark.spark.stream import Stream
from lensspark.stores import AnyPath
from lensspark.workflows import DEFAULT_PIECE_GB
from lensspark.workflows.ingest import run_ingest
from lensspark.workflows.score import run_score
from lensspark.workflows.summary import Summary


class Search(Settings):
    """A search's configuration. conf/search.yml explains each key."""

    images: str | list[str] | None = None
    catalog: str | list[str] | None = None
    ingest: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    cutouts: str | None = None
    model: str
    scores: str
    rotations: Literal[1, 4] = 4
    ratio: PositiveFloat | None = None
    top: PositiveInt = 100
    summary: str
    piece_gb: PositiveFloat = DEFAULT_PIECE_GB
    keep_days: NonNegativeFloat | None = None

    @field_validator("keep_days", mode="before")
    @classmethod
    def _refuse_flag(cls, days: Any) -> Any:
        if isinstance(days, bool):  # `false` would pass for 0, which deletes the most.
            raise ValueError("give a number of days, or leave it out to delete nothing")
        return days

    @model_validator(mode="after")
    def _check_inputs(self) -> "Search":
        if not (self.images or self.cutouts):
            raise ValueError("give `images` to cut, or a `cutouts` table to score")
        IngestOptions.resolve(self.ingest)
        return self


@plain_errors()
def run(config: str | PathLike[str], *, set: Overrides = ()) -> dict[str, Any]:
    """Ingest, score and evaluate what is new. Writes the summary as JSON, and returns it.

    Args:
        config: A YAML file like conf/search.yml. Paths in it are from the working directory.
        set: Settings to change: `{"model": "models/v2"}` or `["model=models/v2"]`.
    """
    search = Search.parse(override(read_yaml(config), set), str(config))
    model = load_model(search.model)
    file = output_path(search.summary)
    earlier = _earlier_top(file)
    started, clock = datetime.now(UTC), time.monotonic()

    images = {"catalog": search.catalog, **search.ingest}
    score = partial(
        run_score,
        model=model,
        out=search.scores,
        rotations=search.rotations,
        piece_gb=search.piece_gb,
    )
    steps = []
    if search.images and search.cutouts:
        steps.append(
            run_ingest(search.images, out=search.cutouts, piece_gb=search.piece_gb, **images)
        )
        note(str(steps[0]))
    steps.append(score(search.cutouts) if search.cutouts else score(search.images or [], **images))
    note(str(steps[-1]))

    tables = {"cutouts": steps[0], "scores": steps[-1]} if len(steps) > 1 else {"scores": steps[0]}
    old_files = {
        name: _tidy(step.output, search.keep_days, compacts=name == "scores")
        for name, step in tables.items()
    }
    census, top, evaluation = _review(search, model.fingerprint, steps[0].rejected)
    summary = {
        "started": started.isoformat(timespec="seconds"),
        "seconds": round(time.monotonic() - clock, 2),
        "model": model.fingerprint,
        "counts": _count(steps, has_cut=bool(search.images)),
        "rows": {name: _changes(step) for name, step in tables.items()},
        "old_files": old_files,
        "scored_per_second": round(steps[-1].tally.usable / sum(step.seconds for step in steps), 1),
        "unreadable_files": [reason for step in steps for reason in step.unreadable],
        "table": dict(census.statuses),
        "top": {"ids": top, "entered": _not_in(top, earlier), "left": _not_in(earlier, top)},
        "evaluation": evaluation,
    }
    with replacing(file) as draft:
        draft.write_text(json.dumps(summary, indent=2) + "\n")
    return summary


def _earlier_top(file: AnyPath) -> list[str]:
    """The last finished run's list, so that a killed run in between hides no change."""
    try:
        return list(json.loads(file.read_bytes())["top"]["ids"]) if file.exists() else []
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{file} is not a run's summary; move it, or change `summary`") from None


def _not_in(ids: list[str], others: list[str]) -> list[str]:
    known = frozenset(others)
    return [each for each in ids if each not in known]


def _count(steps: list[Summary], has_cut: bool) -> dict[str, int]:
    scored = steps[-1].tally
    off_tiles = scored.statuses[Status.OFF_TILES]
    return {
        "cut": steps[0].tally.usable if has_cut else 0,
        "off_tiles": off_tiles,
        "unusable": scored.total - scored.usable - off_tiles,
        "scored": scored.usable,
        "up_to_date": steps[-1].up_to_date,
    }


def _changes(step: Summary) -> dict[str, int]:
    return {name: getattr(step.changes, name) for name in ("added", "replaced", "removed")}


def _tidy(output: Output, keep_days: float | None, compacts: bool) -> dict[str, int] | None:
    if (sizes := output.tidy(keep_days, compacts)) is None:
        return None
    deleted, kept = sizes
    if deleted:
        note(f"Deleted {deleted / 1e6:,.2f} MB of old files from {output.location.text}")
    if kept:
        remedy = (
            "set `keep_days` to free them" if keep_days is None else "they are too recent to go"
        )
        note(f"Old files take {kept / 1e6:,.2f} MB in {output.location.text}; {remedy}")
    return {"deleted_bytes": deleted, "kept_bytes": kept}


def _review(
    search: Search, model: str, rejected: DataFrame | None
) -> tuple[Census, list[str], dict[str, Any] | None]:
    """One pass for the top and the statuses, and a second only if there are labels to count."""
    ranking, shortlists = Ranking(search.scores, model), {"top": Shortlist(search.top)}
    rows, _ = ranking.open("id", "status", "brightness")
    census = take_census(rows, str(ranking), model, shortlists)
    top = census.shortlists["top"]
    # Rows that an earlier, looser selection let in stay in the table, but not in the top.
    if (
        rejected is not None
        and not rejected.where(F.col("id").isin(top["id"].to_pylist())).isEmpty()
    ):
        selected = Stream.of(rows.where("model", [model]).frame().join(rejected, "id", "left_anti"))
        top = take_census(selected, str(ranking), None, shortlists).shortlists["top"]
    evaluation = None
    if census.lenses and census.non_lenses:
        rows, _ = ranking.open("brightness")
        evaluation = dict(evaluate_stream(rows, str(ranking), search.ratio, model, census))
    return census, top["id"].to_pylist(), evaluation
