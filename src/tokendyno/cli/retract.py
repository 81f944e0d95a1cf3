"""`tokendyno retract`: withdraws results without deleting them."""

from typing import Annotated

import typer

from tokendyno.cli.common import Json, new_app, run_argument
from tokendyno.cli.output import print_json
from tokendyno.cli.stored import workspace_store

app = new_app()


@app.command()
def retract(
    id_: Annotated[str, run_argument("ID", "A run, a measurement, an import or one of its rows.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. It is kept with the result.")],
    as_json: Json = False,
) -> None:
    """Take results off the curves and out of reuse, for good. Their files stay."""
    from tokendyno.store import promotion

    named, rows = promotion.retract(workspace_store(), id_, reason)
    if as_json:
        print_json({"id": named.id, "kind": named.kind, "retracted": len(rows)})
    else:
        print(f"Retracted {named.kind} {named.id}. Results withdrawn: {len(rows)}.")
