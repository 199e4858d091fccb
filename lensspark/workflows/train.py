"""`train`: from labelled cutout tables to a model."""

from os import PathLike
from pathlib import Path

import numpy as np

from lensspark.errors import InputError, Unusable
from lensspark.metrics.counts import Counts
from lensspark.metrics.evaluation import Evaluation
from lensspark.models.base import Card, Model
from lensspark.models.linear import LinearConfig, LinearModel
from lensspark.models.seen import remember
from lensspark.models.store import check_model_folder, save_model
from lensspark.settings import Overrides, override, read_yaml
from lensspark.spark import mllib
from lensspark.spark.catalogs import Sources, as_list
from lensspark.spark.failures import plain_errors
from lensspark.spark.labelled import Labelled
from lensspark.spark.stream import kept
from lensspark.spark.tables import TableLike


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
    config = LinearConfig.parse(override(read_yaml(model, "models"), set), f"model {model}")
    folder = Path(out).expanduser()
    check_model_folder(folder)
    labelled = Labelled.open([*as_list(table), *more_tables], config.neighbour_radius, config.seed)
    is_held_out = labelled.lots < config.holdout
    training, held_out = labelled.where(~is_held_out), labelled.where(is_held_out)
    remedy = "label more objects, loosen the groups, or train with --set holdout=0"
    training.require_both_classes("the training side of the split", remedy)
    if config.holdout:
        held_out.require_both_classes("the hold-out", remedy)

    trained = _fit(training, config)
    print(f"Trained on {training.lenses:,} lenses and {training.non_lenses:,} non-lenses")
    if config.holdout:
        evaluation = evaluate_on(trained, held_out)
        trained.card.training["holdout"] = dict(evaluation)
        print(f"Hold-out: {evaluation}")
    save_model(trained, folder)
    print(f"Saved model {trained.fingerprint} to {out}")
    return trained


def evaluate_on(model: Model, labelled: Labelled) -> Evaluation:
    scores = labelled.score(model)
    labels, logits = scores["label"].to_numpy(), scores["logit"].to_numpy()
    brightness = scores["brightness"].to_numpy()
    known = np.isfinite(logits)
    return Evaluation(
        Counts.of(logits[known], labels[known]), None, Counts.of(brightness[known], labels[known])
    )


def _fit(training: Labelled, config: LinearConfig) -> Model:
    preprocessing = config.preprocessing(training.layouts)
    for layout in training.layouts:
        try:
            preprocessing.check(layout)
        except Unusable as fault:
            raise InputError(f"the training images do not all fit one model: {fault}") from None
    with kept(mllib.describe(training, config, preprocessing)) as features:
        weights, intercept = mllib.fit(features, training, config)
    card = Card(
        kind="linear",
        input=preprocessing,
        architecture={"descriptor": config.descriptor.model_dump(mode="json")},
        training={
            "settings": config.model_dump(mode="json"),
            "tables": [{"name": each.name, "version": each.version} for each in training.tables],
            "lenses": training.lenses,
            "non_lenses": training.non_lenses,
        },
    )
    tensors = {"weights": weights.astype(np.float32), "intercept": np.float32([intercept])}
    return LinearModel(card, tensors | remember(training.objects))
