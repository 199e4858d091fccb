"""The grading page: one HTML file that needs no server."""

from collections.abc import Sequence

import pyarrow as pa
from jinja2 import Environment, PackageLoader
from xxhash import xxh64_hexdigest

from lensspark.catalog.grades.words import make_ticket
from lensspark.errors import InputError
from lensspark.report.stamps import STRETCHES, Picture, data_uri, tone_curve
from lensspark.saving import replacing
from lensspark.stores import AnyPath

MOST_BYTES = 500_000_000


def write_page(systems: pa.Table, pictures: Sequence[Picture], path: AnyPath) -> None:
    """Show `systems` (`id`, `ra`, `dec`, `chosen`) in their order, each with its usual picture.

    Scores, ranks, known lenses and the control sample would sway a grader, and are not in the file.
    """
    if (size := sum(picture.nbytes for picture in pictures)) > MOST_BYTES:
        raise InputError(
            f"{path} would hold {size / 1e6:,.0f} MB of pictures, and a page holds "
            f"{MOST_BYTES / 1e6:,.0f} MB at most; grade them in rounds, with a smaller --top"
        )
    places = (systems[name].to_pylist() for name in ("id", "ra", "dec"))
    stamps = list(zip(*places, tickets_of(systems), strict=True))
    round = {
        "name": path.stem,
        "key": xxh64_hexdigest(repr(stamps).encode()),
        "stamps": stamps,
        "curves": [tone_curve(stretch).tolist() for stretch in STRETCHES],
    }
    templates = Environment(loader=PackageLoader("lensspark.report"), autoescape=True)
    page = templates.get_template("grading.html").stream(
        round=round, stretches=STRETCHES, pictures=map(data_uri, pictures)
    )
    with replacing(path) as draft:
        page.dump(str(draft), "utf-8")


def tickets_of(systems: pa.Table) -> list[str]:
    return list(map(make_ticket, systems["id"].to_pylist(), systems["chosen"].to_pylist()))
