"""`train`: from labelled cutout tables to a model."""

from lensspark.errors import InputError
from lensspark.metrics.evaluation import Evaluation
from lensspark.models.base import Model
from lensspark.models.cascade import CascadeConfig, CascadeModel
from lensspark.models.config import TrainingConfig
from lensspark.models.kinds import load_config
from lensspark.models.store import check_model_folder, save_model
from lensspark.saving import output_path
from lensspark.settings import Overrides
from lensspark.spark.catalogs import Sources, as_list
from lensspark.spark.failures import plain_errors
from lensspark.spark.inspection.labels import open_verdicts
from lensspark.spark.tables import TableLike
from lensspark.spark.training.fitting import fit_model, measure_cascade
from lensspark.spark.training.labelled import Labelled
from lensspark.stores import PathName


@plain_errors()
def train(
    table: Sources,
    *more_tables: TableLike,
    out: PathName,
    model: PathName = "hog",
    labels: TableLike | None = None,
    set: Overrides = (),
) -> Model:
    """Train a model, save it, and print its metrics on a hold-out that it never sees.

    Args:
        table: Cutout tables or DataFrames. Rows with no label or no pixels are passed over.
        out: The model's folder. An earlier model there is replaced. A network that was
            interrupted resumes from its checkpoint there.
        model: A preset in conf/models, or a YAML file like those.
        labels: A label table from `grades`. Its consensus outranks the tables' own labels.
        set: Settings to change: `{"C": 10}`, or `["weights=[1, 5]"]` for two tables.
    """
    config, sources = load_config(model, set), [*as_list(table), *more_tables]
    for name in ("weights", "repeats"):
        if len(values := getattr(config, name)) not in (0, len(sources)):
            raise InputError(
                f"{name} is {list(values)}; give one for each of {len(sources)} tables"
            )
    folder = output_path(out)
    check_model_folder(folder)
    verdicts = None if labels is None else open_verdicts(labels)
    labelled = Labelled.open(sources, config.neighbour_radius, config.seed, verdicts)
    remedy = "label more objects, loosen the groups, or train with --set holdout=0"
    training, held_out = labelled.split(config.holdout, "the hold-out", remedy)

    trained = fit_model(training, config, folder)
    record = trained.card.training
    if grid := record.get("grid"):
        best = max(grid, key=lambda row: row["auc"])
        print(f"Best of {len(grid)} grid points: {best['settings']}")
    print(f"Trained on {record['lenses']:,} lenses and {record['non_lenses']:,} non-lenses")
    held_out = held_out.unseen_by(trained)  # A cascade's members may have been trained elsewhere.
    held_out = held_out.where(~held_out.objects["is_biased"].to_numpy())
    if held_out.lenses and held_out.non_lenses:
        _test(trained, held_out, config)
    elif config.holdout:
        print("No hold-out metrics: it lacks lenses, or non-lenses, that a fair test could count")
    save_model(trained, folder)
    print(f"Saved model {trained.fingerprint} to {out}")
    return trained


def _test(model: Model, held_out: Labelled, config: TrainingConfig) -> None:
    scores = held_out.score(model)
    evaluation = Evaluation.of(scores["logit"], scores["label"], scores["brightness"])
    model.card.training["holdout"] = dict(evaluation)
    print(f"Hold-out: {evaluation}")
    if isinstance(model, CascadeModel) and isinstance(config, CascadeConfig):
        result = model.card.training["cascade"] = measure_cascade(model, held_out, config)
        print(
            f"The cascade kept {result['kept']:,} of the {result['found']:,} hold-out lenses that "
            f"its second model finds ({result['kept'] / max(1, result['found']):.1%}; the aim was "
            f"{config.keep:.1%}), and passed {result['non_lenses_passed']:.1%} of the non-lenses"
        )
