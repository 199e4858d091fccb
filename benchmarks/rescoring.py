"""A rerun after 1% more rows, beside the full run."""

import lensspark as ls
from benchmarks.inputs import append_cutouts, best_writing, hog_model, scratch
from benchmarks.timing import Ratio, best_of
from lensspark.spark.session import get_session

COUNT, SIZE = 1_000_000, 45


def measure() -> list[Ratio]:
    get_session()
    model, reruns = hog_model(SIZE), []
    with scratch() as folder:
        table = append_cutouts(folder / "cutouts", COUNT, SIZE)
        ls.score(table, model=model, out=folder / "scores")
        full = best_writing(folder, lambda out: ls.score(table, model=model, out=out), 2)
        for month in range(3):
            append_cutouts(table, COUNT // 100, SIZE, first=COUNT + month * COUNT // 100)
            reruns.append(best_of(lambda: ls.score(table, model=model, out=folder / "scores"), 1))
    work = f"A rerun with 1% new rows, on {COUNT:,} of {SIZE} px"
    return [Ratio(work, "The full run", min(reruns), full, 10)]
