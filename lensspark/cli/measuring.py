"""The verbs that measure rankings."""

import json
from collections.abc import Mapping
from typing import Annotated

from typer import Argument, Option, Typer

from lensspark.cli.options import LabelCol, Text, WhichModel

app = Typer()

Scores = Annotated[str, Argument(help="A score table, or anyone's score file.")]
Ratio = Annotated[
    float | None, Option(help="Non-lenses per lens: 2200 on the sky. [default: the sample's]")
]
Labels = Annotated[Text, Option(metavar="TABLE", help="Take labels from this table of grades.")]
ScoreCol = Annotated[Text, Option(metavar="COLUMN", help="The column of scores.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Plot = Annotated[Text, Option(metavar="FILE", help="Draw it in a .png, .pdf or .svg file.")]
Size = Annotated[
    str, Option(metavar="q1|dr1|wide|COUNT", help="The survey that yields are projected to.")
]
Cutouts = Annotated[
    Text, Option(metavar="TABLE", help="The objects' cutouts. [default: the table scored]")
]


@app.command()
def evaluate(
    scores: Scores,
    model: WhichModel = None,
    ratio: Ratio = None,
    labels: Labels = None,
    as_json: Json = False,
    report: Annotated[Text, Option(metavar="FILE.html", help="Write the report.")] = None,
    survey: Size = "q1",
    cutouts: Cutouts = None,
    score_col: ScoreCol = None,
    label_col: LabelCol = None,
) -> None:
    """Print exact metrics at a stated ratio, with intervals."""
    from lensspark.workflows.evaluate import evaluate

    result = evaluate(
        scores,
        model=model,
        ratio=ratio,
        labels=labels,
        report=report,
        survey=survey,
        cutouts=cutouts,
        score_col=score_col,
        label_col=label_col,
    )
    _show(result, as_json)


@app.command()
def forecast(
    scores: Scores,
    survey: Size = "q1",
    inspect: Annotated[
        list[int] | None, Option(metavar="N", help="Objects inspected. [default: powers of ten]")
    ] = None,
    ratio: Annotated[
        float | None, Option(help="The survey's non-lenses per lens. [default: its own, or Q1's]")
    ] = None,
    plot: Plot = None,
    as_json: Json = False,
    model: WhichModel = None,
    labels: Labels = None,
    score_col: ScoreCol = None,
    label_col: LabelCol = None,
) -> None:
    """Project a test set to a survey: inspect N, find K."""
    from lensspark.workflows.forecast import forecast

    result = forecast(
        scores,
        survey=survey,
        inspect=inspect or (),
        ratio=ratio,
        plot=plot,
        model=model,
        labels=labels,
        score_col=score_col,
        label_col=label_col,
    )
    _show(result, as_json)


@app.command()
def compare(
    first: Scores,
    second: Annotated[Text, Argument(help="The other scores, unless FIRST holds both.")] = None,
    model: Annotated[
        list[str] | None, Option(metavar="MODEL", help="Once for both, or once for each.")
    ] = None,
    ratio: Ratio = None,
    labels: Labels = None,
    as_json: Json = False,
    score_col: Annotated[list[str] | None, Option(metavar="COLUMN", help="Likewise.")] = None,
    label_col: Annotated[list[str] | None, Option(metavar="COLUMN", help="Likewise.")] = None,
) -> None:
    """Test two models against each other on the same objects."""
    from lensspark.workflows.compare import compare

    result = compare(
        first,
        second,
        model=model,
        ratio=ratio,
        labels=labels,
        score_col=score_col,
        label_col=label_col,
    )
    _show(result, as_json)


@app.command()
def selection(
    scores: Scores,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="[default: einstein_radius, magnification, arc_snr]"),
    ] = None,
    threshold: Annotated[float | None, Option(help="The least score. [default: 0.5]")] = None,
    false_rate: Annotated[
        float | None, Option(help="Or the share of non-lenses that may pass.")
    ] = None,
    bins: Annotated[str, Option(metavar="8|0.5,1,2", help="Bins of equal count, or edges.")] = "8",
    out: Annotated[Text, Option(metavar="FILE", help="A .csv, .fits or .parquet file.")] = None,
    plot: Plot = None,
    as_json: Json = False,
    cutouts: Cutouts = None,
    model: WhichModel = None,
    labels: Labels = None,
    score_col: ScoreCol = None,
    label_col: LabelCol = None,
) -> None:
    """Measure completeness against the lenses' properties."""
    from lensspark.workflows.selection import selection

    result = selection(
        scores,
        by=by or (),
        threshold=threshold,
        false_rate=false_rate,
        bins=bins,
        out=out,
        plot=plot,
        cutouts=cutouts,
        model=model,
        labels=labels,
        score_col=score_col,
        label_col=label_col,
    )
    _show(result, as_json)


def _show(result: object, as_json: bool) -> None:
    """A report of unlabelled scores has no figures, so its JSON is null."""
    figures = dict(result) if isinstance(result, Mapping) else None
    print(json.dumps(figures, indent=2) if as_json else result)
