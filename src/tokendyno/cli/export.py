"""`tokendyno export`: prints results as JSON or CSV."""

import io
import sys
from typing import Annotated, Literal

import typer

from tokendyno.base.errors import InputError
from tokendyno.cli.common import new_app
from tokendyno.cli.completion import run_ids
from tokendyno.cli.output import print_json
from tokendyno.cli.stored import note_damage, workspace_store
from tokendyno.exchange.csvfile import write_csv
from tokendyno.exchange.exporting import exported_rows

app = new_app()


@app.command()
def export(
    run: Annotated[
        str | None,
        typer.Option(
            metavar="ID", autocompletion=run_ids, help="Only what answers this run, new or reused."
        ),
    ] = None,
    form: Annotated[Literal["json", "csv"], typer.Option("--format", help="The form.")] = "json",
    kind: Annotated[
        Literal["load", "eval"] | None, typer.Option(help="Only timed loads, or only evals.")
    ] = None,
    valid: Annotated[
        bool, typer.Option("--valid", help="Leave out failed and retracted measurements.")
    ] = False,
    official: Annotated[bool, typer.Option("--official", help="Only official results.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
) -> None:
    """Print a row for each measurement, in InferenceX's aggregate fields. Times are in seconds."""
    if as_json and form != "json":
        raise InputError(f"--json and --format {form} ask for two forms. Give one of them.")
    store = workspace_store()
    rows = exported_rows(store, run, kind, valid=valid, official=official)
    note_damage(store)
    if form == "json":
        print_json(rows)
    else:
        out = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8", newline="")
        write_csv(rows, out)
        out.detach()
