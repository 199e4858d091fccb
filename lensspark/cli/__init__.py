"""The `lensspark` command: arguments to workflows. Imports wait, so that `--help` is instant."""

import sys

import typer

from lensspark.cli import ensembles, inspection, measuring, models, searches, tables
from lensspark.errors import InputError
from lensspark.exiting import stopping_at_ctrl_c

app = typer.Typer(
    help="Find strong gravitational lenses in survey images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for verbs in (tables, models, ensembles, measuring, inspection, searches):
    app.add_typer(verbs.app)


def main(arguments: list[str] | None = None) -> None:
    try:
        with stopping_at_ctrl_c():
            app(arguments, prog_name="lensspark")
    except KeyboardInterrupt:
        print("lensspark: interrupted", file=sys.stderr)
        sys.exit(130)
    except SystemExit as stop:
        if stop.code:  # Databricks fails a task on any SystemExit, and typer raises one on success.
            raise
    except (InputError, OSError) as error:
        print(f"lensspark: {error}", file=sys.stderr)
        sys.exit(2)
    except ModuleNotFoundError as error:
        if error.name != "pyspark":
            raise
        print('lensspark: Spark is not installed; run pip install ".[spark]"', file=sys.stderr)
        sys.exit(2)
