"""`tokendyno push`: copies results to another store."""

from typing import Annotated

import typer

from tokendyno.cli.common import Json, new_app
from tokendyno.cli.stored import PLACES, report_copy, workspace_store
from tokendyno.exchange.transfer import copying

app = new_app()


@app.command()
def push(
    to: Annotated[str, typer.Argument(metavar="TO", help=PLACES)], as_json: Json = False
) -> None:
    """Copy the results that another store lacks. It is safe to repeat and to interrupt."""
    report_copy(copying.push(workspace_store(), to), f"to {to}", as_json)
