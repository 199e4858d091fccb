"""The `lensspark` command: arguments to workflows. Imports wait, so that `--help` is instant."""

import json
import sys
from typing import Annotated

import typer
from typer import Argument, Option

from lensspark.errors import InputError

app = typer.Typer(
    help="Find strong gravitational lenses in survey images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Text = str | None
OutTable = Annotated[str, Option(metavar="TABLE", help="The table to create or update.")]
Format = Annotated[Text, Option(metavar="delta|parquet", help="Of a new table. [default: delta]")]
PieceGb = Annotated[float, Option(help="Gigabytes of input for each core between commits.")]
Changes = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Change one setting.")]
WhichModel = Annotated[
    Text, Option(metavar="MODEL", help="A model's folder or fingerprint, if the table has several.")
]
Catalog = Annotated[
    list[str] | None, Option(metavar="FILE", help="Ids, positions and labels: files or a table.")
]
Size = Annotated[Text, Option(metavar="41|10arcsec", help="The side of a cutout.")]
Bands = Annotated[Text, Option(metavar="g,r,i", help="Band or extension names, in order.")]
Where = Annotated[Text, Option(metavar="SQL", help="Keep the catalogue rows that pass.")]
Survey = Annotated[Text, Option(metavar="NAME|FILE", help="A survey's names, size and cuts.")]
Cuts = Annotated[Text, Option(metavar="SQL", help="Replace the survey's cuts; 'true' for none.")]
Match = Annotated[Text, Option(metavar="name|position", help="How files meet the catalogue.")]
ZeroPoint = Annotated[float | None, Option(help="AB zero point, where headers give none.")]
IdCol = Annotated[Text, Option(metavar="COLUMN", help="The column of ids.")]
LabelCol = Annotated[Text, Option(metavar="COLUMN", help="The column of labels or grades.")]


@app.command()
def demo(out: Annotated[str, Argument(help="A folder for the files that it makes.")]) -> None:
    """Run the whole search on a small mock survey."""
    from lensspark.workflows.demo import demo

    demo(out)


@app.command()
def ingest(
    source: Annotated[list[str], Argument(help="Image files, folders or globs, or one table.")],
    out: OutTable,
    catalog: Catalog = None,
    size: Size = None,
    bands: Bands = None,
    where: Where = None,
    survey: Survey = None,
    cuts: Cuts = None,
    match: Match = None,
    zero_point: ZeroPoint = None,
    id_col: IdCol = None,
    label_col: LabelCol = None,
    group_col: Annotated[
        Text, Option(metavar="COLUMN", help="Rows that share its value are never split.")
    ] = None,
    image_col: Annotated[Text, Option(metavar="COLUMN", help="A table's pixel arrays.")] = None,
    format: Format = None,
    piece_gb: PieceGb = 4.0,
) -> None:
    """Make a cutout table from tiles, stamps or a table of arrays."""
    options = dict(locals())
    from lensspark.workflows.ingest import run_ingest

    print(run_ingest(**options))


@app.command()
def simulate(
    survey: Annotated[str, Option(metavar="NAME|FILE", help="A preset or a YAML file.")],
    count: Annotated[int, Option(help="How many cutouts to make.")],
    out: Annotated[str, Option(metavar="TABLE", help="A new table.")],
    onto: Annotated[Text, Option(metavar="TABLE", help="Real cutouts to paint arcs on.")] = None,
    method: Annotated[
        str, Option(metavar="s1|s2", help="Real sources and the host's shape, or both drawn.")
    ] = "s2",
    seed: Annotated[int, Option(help="The same seed gives the same mocks.")] = 0,
    set: Changes = None,
    known: Annotated[Text, Option(metavar="FILE", help="Lenses that must not be hosts.")] = None,
    sigma_col: Annotated[Text, Option(metavar="COLUMN", help="Hosts' dispersion, in km/s.")] = None,
    redshift_col: Annotated[Text, Option(metavar="COLUMN", help="Hosts' redshift.")] = None,
    format: Format = None,
) -> None:
    """Make mock lenses and non-lenses, or paint arcs on real cutouts."""
    options = dict(locals())
    from lensspark.workflows.simulate import run_simulate

    print(run_simulate(**options))


@app.command()
def train(
    table: Annotated[list[str], Argument(help="Cutout tables with labels.")],
    out: Annotated[str, Option(metavar="MODEL", help="The model's folder.")],
    model: Annotated[str, Option(metavar="NAME|FILE", help="A preset or a YAML file.")] = "hog",
    set: Changes = None,
) -> None:
    """Train a model, and print its hold-out metrics."""
    from lensspark.workflows.train import train

    train(table, out=out, model=model, set=set)


@app.command()
def score(
    table: Annotated[list[str], Argument(help="A cutout table, or tiles or stamps.")],
    model: Annotated[str, Option(metavar="MODEL", help="The model's folder.")],
    out: OutTable,
    rotations: Annotated[int, Option(metavar="4|1", help="Quarter turns to average.")] = 4,
    catalog: Catalog = None,
    size: Size = None,
    bands: Bands = None,
    where: Where = None,
    survey: Survey = None,
    cuts: Cuts = None,
    match: Match = None,
    zero_point: ZeroPoint = None,
    id_col: IdCol = None,
    label_col: LabelCol = None,
    format: Format = None,
    piece_gb: PieceGb = 4.0,
) -> None:
    """Score what is new or changed."""
    options = dict(locals())
    from lensspark.workflows.score import run_score

    print(run_score(**options))


@app.command()
def evaluate(
    scores: Annotated[str, Argument(help="A score table, or anyone's score file.")],
    model: WhichModel = None,
    ratio: Annotated[
        float | None, Option(help="Non-lenses per lens: 2200 on the sky. [default: the sample's]")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    score_col: Annotated[Text, Option(metavar="COLUMN", help="The column of scores.")] = None,
    label_col: LabelCol = None,
) -> None:
    """Print exact metrics at a stated ratio."""
    from lensspark.workflows.evaluate import evaluate

    result = evaluate(scores, model=model, ratio=ratio, score_col=score_col, label_col=label_col)
    print(json.dumps(dict(result), indent=2) if as_json else result)


@app.command()
def export(
    table: Annotated[str, Argument(help="A score or cutout table.")],
    out: Annotated[str, Option(metavar="FILE", help="A .csv, .fits or .parquet file.")],
    model: WhichModel = None,
    top: Annotated[int | None, Option(help="Keep only this many of the best scores.")] = None,
) -> None:
    """Write a table to one file, best scores first."""
    from lensspark.workflows.export import export

    export(table, out=out, model=model, top=top)


@app.command()
def run(
    config: Annotated[str, Argument(help="A YAML file like conf/search.yml.")], set: Changes = None
) -> None:
    """Ingest, score and evaluate what is new, and print a JSON summary."""
    from lensspark.workflows.run import run

    print(json.dumps(run(config, set=set), indent=2))


@app.command()
def study(
    file: Annotated[str, Argument(help="A preset in conf/studies, or a YAML file like those.")],
    out: Annotated[str, Option(metavar="FOLDER", help="For tables, runs and results.")] = "studies",
    set: Changes = None,
) -> None:
    """Train variants over seeds and folds; tabulate and plot their metrics. It resumes."""
    from lensspark.workflows.study import study

    study(file, out=out, set=set)


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="lensspark")
    except (InputError, OSError) as error:
        print(f"lensspark: {error}", file=sys.stderr)
        sys.exit(2)
    except ModuleNotFoundError as error:
        if error.name != "pyspark":
            raise
        print('lensspark: Spark is not installed; run pip install ".[spark]"', file=sys.stderr)
        sys.exit(2)
