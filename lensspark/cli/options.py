"""The options that several verbs share."""

from collections.abc import Callable
from inspect import signature
from typing import Annotated

from typer import Option

from lensspark.workflows import DEFAULT_PIECE_GB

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
Science = Annotated[
    Text, Option(metavar="WORD", help="What marks the science image's file or extension.")
]
Detect = Annotated[
    bool | None, Option("--detect", help="Find the galaxies in mosaics that have no catalogue.")
]
PixelScale = Annotated[float | None, Option(metavar="ARCSEC", help="For images that state none.")]
ZeroPoint = Annotated[
    Text, Option(metavar="30|g=30,r=29.5", help="AB zero points, in place of the headers'.")
]
RaCol = Annotated[Text, Option(metavar="COLUMN", help="The column of right ascensions.")]
DecCol = Annotated[Text, Option(metavar="COLUMN", help="The column of declinations.")]
KeepCols = Annotated[
    Text, Option(metavar="mag,'flux_*'|none", help="Of the catalogue's other columns, store these.")
]
IdCol = Annotated[
    Text, Option(metavar="COLUMN", help="The column of ids; or several, a,b; or ra,dec.")
]
LabelCol = Annotated[Text, Option(metavar="COLUMN", help="The column of labels or grades.")]


def _image_options(
    *,
    catalog: Catalog = None,
    size: Size = None,
    bands: Bands = None,
    science: Science = None,
    detect: Detect = None,
    where: Where = None,
    survey: Survey = None,
    cuts: Cuts = None,
    match: Match = None,
    pixel_scale: PixelScale = None,
    zero_point: ZeroPoint = None,
    id_col: IdCol = None,
    ra_col: RaCol = None,
    dec_col: DecCol = None,
    label_col: LabelCol = None,
    keep_cols: KeepCols = None,
    format: Format = None,
    piece_gb: PieceGb = DEFAULT_PIECE_GB,
) -> None:
    """How images are read into a table."""


def reads_images(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `_image_options`, which reach it as its `**options`."""
    *own, _ = signature(command).parameters.values()
    shared = signature(_image_options)
    vars(command)["__signature__"] = shared.replace(parameters=[*own, *shared.parameters.values()])
    return command
