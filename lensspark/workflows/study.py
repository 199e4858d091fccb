"""`study`: train variants over seeds and folds, and tabulate and plot their metrics."""

from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow as pa

from lensspark.catalog.writing import write_rows
from lensspark.errors import InputError
from lensspark.saving import output_path, replacing
from lensspark.settings import Overrides
from lensspark.spark.failures import plain_errors
from lensspark.workflows.studies.plan import Study
from lensspark.workflows.studies.plots import draw
from lensspark.workflows.studies.results import Result, differences, summarise
from lensspark.workflows.studies.runner import Runner

_INTERVALS = ["auc", "auc_low", "auc_high", "max_f1", "max_f1_low", "max_f1_high"]
_PRINTED = {
    "summary": ["variant", "setting", "train_size", *_INTERVALS, "ratio", "brightness_auc"],
    "differences": ["variant", "setting", "against", *_INTERVALS],
}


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
    runs, sky = list(plan.runs()), plan.sky
    if not runs:
        raise InputError(f"{file} has no variants; add some, or run a study that extends it")
    sky.depths([plan.inspect])
    folder = shared / Path(file).stem
    with Runner(plan, shared) as runner:
        results = [Result(run, runner.scores(run).to_pandas()) for run in runs]
        each_run = pd.DataFrame([result.row(plan.ratio) for result in results])
        summary = summarise(plan, results, each_run)
        tables = {"runs": each_run, "summary": summary}
        if compared := list(differences(plan, results)):
            tables["differences"] = pd.DataFrame(compared)
        (folder / "differences.csv").unlink(missing_ok=True)
        for name, frame in tables.items():
            rows = pa.Table.from_pandas(frame, preserve_index=False)
            write_rows(rows.to_batches(), rows.schema, folder / f"{name}.csv")
        for name, plot in plan.plots.items():
            with replacing(folder / f"{Path(name).name}.png") as draft:
                draw(plot, plan, results, summary, runner.table).savefig(draft, dpi=130)
    for name, columns in _PRINTED.items():
        if name in tables:
            print(tables[name][columns].round(4).to_string(index=False), end="\n\n")
    print(f"Wrote the tables and plots to {folder}")
    return summary
