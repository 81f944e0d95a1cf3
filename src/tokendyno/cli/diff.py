"""`tokendyno diff`: what a change does to each config."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tokendyno.cli.changes import Base, Head, base_or_main
from tokendyno.cli.common import Json, new_app
from tokendyno.cli.output import print_json
from tokendyno.gate.description import as_pull_request, as_rows, as_text
from tokendyno.gate.diff.change import read_change
from tokendyno.store.store import open_store

app = new_app()

Form = Literal["text", "json", "pr"]


@app.command()
def diff(
    base: Base = None,
    head: Head = None,
    form: Annotated[
        Form, typer.Option("--format", help="pr: a title, an empty line and a body.")
    ] = "text",
    as_json: Json = False,
) -> None:
    """Say what a change does to each config, and what measuring it should cost."""
    change = read_change(Path.cwd(), base_or_main(base), head)
    diffs = change.checked_configs()
    store = open_store(Path.cwd(), read_only=True)
    if form == "pr":
        title, body = as_pull_request(change, store)
        if as_json:
            print_json({"title": title, "body": body})
        else:
            print(f"{title}\n\n{body}")
    elif as_json or form == "json":
        print_json(as_rows(diffs, store))
    else:
        print(as_text(diffs, store))
