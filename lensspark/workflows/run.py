"""`run`: the one idempotent command for a scheduler."""

import json
import time
from collections import Counter
from datetime import UTC, datetime
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import PositiveFloat, PositiveInt, model_validator

from lensspark.console import note
from lensspark.errors import InputError, Status
from lensspark.files import output_path
from lensspark.models.store import load_model
from lensspark.settings import Overrides, Settings, override, read_yaml
from lensspark.spark.counting import NothingToEvaluate, rows_of_model
from lensspark.spark.failures import plain_errors
from lensspark.spark.ingestion.options import IngestOptions
from lensspark.spark.stream import Batches
from lensspark.spark.tables import open_table
from lensspark.storage.schemas import SCORES
from lensspark.workflows.evaluate import evaluate
from lensspark.workflows.ingest import run_ingest
from lensspark.workflows.score import run_score
from lensspark.workflows.summary import DEFAULT_PIECE_GB, Summary

_RANKED = pa.schema([SCORES.field(name) for name in ("id", "logit", "status", "model")])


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

    top, statuses = _survey_scores(search.scores, model.fingerprint, search.top)
    try:
        evaluation = dict(evaluate(search.scores, model=model, ratio=search.ratio))
    except NothingToEvaluate:
        evaluation = None
    summary = {
        "started": started.isoformat(timespec="seconds"),
        "seconds": round(time.monotonic() - clock, 2),
        "model": model.fingerprint,
        "counts": _count(steps, has_cut=bool(search.images)),
        "scored_per_second": round(steps[-1].tally.usable / sum(step.seconds for step in steps), 1),
        "unreadable_files": [reason for step in steps for reason in step.unreadable],
        "table": dict(statuses),
        "top": {"ids": top, "entered": _not_in(top, earlier), "left": _not_in(earlier, top)},
        "evaluation": evaluation,
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}")
    draft.write_text(json.dumps(summary, indent=2) + "\n")
    draft.replace(file)
    return summary


def _earlier_top(file: Path) -> list[str]:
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


def _survey_scores(scores: str, model: str, count: int) -> tuple[list[str], Counter[str]]:
    """The ids of a model's best scores, and all its rows by status."""

    def best(rows: pa.Table) -> pa.Table:
        scored = rows.filter(rows["logit"].is_valid())
        order = [("logit", "descending"), ("id", "ascending")]
        return scored.take(pc.select_k_unstable(scored, count, order)) if len(scored) else scored

    def summarise(batches: Batches) -> tuple[pa.Table, Counter[str]]:
        leaders, statuses = _RANKED.empty_table(), Counter[str]()
        for batch in batches:
            rows = pa.table(rows_of_model(batch, model, set()))
            leaders = best(pa.concat_tables([leaders, rows.cast(_RANKED)]))
            statuses.update(
                {
                    each["values"]: each["counts"]
                    for each in rows["status"].value_counts().to_pylist()
                }
            )
        return leaders, statuses

    tasks = open_table(scores, _RANKED.names).stream(_RANKED).reduce(summarise)
    leaders = best(pa.concat_tables([_RANKED.empty_table(), *(rows for rows, _ in tasks)]))
    return leaders["id"].to_pylist(), sum((statuses for _, statuses in tasks), Counter())
