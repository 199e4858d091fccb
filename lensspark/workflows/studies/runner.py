"""Carrying out a study's runs. Models and test scores are kept, so that a study resumes."""

import time
from contextlib import ExitStack
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from xxhash import xxh64_hexdigest

from lensspark import __version__
from lensspark.console import note
from lensspark.errors import InputError
from lensspark.models.base import Model
from lensspark.models.linear import LinearConfig
from lensspark.models.store import CARD, load_model, save_model
from lensspark.saving import replacing
from lensspark.settings import read_yaml
from lensspark.spark.training.fitting import fit_model
from lensspark.spark.training.labelled import Labelled
from lensspark.spark.training.mllib import Features
from lensspark.spark.training.tuning import tune
from lensspark.stores import AnyPath, canonical
from lensspark.workflows.ingest import run_ingest
from lensspark.workflows.simulate import run_simulate
from lensspark.workflows.studies.plan import Run, Study, TableRecipe
from lensspark.workflows.studies.splits import Split
from lensspark.workflows.summary import Summary


class Runner(ExitStack):
    """Makes what is missing from `tables`, `models` and `runs` in `folder`."""

    def __init__(self, study: Study, folder: AnyPath) -> None:
        super().__init__()
        self._study, self._folder = study, folder
        self._paths: dict[str, str] = {}
        self._labelled: dict[tuple[Any, ...], Labelled] = {}
        self._features: dict[tuple[Any, ...], Features] = {}

    def table(self, name: str) -> str:
        """The path of a table, brought up to date."""
        if name not in self._paths:
            recipe = self._study.tables[name]
            self._paths[name] = self._expand(recipe.path) or self._make(name, recipe)
        return self._paths[name]

    def _make(self, name: str, recipe: TableRecipe) -> str:
        verb: Any = run_simulate if recipe.simulate else run_ingest
        arguments = self._expand(recipe.simulate.model_dump() if recipe.simulate else recipe.ingest)
        if arguments.get("onto") in self._study.tables:
            arguments["onto"] = self.table(arguments["onto"])
        # A new recipe gets a new table, since `ingest` only ever adds to one.
        survey = recipe.simulate and read_yaml(arguments["survey"], "surveys")
        key = _key(arguments, survey and {"simulation": survey.get("simulation")})
        out = canonical(self._folder / "tables" / f"{Path(name).name}-{key[:8]}")
        try:
            signature(verb).bind(**arguments, out=out)
        except TypeError as error:
            raise InputError(f"the study's table {name}: {error}") from None
        summary: Summary = verb(**arguments, out=out)
        note(str(summary))
        return summary.out

    def scores(self, run: Run) -> pa.Table:
        """The test objects' `id`, `label`, `brightness`, `logit` and `logit_one_rotation`.

        Each row also has the run's `train_size`, `fit_seconds` and `model` folder.
        """
        split = self._split(run)
        training = split.training(partial(self._logits, split))
        return self._scored(split, training, split.test)

    def _split(self, run: Run) -> Split:
        config = run.config
        names = list(dict.fromkeys([*run.variant.training_tables, run.variant.test]))
        key = (*names, config.neighbour_radius, config.seed)
        if key not in self._labelled:
            tables = [self.table(name) for name in names]
            self._labelled[key] = Labelled.open(tables, config.neighbour_radius, config.seed)
        return Split.of(run, self._labelled[key], names)

    def _logits(self, split: Split, training: Labelled, objects: Labelled) -> NDArray[np.float64]:
        """In the order of `objects`, whose ids are distinct only within a table."""
        by_table = [self._scored(split, training, some) for _, some in objects.by_table()]
        return np.concatenate([scores["logit"].to_numpy() for scores in by_table])

    def _scored(self, split: Split, training: Labelled, test: Labelled) -> pa.Table:
        """The scores, in order of id, of objects from one table."""
        name = _key(split.run.config, _contents(training, "table"))
        file = self._folder / "runs" / f"{_key(name, _contents(test, 'id'))}.parquet"
        if not file.exists():
            model = self._model(split, training, self._folder / "models" / name)
            averaged, single = (test.score(model, turns).sort_by("id") for turns in (4, 1))
            scores = averaged.select(["id", "label", "brightness", "logit"])
            scores = scores.append_column("logit_one_rotation", single["logit"])
            seconds = model.card.training["fit_seconds"]
            constants = {"train_size": len(training.objects), "fit_seconds": seconds, "model": name}
            for column, value in constants.items():
                scores = scores.append_column(column, pa.repeat(value, len(scores)))
            with replacing(file) as draft:
                pq.write_table(scores, draft)
        return pq.read_table(pa.BufferReader(file.read_bytes()))

    def _model(self, split: Split, training: Labelled, folder: AnyPath) -> Model:
        if (folder / CARD).exists():
            return load_model(folder)
        run = split.run
        note(f"Training {run.name} {run.point or ''} seed {run.config.seed} fold {run.fold}")
        if isinstance(run.config, LinearConfig):
            config, _ = tune(training, run.config)
            features = self._features_of(split, config)
            started = time.monotonic()
            model: Model = features.fit(training, config).model
        else:
            started = time.monotonic()
            model = fit_model(training, run.config)
        model.card.training["fit_seconds"] = time.monotonic() - started
        save_model(model, folder)
        return model

    def _features_of(self, split: Split, config: LinearConfig) -> Features:
        key = (split.run.variant.training_tables, config.feature_settings)
        if key not in self._features:
            self.close()  # one set of features at a time, since one can fill the memory
            self._features = {key: self.enter_context(Features(split.pool, config))}
            self._features[key].compute()
        return self._features[key]

    def _expand(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._expand(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._expand(each) for each in value]
        return value.replace("{data}", self._study.data) if isinstance(value, str) else value


def _key(*facts: object) -> str:
    return xxh64_hexdigest(repr((__version__, facts)).encode())


def _contents(labelled: Labelled, also: str) -> object:
    return labelled.objects.select(["digest", "label", also]).to_pydict()
