"""`tokendyno matrix`: InferenceX's matrix generator, with its flags and its JSON."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from tokendyno.base.tree import DiskTree
from tokendyno.catalog.filters import Filters
from tokendyno.catalog.load import read_catalog
from tokendyno.cli.common import new_app
from tokendyno.cli.flags import with_filters
from tokendyno.cli.output import print_json, warn
from tokendyno.inferencex.matrix import matrix

app = new_app()

ConfigFiles = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE...", help="Master files. By default, configs/*-master.yaml."),
]
RunnerConfig = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="The runners file. By default, configs/runners.yaml."),
]


@app.callback(no_args_is_help=True)
def _group() -> None:
    """Print the rows of InferenceX's matrix generator, as JSON."""


@app.command("full-sweep")
@with_filters
def full_sweep(
    filters: Filters, config_files: ConfigFiles = None, runner_config: RunnerConfig = None
) -> None:
    """Print the rows of every config that the filters keep."""
    _print_matrix([], filters, config_files, runner_config)


@app.command("test-config")
@with_filters
def test_config(
    filters: Filters,
    config_keys: Annotated[list[str], typer.Option(metavar="KEY...", help="Config keys or globs.")],
    config_files: ConfigFiles = None,
    runner_config: RunnerConfig = None,
) -> None:
    """Print the rows of the named configs, in the order given."""
    _print_matrix(config_keys, filters, config_files, runner_config)


def _print_matrix(
    keys: list[str], filters: Filters, files: list[str] | None, runners_file: str | None
) -> None:
    gc.disable()  # Nothing built here is garbage, and scanning it makes time grow faster than size.
    rows, warnings = matrix(read_catalog(DiskTree(Path.cwd()), files, runners_file), keys, filters)
    warn(warnings)
    print_json(rows)
