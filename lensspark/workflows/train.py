"""`train`: from labelled cutout tables to a model."""

from os import PathLike

from lensspark.files import output_path
from lensspark.metrics.evaluation import Evaluation
from lensspark.models.base import Model
from lensspark.models.linear import LinearConfig
from lensspark.models.store import check_model_folder, save_model
from lensspark.settings import Overrides
from lensspark.spark.catalogs import Sources, as_list
from lensspark.spark.failures import plain_errors
from lensspark.spark.labelled import Labelled
from lensspark.spark.mllib import Features
from lensspark.spark.tables import TableLike
from lensspark.spark.tuning import tune


@plain_errors()
def train(
    table: Sources,
    *more_tables: TableLike,
    out: str | PathLike[str],
    model: str | PathLike[str] = "hog",
    set: Overrides = (),
) -> Model:
    """Train a model, print its metrics on a hold-out that it never sees, and save it.

    Args:
        table: Cutout tables or DataFrames. Rows with no label or no pixels are passed over.
        out: The model's folder. An earlier model there is replaced.
        model: A preset in conf/models, or a YAML file like those.
        set: Settings to change: `{"C": 10}` or `["descriptor.cell=4"]`.
    """
    config = LinearConfig.load(model, set)
    folder = output_path(out)
    check_model_folder(folder)
    labelled = Labelled.open([*as_list(table), *more_tables], config.neighbour_radius, config.seed)
    is_held_out = labelled.lots < config.holdout
    training, held_out = labelled.where(~is_held_out), labelled.where(is_held_out)
    remedy = "label more objects, loosen the groups, or train with --set holdout=0"
    training.require_both_classes("the training side of the split", remedy)
    if config.holdout:
        held_out.require_both_classes("the hold-out", remedy)

    chosen, grid = tune(training, config)
    with Features(training, chosen) as features:
        trained = features.fit(training, chosen).model
    if grid:
        trained.card.training["grid"] = grid
        print(
            f"Best of {len(grid)} grid points: {max(grid, key=lambda row: row['auc'])['settings']}"
        )
    print(f"Trained on {training.lenses:,} lenses and {training.non_lenses:,} non-lenses")
    if config.holdout:
        scores = held_out.score(trained)
        evaluation = Evaluation.of(scores["logit"], scores["label"], scores["brightness"])
        trained.card.training["holdout"] = dict(evaluation)
        print(f"Hold-out: {evaluation}")
    save_model(trained, folder)
    print(f"Saved model {trained.fingerprint} to {out}")
    return trained
