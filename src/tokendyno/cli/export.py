"""`tokendyno export`: prints results as JSON or CSV."""

import io
import sys
from typing import Annotated, Literal

import typer

from tokendyno.cli.common import new_app, print_json
from tokendyno.cli.stored import note_damage, workspace_store

app = new_app()


@app.command()
def export(
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="Only what answers this run, new or reused.")
    ] = None,
    form: Annotated[Literal["json", "csv"], typer.Option("--format", help="The form.")] = "json",
    kind: Annotated[
        Literal["load", "eval"] | None, typer.Option(help="Only timed loads, or only evals.")
    ] = None,
    valid: Annotated[
        bool, typer.Option("--valid", help="Leave out failed and retracted measurements.")
    ] = False,
    official: Annotated[bool, typer.Option("--official", help="Only official results.")] = False,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Print a row for each measurement, in InferenceX's aggregate fields. Times are in seconds."""
    from tokendyno.store.csvfile import write_csv

    store = workspace_store()
    if run is None:
        rows = store.rows()
    elif (named := store.named(run, "run", "import")).kind == "run":
        rows = store.rows_of_run(store.run(named.id))
    else:
        rows = store.rows(batch=named.id)
    note_damage(store)
    rows = [
        row
        for row in rows
        if kind in (None, row["kind"])
        and (row["valid"] or not valid)
        and (row.get("official") or not official)
    ]
    if form == "json" or as_json:
        print_json(rows)
    else:
        out = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8", newline="")
        write_csv(rows, out)
        out.detach()
