"""The verbs that send candidates to inspectors, and take their grades back."""

from typing import Annotated, Any

from typer import Argument, Option, Typer

from lensspark.cli.options import DecCol, Format, IdCol, OutTable, RaCol, Text, WhichModel

app = Typer()
Files = list[str] | None


@app.command()
def candidates(
    scores: Annotated[str, Argument(help="A score table, or a file of scores.")],
    out: Annotated[
        list[str],
        Option(
            metavar="FILE|FOLDER",
            help="A .csv, .fits or .parquet list, an .html grading page, or a Zooniverse folder. "
            "Repeat it for several.",
        ),
    ],
    top: Annotated[int, Option(help="How many systems to take by score.")] = 500,
    control: Annotated[int, Option(help="How many more to draw at random.")] = 0,
    labels: Annotated[Text, Option(metavar="TABLE", help="Leave out what it has graded.")] = None,
    known: Annotated[Files, Option(metavar="FILE", help="Known lenses, to be flagged.")] = None,
    exclude: Annotated[Files, Option(metavar="FILE", help="More objects to leave out.")] = None,
    radius: Annotated[float, Option(help="Arcseconds within which objects are one system.")] = 5.0,
    model: WhichModel = None,
    cutouts: Annotated[
        Text, Option(metavar="TABLE", help="The pixels. [default: the table that was scored]")
    ] = None,
    score_col: Annotated[Text, Option(metavar="COLUMN", help="The column to rank by.")] = None,
    seed: Annotated[int, Option(help="The same seed draws the same control sample.")] = 0,
) -> None:
    """List the best ungraded systems, as a file, a grading page or Zooniverse subjects."""
    options = dict(locals())
    from lensspark.workflows.candidates import candidates

    candidates(**options)


@app.command()
def grades(
    out: OutTable,
    files: Annotated[
        Files, Argument(help="The grading page's CSVs, Zooniverse exports, or plain lists.")
    ] = None,
    consensus: Annotated[
        Text, Option(metavar="FILE", help="Write one row for each object.")
    ] = None,
    freeze: Annotated[
        bool, Option("--freeze", help="Keep these objects out of training for good.")
    ] = False,
    freeze_control: Annotated[
        bool, Option("--freeze-control", help="The same for only those chosen at random.")
    ] = False,
    grader: Annotated[Text, Option(metavar="NAME", help="Whose votes, if unstated.")] = None,
    grade: Annotated[Text, Option(metavar="A|B|C|X", help="For a list with no grades.")] = None,
    chosen: Annotated[
        str, Option(metavar="model|random|unknown", help="How objects were chosen, if unstated.")
    ] = "unknown",
    catalog: Annotated[Files, Option(metavar="FILE", help="Positions for bare ids.")] = None,
    task: Annotated[Text, Option(metavar="T0", help="Zooniverse's. [default: the first]")] = None,
    id_col: IdCol = None,
    ra_col: RaCol = None,
    dec_col: DecCol = None,
    grade_col: Annotated[Text, Option(metavar="COLUMN", help="A to X, or 3 to 0.")] = None,
    label_col: Annotated[Text, Option(metavar="COLUMN", help="1 for a lens, 0 if not.")] = None,
    format: Format = None,
) -> None:
    """Add grades to a label table, which keeps every vote and forms a consensus."""
    options: dict[str, Any] = locals() | {"files": files or []}
    from lensspark.workflows.grades import run_grades

    print(run_grades(**options))
