"""Fitting a model of any kind to labelled objects."""

import numpy as np
import pyarrow as pa

from lensspark.models.base import Model
from lensspark.models.cascade import CascadeConfig, CascadeModel
from lensspark.models.cnn.config import CnnConfig
from lensspark.models.config import TrainingConfig
from lensspark.models.kinds import load_config
from lensspark.models.linear import LinearConfig
from lensspark.models.measuring import check_fit
from lensspark.models.seen import remember
from lensspark.models.store import load_model
from lensspark.spark.training.finetuning import fit_cnn
from lensspark.spark.training.labelled import Labelled
from lensspark.stores import AnyPath, any_path


def fit_model(training: Labelled, config: TrainingConfig, scratch: AnyPath | None = None) -> Model:
    """Fit to `training`. A network keeps its checkpoint in the folder `scratch`."""
    if isinstance(config, CnnConfig):
        return fit_cnn(training, config, scratch)
    if isinstance(config, CascadeConfig):
        return _fit_cascade(training, config, scratch)
    assert isinstance(config, LinearConfig)
    return _fit_linear(training, config)


def measure_cascade(
    model: CascadeModel, labelled: Labelled, config: CascadeConfig
) -> dict[str, float]:
    """How many lenses the second model finds, the share of those kept, and of non-lenses passed."""
    first, second = _score_both(model.first, model.second, labelled)
    labels, is_passed = first["label"].to_numpy(), first["logit"].to_numpy() >= model.threshold
    is_found = config.is_found(second["logit"].to_numpy(), labels)
    return {
        "found": int(is_found.sum()),
        "kept": int(is_passed[is_found].sum()),
        "non_lenses_passed": float(is_passed[labels == 0].mean()),
    }


def _fit_linear(training: Labelled, config: LinearConfig) -> Model:
    # MLlib is slow to import, and a network needs none of it.
    from lensspark.spark.training.mllib import Features
    from lensspark.spark.training.tuning import tune

    chosen, grid = tune(training, config)
    with Features(training, chosen) as features:
        model = features.fit(training, chosen).model
    if grid:
        model.card.training["grid"] = grid
    return model


def _fit_cascade(labelled: Labelled, config: CascadeConfig, scratch: AnyPath | None) -> Model:
    shared = config.model_dump(include={"seed", "weights", "repeats"}, exclude_defaults=True)
    members = [
        load_model(name) if any_path(name).is_dir() else load_config(name, shared)
        for name in (config.first, config.second)
    ]
    training = validation = labelled
    if not all(isinstance(member, Model) for member in members):
        training, validation = labelled.split(
            config.validation, "the validation set", "label more objects"
        )
    for member in members:
        if isinstance(member, Model):
            check_fit(member, labelled.layouts, "the training data")
            validation = validation.unseen_by(member)
    validation.require_both_classes("what neither model trained on", "add a table of other objects")
    config.choose_threshold(np.zeros(validation.lenses))  # refuses too few, before any training
    first, second = (
        each if isinstance(each, Model) else fit_model(training, each, folder)
        for each, folder in zip(members, (None, scratch), strict=True)
    )
    lenses = validation.where(validation.objects["label"].to_numpy() == 1)
    cheap, costly = (each["logit"].to_numpy() for each in _score_both(first, second, lenses))
    threshold = config.choose_threshold(cheap[config.is_found(costly, np.ones(len(cheap), int))])
    model = CascadeModel.assemble(first, second, threshold, remember(validation.objects))
    model.card.training.update(settings=config.model_dump(mode="json"), **validation.describe())
    return model


def _score_both(first: Model, second: Model, labelled: Labelled) -> tuple[pa.Table, pa.Table]:
    order = [("id", "ascending"), ("digest", "ascending")]
    return labelled.score(first).sort_by(order), labelled.score(second).sort_by(order)
