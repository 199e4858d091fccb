"""Find strong gravitational lenses in survey images, on Apache Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lensspark.errors import InputError

if TYPE_CHECKING:
    from lensspark.models.store import load_model
    from lensspark.spark.udfs import HogTransformer, hog_udf, score_udf
    from lensspark.workflows.candidates import candidates
    from lensspark.workflows.compare import compare
    from lensspark.workflows.demo import demo
    from lensspark.workflows.embed import embed
    from lensspark.workflows.ensemble import ensemble
    from lensspark.workflows.evaluate import evaluate
    from lensspark.workflows.export import export
    from lensspark.workflows.forecast import forecast
    from lensspark.workflows.grades import grades
    from lensspark.workflows.ingest import ingest
    from lensspark.workflows.run import run
    from lensspark.workflows.score import score, score_frame
    from lensspark.workflows.selection import selection
    from lensspark.workflows.simulate import simulate
    from lensspark.workflows.study import study
    from lensspark.workflows.train import train

__version__ = "0.1.0"
__all__ = [
    "HogTransformer",
    "InputError",
    "candidates",
    "compare",
    "demo",
    "embed",
    "ensemble",
    "evaluate",
    "export",
    "forecast",
    "grades",
    "hog_udf",
    "ingest",
    "load_model",
    "run",
    "score",
    "score_frame",
    "score_udf",
    "selection",
    "simulate",
    "study",
    "train",
]

_HOMES = {
    "load_model": "models.store",
    "score_frame": "workflows.score",
    **dict.fromkeys(["HogTransformer", "hog_udf", "score_udf"], "spark.udfs"),
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `--help` is instant and `load_model` needs no pyspark.
    if name not in __all__:
        raise AttributeError(f"module 'lensspark' has no attribute {name!r}")
    return getattr(import_module(f"lensspark.{_HOMES.get(name, f'workflows.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
