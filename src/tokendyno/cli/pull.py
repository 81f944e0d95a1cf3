"""`tokendyno pull`: copies results from another store."""

from typing import Annotated

import typer

from tokendyno.cli.common import Json, new_app
from tokendyno.cli.stored import PLACES, report_copy, workspace_store
from tokendyno.exchange.transfer import copying

app = new_app()


@app.command()
def pull(
    source: Annotated[str, typer.Argument(metavar="FROM", help=PLACES)], as_json: Json = False
) -> None:
    """Fetch the results that this store lacks, and check each against its checksums."""
    report_copy(copying.pull(workspace_store(), source), f"from {source}", as_json)
