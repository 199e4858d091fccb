"""A study file, and the runs that it asks for. docs/studies.md explains each key."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from os import PathLike
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from lensspark.models.linear import LinearConfig
from lensspark.settings import (
    Overrides,
    Settings,
    combinations,
    merge,
    override,
    read_yaml,
    suggest,
)

# YAML reads 2e4 as text.
Count: TypeAlias = Annotated[PositiveInt, BeforeValidator(float)]


class Simulation(Settings):
    """The arguments of `simulate`. `onto` is another of the study's tables, or a path."""

    survey: str
    count: Count
    seed: NonNegativeInt = 0
    set: dict[str, Any] | None = None
    onto: str | None = None
    method: str = "s2"
    known: str | None = None
    sigma_col: str | None = None
    redshift_col: str | None = None


class TableRecipe(Settings):
    """One of: a table that exists, or the arguments of the verb that makes it."""

    path: str | None = None
    simulate: Simulation | None = None
    ingest: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(source is not None for _, source in self) != 1:
            raise ValueError("give one of path, simulate and ingest")
        return self


class Variant(Settings):
    train: tuple[str, ...] = Field(min_length=1)
    test: str
    model: str = "hog"
    set: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    sweep: dict[str, list[Any]] = {}  # noqa: RUF012
    train_size: Count | None = None
    folds: PositiveInt = 1
    seeds: tuple[NonNegativeInt, ...] = (0,)

    @model_validator(mode="after")
    def _leaves_something_to_train_on(self) -> Self:
        if self.folds == 1 and self.test in self.train:
            raise ValueError(f"{self.test} is both trained and tested on, so `folds` must exceed 1")
        if "seed" in self.sweep | self.set:
            raise ValueError("list the seeds under `seeds`")
        return self


class Plot(Settings):
    kind: Literal["roc", "purity", "sweep", "scores"]
    x: str | None = None
    variants: tuple[str, ...] | None = None

    @model_validator(mode="after")
    def _has_its_axis(self) -> Self:
        if self.kind in ("sweep", "scores") and self.x is None:
            raise ValueError(f"a {self.kind} plot needs `x`")
        return self


@dataclass(frozen=True)
class Run:
    """One fit and its test: a variant at one point of its sweep, with one seed and fold."""

    name: str
    variant: Variant
    point: dict[str, Any]
    config: LinearConfig
    train_size: int | None
    fold: int


class Study(Settings):
    data: str = "."
    ratio: PositiveFloat | None = None
    tables: dict[str, TableRecipe]
    variants: dict[str, Variant] = {}  # noqa: RUF012
    plots: dict[str, Plot] = {}  # noqa: RUF012

    @classmethod
    def load(cls, name: str | PathLike[str], overrides: Overrides) -> Self:
        values = override(read_yaml(name, "studies"), overrides)
        shared = values.pop("each", {})
        if isinstance(variants := values.get("variants"), dict):
            values["variants"] = {key: merge(shared, each or {}) for key, each in variants.items()}
        return cls.parse(values, f"study {name}")

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        for name, variant in self.variants.items():
            for table in {*variant.train, variant.test} - self.tables.keys():
                raise ValueError(f"{name}: no table {table!r}; {suggest(table, self.tables)}")
        for name, recipe in self.tables.items():
            hosts = self.tables.get(recipe.simulate.onto or "") if recipe.simulate else None
            if hosts and hosts.simulate and hosts.simulate.onto:
                raise ValueError(f"{name}: `onto` must be a table that is not itself painted")
        swept = {key for variant in self.variants.values() for key in variant.sweep}
        for name, plot in self.plots.items():
            if plot.kind == "sweep" and plot.x not in swept:
                raise ValueError(f"{name}: no variant sweeps {plot.x!r}")
            for absent in {*(plot.variants or ())} - self.variants.keys():
                raise ValueError(f"{name}: no variant {absent!r}; {suggest(absent, self.variants)}")
        return self

    def runs(self) -> Iterator[Run]:
        for name, variant in self.variants.items():
            for point in combinations(variant.sweep):
                changes = variant.set | point
                sized = variant.model_dump() | {
                    "train_size": changes.pop("train_size", variant.train_size)
                }
                size = Variant.parse(sized, name).train_size
                for seed, fold in product(variant.seeds, range(variant.folds)):
                    config = LinearConfig.load(variant.model, changes | {"seed": seed})
                    yield Run(name, variant, point, config, size, fold)
