"""Carrying out a study's runs. Each is kept as a file of test scores, so that a study resumes."""

import time
from contextlib import ExitStack
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh64_hexdigest

from lensspark import __version__
from lensspark.catalog.splits import find_families
from lensspark.console import note
from lensspark.errors import InputError
from lensspark.settings import read_yaml
from lensspark.spark.labelled import Labelled
from lensspark.spark.mllib import Features
from lensspark.spark.tuning import tune
from lensspark.workflows.ingest import run_ingest
from lensspark.workflows.simulate import run_simulate
from lensspark.workflows.studies.plan import Run, Study, TableRecipe
from lensspark.workflows.summary import Summary


class Runner(ExitStack):
    """Makes tables in `folder/tables` when first needed, and keeps runs in `folder/runs`."""

    def __init__(self, study: Study, folder: Path) -> None:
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
        key = _key(arguments, recipe.simulate and read_yaml(arguments["survey"], "surveys"))
        out = self._folder / "tables" / f"{Path(name).name}-{key[:8]}"
        try:
            signature(verb).bind(**arguments, out=out)
        except TypeError as error:
            raise InputError(f"the study's table {name}: {error}") from None
        summary: Summary = verb(**arguments, out=out)
        note(str(summary))
        return summary.out

    def scores(self, run: Run) -> pa.Table:
        """The test objects' `id`, `label`, `brightness`, `logit` and `logit_one_rotation`.

        Each row also has the run's `train_size` and `fit_seconds`.
        """
        pool, training, test = self._split(run)
        contents = [
            each.objects.select(["digest", "label"]).to_pydict() for each in (training, test)
        ]
        key = _key(run.config, contents)
        file = self._folder / "runs" / f"{key}.parquet"
        if not file.exists():
            note(f"Training {run.name} {run.point or ''} seed {run.config.seed} fold {run.fold}")
            file.parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(
                self._fit_and_test(run, pool, training, test), file.with_suffix(".draft")
            )
            file.with_suffix(".draft").replace(file)
        return pq.read_table(file)

    def _split(self, run: Run) -> tuple[Labelled, Labelled, Labelled]:
        """All the objects of the training tables; those to train on; and those to test on."""
        variant, config = run.variant, run.config
        names = list(dict.fromkeys([*variant.train, variant.test]))
        key = (*names, config.neighbour_radius, config.seed)
        if key not in self._labelled:
            tables = [self.table(name) for name in names]
            self._labelled[key] = Labelled.open(tables, config.neighbour_radius, config.seed)
        labelled = self._labelled[key]
        place = labelled.objects["table"].to_numpy()
        in_pool = np.isin(place, [names.index(name) for name in variant.train])
        in_test = place == names.index(variant.test)
        in_test[in_test] = labelled.where(in_test).folds(variant.folds) == run.fold
        families = find_families(labelled.objects, config.neighbour_radius)
        training = labelled.where(in_pool & ~np.isin(families, families[in_test]))
        if run.train_size:
            training = training.sample(run.train_size)
        test = labelled.where(in_test)
        training.require_both_classes(f"{run.name}'s training set", "keep it apart from the test")
        test.require_both_classes(f"{run.name}'s test set", "use fewer folds")
        return labelled.where(in_pool), training, test

    def _fit_and_test(
        self, run: Run, pool: Labelled, training: Labelled, test: Labelled
    ) -> pa.Table:
        config, _ = tune(training, run.config)
        key = (run.variant.train, run.variant.test, config.feature_settings)
        if key not in self._features:
            self.close()  # one set of features at a time, since one can fill the memory
            self._features = {key: self.enter_context(Features(pool, config))}
            self._features[key].compute()
        started = time.monotonic()
        model = self._features[key].fit(training, config).model
        seconds = time.monotonic() - started
        averaged, single = (test.score(model, rotations).sort_by("id") for rotations in (4, 1))
        columns = {name: averaged[name] for name in ("id", "label", "brightness", "logit")}
        constants = {"train_size": len(training.objects), "fit_seconds": seconds}
        columns |= {name: pa.repeat(value, len(averaged)) for name, value in constants.items()}
        return pa.table(columns | {"logit_one_rotation": single["logit"]})

    def _expand(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._expand(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._expand(each) for each in value]
        return value.replace("{data}", self._study.data) if isinstance(value, str) else value


def _key(*facts: object) -> str:
    return xxh64_hexdigest(repr((__version__, facts)).encode())
