"""`simulate`: a table of mock lenses and non-lenses, whole or painted on real cutouts."""

import time
from collections.abc import Callable
from functools import partial
from os import PathLike
from typing import cast

from xxhash import xxh32_intdigest

from lensspark.console import progress_bar
from lensspark.errors import InputError
from lensspark.settings import Overrides
from lensspark.sim.painting import Method, survey_for_hosts
from lensspark.sim.survey import MockSurvey
from lensspark.spark.catalogs import Sources, inputs_of
from lensspark.spark.cutouts import numeric_column, numeric_columns, open_cutouts, sample_layouts
from lensspark.spark.failures import plain_errors
from lensspark.spark.outputs.opening import open_output
from lensspark.spark.outputs.pieces import Piece
from lensspark.spark.simulation.hosts import choose_hosts
from lensspark.spark.simulation.mocks import Painting, stream_mocks, stream_painted
from lensspark.spark.stream import Stream
from lensspark.spark.tables import Table, TableLike
from lensspark.storage.schemas import CUTOUTS, cutout_columns
from lensspark.stores import any_path
from lensspark.workflows.summary import Summary, returning_table

_MOST_MOCKS = 100_000_000
# Not `z` or `sigma`, which are as often a magnitude or a noise level.
_HOST_COLUMNS = {
    "velocity_dispersion": ("velocity_dispersion", "veldisp", "vdisp", "sigma_v"),
    "z_lens": ("z_lens", "redshift", "z_spec", "z_phot"),
    "seeing": ("seeing",),
}


@plain_errors()
def run_simulate(
    *,
    survey: str | PathLike[str],
    count: int,
    out: str | PathLike[str],
    onto: TableLike | None = None,
    method: str = "s2",
    seed: int = 0,
    set: Overrides = (),
    known: Sources | None = None,
    sigma_col: str | None = None,
    redshift_col: str | None = None,
    format: str | None = None,
) -> Summary:
    """Make `count` labelled mocks. The same arguments always give the same rows.

    Args:
        survey: A preset in conf/surveys, or a YAML file like those.
        out: A new table. If it holds these very mocks already, nothing is done.
        onto: Real cutouts to paint arcs on. Unpainted ones are the non-lenses.
        method: "s1" shapes the mass like the host and lenses real galaxies; "s2" draws both.
        set: Survey settings to change: `{"psf.fwhm": 0.9}` or `["psf.fwhm=0.9"]`.
        known: A catalogue of lenses to keep out of the hosts, besides those labelled in `onto`.
        sigma_col, redshift_col: The hosts' velocity dispersion (km/s) and redshift, if not drawn.
        format: "delta" (the default) or "parquet".
    """
    started = time.monotonic()
    settings = MockSurvey.load(survey, set)
    if count < 1 or seed < 0:
        raise InputError(f"count is {count} and seed {seed}; they must be at least 1 and 0")
    if count > _MOST_MOCKS:
        raise InputError(f"count is {count:,}, and a table takes at most {_MOST_MOCKS:,} mocks")
    if onto is None and (known or sigma_col or redshift_col or method != "s2"):
        raise InputError("--method, --known, --sigma-col and --redshift-col need --onto")
    with open_output(out, CUTOUTS, format, inputs_of(onto, known)) as output:
        stream: Callable[[], Stream]  # lazy, since planning one can start Java
        if onto is None:
            recipe = _hash(settings, count, seed)
            stream = partial(stream_mocks, settings, count, seed, recipe)
        else:
            named = {"velocity_dispersion": sigma_col, "z_lens": redshift_col}
            how = cast(Method, method)
            stream, recipe = _paint(onto, settings, how, count, seed, known, named)

        def update() -> None:
            if output.stored is None:
                output.write([Piece([stream()])])
            elif output.stored.stream(cutout_columns("recipe")).count("recipe") == {recipe: count}:
                output.found_done(count)
            else:
                raise InputError(
                    f"{out} holds other cutouts already; delete it, or choose another --out"
                )

        with progress_bar("Simulating", count, output.rows_done):
            output.retrying(update)
    return Summary.of("Simulated", output, [], started)


simulate = returning_table(run_simulate)


def _paint(
    onto: TableLike,
    survey: MockSurvey,
    method: Method,
    count: int,
    seed: int,
    known: Sources | None,
    named: dict[str, str | None],
) -> tuple[Callable[[], Stream], int]:
    table = open_cutouts(onto)
    for layout in sample_layouts(table):
        survey_for_hosts(layout, survey, method)
    columns = _host_columns(table, named)
    hosts = choose_hosts(table, count, seed, known, set(columns.values()))
    recipe = _hash(survey, count, seed, method, columns, hosts.to_pydict())
    painting = Painting(survey, method, seed, recipe, columns)
    return partial(stream_painted, table, hosts, count, painting), recipe


def _host_columns(table: Table, named: dict[str, str | None]) -> dict[str, str]:
    numeric = numeric_columns(table)
    found = {
        quantity: named.get(quantity) or next((name for name in usual if name in numeric), None)
        for quantity, usual in _HOST_COLUMNS.items()
    }
    return {quantity: numeric_column(table, name) for quantity, name in found.items() if name}


def _hash(survey: MockSurvey, *settings: object) -> int:
    files = [
        any_path(name).read_bytes() for name in (survey.psf.file, survey.sources.images) if name
    ]
    return xxh32_intdigest(repr((survey, settings, [*map(xxh32_intdigest, files)])).encode())
