"""A folder of Zooniverse subjects: pictures, and the manifest that lists them."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from lensspark.catalog.writing import write_rows
from lensspark.errors import InputError
from lensspark.report.grading import tickets_of
from lensspark.report.stamps import STRETCHES, Picture, png, tone_curve
from lensspark.stores import AnyPath

MANIFEST = "manifest.csv"

_SIDE = 400  # Even colour noise of this size is under half of Zooniverse's 1 MiB.
_OURS = re.compile(rf"t[0-9a-f]{{16}}_\w+\.png|{MANIFEST}")


def write_subjects(systems: pa.Table, pictures: Sequence[Picture], folder: AnyPath) -> None:
    """One picture for each system (`id`, `ra`, `dec`, `chosen`) and stretch, then the manifest.

    Volunteers can see a file's name, but no column that starts with `#`.
    """
    _clear(folder)
    tickets = tickets_of(systems)
    names = {stretch: [f"{each}_{stretch}.png" for each in tickets] for stretch in STRETCHES}

    def write(row: int) -> None:
        for stretch, files in names.items():
            (folder / files[row]).write_bytes(png(tone_curve(stretch)[pictures[row]], _SIDE))

    with ThreadPoolExecutor() as threads:
        list(threads.map(write, range(len(systems))))
    columns = {f"image_{stretch}": files for stretch, files in names.items()}
    manifest = pa.table(columns | {f"#{n}": systems[n] for n in ("id", "ra", "dec", "chosen")})
    write_rows(manifest.to_batches(), manifest.schema, folder / MANIFEST)


def _clear(folder: AnyPath) -> None:
    """Earlier subjects must go, or they would be uploaded twice."""
    folder.mkdir(parents=True, exist_ok=True)
    files = [file for file in folder.glob("*") if not file.name.startswith(".")]
    if [file.name for file in files] == [MANIFEST] or not all(
        _OURS.fullmatch(f.name) for f in files
    ):
        raise InputError(f"{folder} holds files that are not our subjects; choose another --out")
    (folder / MANIFEST).unlink(missing_ok=True)  # first, so that it never outlives its pictures
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda file: file.unlink(missing_ok=True), files))
