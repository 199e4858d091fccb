"""`study`: train variants over seeds and folds, and tabulate and plot their metrics."""

from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow as pa

from lensspark.catalog.writing import write_rows
from lensspark.errors import InputError
from lensspark.files import output_path
from lensspark.settings import Overrides
from lensspark.spark.failures import plain_errors
from lensspark.workflows.studies.plan import Study
from lensspark.workflows.studies.results import Result, draw, summarise
from lensspark.workflows.studies.runner import Runner

_PRINTED = ["variant", "setting", "train_size", "auc", "auc_error", "auc_one_rotation"]
_PRINTED += ["brightness_auc", "fit_seconds"]


@plain_errors()
def study(
    file: str | PathLike[str], *, out: str | PathLike[str] = "studies", set: Overrides = ()
) -> pd.DataFrame:
    """Run what a study has not run yet, and return its summary: a row for each variant and setting.

    Args:
        file: A preset in conf/studies, or a YAML file like those.
        out: The folder for tables and runs, which studies share. Results go in a subfolder that is
            named after `file`.
        set: Keys of the file to change: `{"data": "/surveys"}` or `["data=/surveys"]`.
    """
    plan, shared = Study.load(file, set), output_path(out)
    runs = list(plan.runs())
    if not runs:
        raise InputError(f"{file} has no variants; add some, or run a study that extends it")
    folder = shared / Path(file).stem
    with Runner(plan, shared) as runner:
        results = [Result(run, runner.scores(run).to_pandas()) for run in runs]
        each_run = pd.DataFrame([result.row(plan.ratio) for result in results])
        summary = summarise(each_run)
        folder.mkdir(parents=True, exist_ok=True)
        for name, frame in {"runs": each_run, "summary": summary}.items():
            rows = pa.Table.from_pandas(frame, preserve_index=False)
            write_rows(rows.to_batches(), rows.schema, folder / f"{name}.csv")
        for name, plot in plan.plots.items():
            draw(
                plot, results, summary, plan.ratio, runner.table, folder / f"{Path(name).name}.png"
            )
    print(summary[_PRINTED].round(4).round({"fit_seconds": 1}).to_string(index=False))
    print(f"Wrote the tables and plots to {folder}")
    return summary
