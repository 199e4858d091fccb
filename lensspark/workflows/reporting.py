"""Gathering a report's examples: one more pass over the scores, and a few dozen stamps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pyarrow as pa

from lensspark import __version__
from lensspark.errors import InputError
from lensspark.imaging.arrow import digests, unpack
from lensspark.imaging.cutouts import Cutouts, Floats
from lensspark.metrics.evaluation import Evaluation
from lensspark.metrics.yields import Sky
from lensspark.models.base import Model
from lensspark.models.measuring import misfit
from lensspark.report import sight, stamps
from lensspark.report.page import Example, Report
from lensspark.spark.cutouts import open_cutouts
from lensspark.spark.failures import plain_errors
from lensspark.spark.inspection.fetching import stream_images
from lensspark.spark.measuring.counting import Census, Shortlist, flags, take_census
from lensspark.spark.measuring.rankings import Ranking
from lensspark.spark.tables import Table, TableLike
from lensspark.storage.schemas import cutout_columns

_TOP = "Top"
_TOP_COUNT, _PANEL_COUNT, _REFERENCE_COUNT = 24, 4, 64
_BORDERLINE_COMPLETENESS = 0.8  # As in the HOG paper's Figure 11.
_FALSE_POSITIVES = "False positives: the highest non-lenses"
_TRUE_NEGATIVES = "True negatives: the lowest non-lenses"


@dataclass(frozen=True)
class _Pixels:
    """The listed objects' stamps by id, the tables that they are from, and any complaint."""

    by_id: Mapping[str, Cutouts]
    tables: Sequence[Table]
    note: str | None


def draw_report(
    ranking: Ranking,
    evaluation: Evaluation | str,
    sky: Sky,
    model: Model | None,
    cutouts: TableLike | None,
) -> Report:
    """The report of a ranking. `evaluation` is its figures, or why it has none."""
    threshold, shortlists = None, {_TOP: Shortlist(_TOP_COUNT)}
    if isinstance(evaluation, Evaluation):
        counts = evaluation.counts
        place = counts.completeness.searchsorted(_BORDERLINE_COMPLETENESS)
        threshold = float(counts.thresholds[::-1][place])
        shortlists |= _gallery(threshold)
    rows, roles = ranking.open("id", "status", "source")
    census = take_census(rows, str(ranking), ranking.model, shortlists)
    pixels = _fetch(pa.concat_tables(census.shortlists.values()), cutouts, ranking)
    examples = {name: _examples(listed, pixels) for name, listed in census.shortlists.items()}
    picture, caption = _sight(model, examples, pixels)
    return Report(
        origin=str(ranking),
        version=__version__,
        model=next((name for name in census.models if name.startswith(ranking.model or "")), None),
        evaluation=evaluation,
        sky=sky,
        score_name=roles["score"],
        statuses=census.statuses or _scored_or_not(census),
        top=examples.pop(_TOP),
        gallery=examples,
        threshold=threshold,
        caveat=census.caveat,
        stamp_note=pixels.note,
        sight=picture,
        sight_note=caption,
    )


def _gallery(threshold: float) -> dict[str, Shortlist]:
    positive = Shortlist(_PANEL_COUNT, at_least=threshold)
    negative = Shortlist(_PANEL_COUNT, below=threshold)
    return {
        "True positives: the highest lenses": replace(positive, label=1),
        _FALSE_POSITIVES: replace(positive, label=0),
        "Borderline positives: lenses that just pass": replace(positive, label=1, is_lowest=True),
        "Borderline negatives: non-lenses that just fail": replace(negative, label=0),
        "False negatives: the lowest lenses": replace(negative, label=1, is_lowest=True),
        _TRUE_NEGATIVES: replace(negative, label=0, is_lowest=True),
    }


def _scored_or_not(census: Census) -> dict[str, int]:
    unscored = census.left_out["unscored"]
    scored = census.lenses + census.non_lenses + census.left_out.total() - unscored
    return {name: count for name, count in (("scored", scored), ("no score", unscored)) if count}


def _fetch(listed: pa.Table, cutouts: TableLike | None, ranking: Ranking) -> _Pixels:
    ids = listed["id"].drop_null().unique().to_pylist()
    by_id: dict[str, Cutouts] = {}
    has_sources = pa.field("source", pa.string()) in listed.schema
    sources = listed["source"].to_pylist() if has_sources else []
    if cutouts is None and not any(sources):
        return _Pixels(
            {}, [], "No stamps: these scores name no cutout table; give one with --cutouts."
        )
    try:
        with plain_errors():
            tables = ranking.sources(listed) if cutouts is None else [open_cutouts(cutouts)]
            found = (stream_images(table, listed, cutouts is None).gather() for table in tables)
            for rows in (batch for each in found for batch in each.to_batches()):
                by_id |= {rows["id"][place].as_py(): stamp for place, stamp in _singly(rows)}
    except InputError as lack:
        return _Pixels({}, [], f"No stamps: {lack}.")
    complaints = []
    if absent := len(ids) - len(by_id):
        complaints.append(
            f"{absent} of the objects here are not in the cutout table, or have changed there."
        )
    if pa.field("digest", pa.int64()) in listed.schema:
        scored = dict(zip(listed["id"].to_pylist(), listed["digest"].to_pylist(), strict=True))
        if changed := sum(scored[n] not in (None, digests(c)[0]) for n, c in by_id.items()):
            complaints.append(f"{changed} of these stamps are not the pixels that were scored.")
    return _Pixels(by_id, tables, " ".join(complaints) or None)


def _singly(rows: pa.RecordBatch) -> Iterator[tuple[int, Cutouts]]:
    """Each row that has pixels, as its place and a batch of one."""
    for places, found in unpack(rows["image"]):
        if isinstance(found, Cutouts):
            for place, stamp in zip(places.tolist(), found.pixels, strict=True):
                yield place, Cutouts(stamp[None], found.layout)


def _examples(listed: pa.Table, pixels: _Pixels) -> list[Example]:
    examples = []
    for batch in listed.to_batches():
        for row, is_seen in zip(batch.to_pylist(), flags(batch, "trained_on"), strict=True):
            stamp = pixels.by_id.get(row["id"])
            picture = stamps.data_uri(stamps.render(stamp)[0]) if stamp else None
            known = {name: row[name] for name in ("id", "ra", "dec", "score", "label")}
            examples.append(Example(**known, is_trained_on=bool(is_seen), picture=picture))
    return examples


def _sight(
    model: Model | None, examples: Mapping[str, Sequence[Example]], pixels: _Pixels
) -> tuple[str | None, str]:
    """The picture of what the model sees and its caption, or None and the reason."""
    if model is None:
        return None, "For a HOG or polar-HOG model, give its folder with --model to see this."
    if not sight.can_show(model):
        return None, "This picture is drawn only for HOG and polar-HOG models."
    chosen = {f"Candidate {rank}": each for rank, each in enumerate(examples[_TOP][:4], 1)}
    for title, panel in (("False positive", _FALSE_POSITIVES), ("True negative", _TRUE_NEGATIVES)):
        if examples.get(panel):
            chosen[title] = examples[panel][0]

    def prepare(stamp: Cutouts | None) -> Floats | None:
        return model.card.input.apply(stamp) if stamp and not misfit(model, stamp.layout) else None

    prepared = {title: prepare(pixels.by_id.get(each.id or "")) for title, each in chosen.items()}
    shown = {title: image for title, image in prepared.items() if image is not None}
    sampled = (b for t in pixels.tables for b in t.sample(cutout_columns("image")))
    ordinary = islice((stamp for rows in sampled for _, stamp in _singly(rows)), _REFERENCE_COUNT)
    reference = [image for image in map(prepare, ordinary) if image is not None]
    if not (shown and reference):
        return None, "This picture needs stamps that fit the model."
    images = np.concatenate(list(shown.values()))
    return sight.draw_sight(model, images, list(shown), np.concatenate(reference))
