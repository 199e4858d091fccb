"""What the tests of tables share. Paths are from the working directory."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable

from lensspark.cli import main
from lensspark.models.store import save_model
from tests.toys import append, pixels_of, read, rows_of, stamps, write_tile

PIXELS = stamps(40)


def table_of(path, start, stop, **options):
    """Add the objects `obj<start>` up to `obj<stop>`, which are the same in every table."""
    return append(Path(path), rows_of(PIXELS[start:stop], start), **options)


def ids(*numbers):
    return sorted(f"obj{number}" for number in numbers)


def write_stamps(folder, pixels, prefix=""):
    Path(folder).mkdir(exist_ok=True)
    for number, stamp in enumerate(pixels):
        np.save(f"{folder}/{prefix}{number}.npy", stamp)
    return Path(folder)


def write_field(name, ra=10.0, count=3, seed=0):
    """The tile `tiles/<name>.fits`. Returns the catalogue of its objects, `<name>0` and so on."""
    _, wcs = write_tile(Path(f"tiles/{name}.fits"), ra, seed=seed)
    numbers = np.arange(count)
    ra, dec = wcs.pixel_to_world_values(30 + 40 * numbers, 150 + 0 * numbers)
    names = [f"{name}{number}" for number in numbers]
    return pd.DataFrame({"id": names, "ra": ra, "dec": dec, "label": numbers % 2})


def listing(objects):
    """Write a catalogue, and return its name."""
    pd.DataFrame(objects).to_csv("objects.csv", index=False)
    return "objects.csv"


def write_search(model, **settings):
    save_model(model, Path("model"))
    search = {"model": "model", "scores": "scores", "summary": "summary.json"} | settings
    Path("search.yml").write_text(json.dumps(search))
    return "search.yml"


def changes(summary):
    """The rows added, replaced and removed."""
    return summary.changes.added, summary.changes.replaced, summary.changes.removed


def rows_at(table, version=None):
    """A Delta table's rows at one version, whatever its files are named."""
    return DeltaTable(table, version).to_pyarrow_dataset().to_table().to_pandas()


def column(table, name):
    """One column by id, with None for a null."""
    rows = read(table).to_dict("records")
    return {row["id"]: None if pd.isna(row[name]) else row[name] for row in rows}


def assert_mirrors(scores, cutouts, model):
    """The rows `scores` are those of a clean run on the rows `cutouts`."""
    scores, cutouts = scores.sort_values("id"), cutouts.sort_values("id")
    assert scores.id.tolist() == cutouts.id.tolist()
    assert scores.label.tolist() == cutouts.label.tolist()
    expected = model.predict([pixels_of(image) for image in cutouts.image])
    np.testing.assert_allclose(scores.score, expected, rtol=1e-5)


def redraw(table, number):
    """Give one object other pixels, as another program would."""
    DeltaTable(table).delete(f"id = 'obj{number}'")
    append(Path(table), rows_of(stamps(1, seed=100 + number), number))


def data_files(table):
    """The size of each Parquet file in a table's folder, whether or not the table holds it."""
    files = (file for file in Path(table).rglob("*.parquet") if file.parent.name != "_delta_log")
    return {file.name: file.stat().st_size for file in files}


def held_files(table):
    return {Path(uri).name for uri in DeltaTable(table).file_uris()}


def name_table(spark, path, name):
    """Copy a table on the disk to a named one."""
    frame = spark.read.format("delta").load(str(Path(path).resolve()))
    frame.write.format("delta").saveAsTable(name)
    return name


def refusal(capsys, *arguments):
    """The one line with which the command refuses."""
    capsys.readouterr()
    with pytest.raises(SystemExit, match="2"):
        main(list(map(str, arguments)))
    (line,) = capsys.readouterr().err.splitlines()
    return line
