"""`tokendyno retract`: withdraws results without deleting them."""

from typing import Annotated

import typer

from tokendyno.base.words import counted
from tokendyno.cli.common import Json, new_app, run_argument
from tokendyno.cli.output import print_json
from tokendyno.cli.stored import workspace_store
from tokendyno.results.retraction import retract_all

app = new_app()


@app.command()
def retract(
    ids: Annotated[list[str], run_argument("ID...", "Runs, measurements, imports or their rows.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. It is kept with the result.")],
    as_json: Json = False,
) -> None:
    """Take results off the curves and out of reuse, for good. Their files stay."""
    done = retract_all(workspace_store(), ids, reason)
    if as_json:
        print_json([{"id": n.id, "kind": n.kind, "retracted": len(rows)} for n, rows in done])
        return
    for named, rows in done:
        print(f"Retracted {named.kind} {named.id}, with {counted(len(rows), 'result')}.")
