"""Rows of a cutout table, from catalogue rows and what reading their pixels gave."""

from collections.abc import Iterator, Sequence
from statistics import mode

import pyarrow as pa

from lensspark.errors import Status, Unusable
from lensspark.imaging.arrow import digests, pack
from lensspark.imaging.cutouts import Cutouts, Layout
from lensspark.imaging.missing import Screened
from lensspark.imaging.missing.coverage import BLANK, find_faults
from lensspark.storage.schemas import FORMAT_VERSION, assemble


def cutout_rows(
    schema: pa.Schema, objects: pa.RecordBatch, cutouts: Cutouts | Unusable
) -> Iterator[pa.RecordBatch]:
    """`objects` in `schema`, each with its cutout, or with the status that says why it has none.

    A cutout of low coverage has that status, and keeps its pixels as they were read.
    """
    if isinstance(cutouts, Unusable):
        yield pixelless_rows(schema, objects, status=cutouts.status.value, detail=cutouts.detail)
        return
    screened = Screened.of(cutouts)
    if (blank := screened.missing.is_blank).any():
        yield from cutout_rows(schema, objects.filter(blank), BLANK)
        objects, screened = objects.filter(~blank), screened.take(~blank)
    if len(objects):
        columns = {
            "status": Status.OK.value,
            "image": pack(screened),
            "digest": digests(screened),
            "bad_pixels": screened.missing.share,
            "format_version": FORMAT_VERSION,
        }
        if faults := find_faults(screened):
            found = [faults.get(row) for row in range(len(objects))]
            columns["status"] = pa.array([each.status if each else Status.OK for each in found])
            columns["detail"] = pa.array([each and each.detail for each in found], pa.string())
        yield assemble(schema, objects, columns)


def pixelless_rows(schema: pa.Schema, objects: pa.RecordBatch, **columns: str) -> pa.RecordBatch:
    """`objects` in `schema`, with no pixels."""
    empty = {"image": None, "digest": None, "format_version": FORMAT_VERSION}
    return assemble(schema, objects, empty | columns)


def usual_shape(layouts: Sequence[Layout]) -> tuple[int, ...] | None:
    """The commonest shape in a sample."""
    return mode(layout.shape for layout in layouts) if layouts else None


def check_shape(layout: Layout, usual: tuple[int, ...] | None, origin: str) -> None:
    """Raise Unusable for a cutout that is not shaped like most of its table."""
    if usual and layout.shape != usual:
        raise Unusable(
            Status.MISSING_BAND if layout.shape[0] < usual[0] else Status.WRONG_SHAPE,
            f"{origin} has (band, y, x) shape {layout.shape}, and most others {usual}; "
            "--size and --bands bring them to one",
        )
