"""`tokendyno serve`: the dashboard and its API."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from tokendyno.cli.common import new_app
from tokendyno.cli.output import note
from tokendyno.dashboard.app import create_app
from tokendyno.dashboard.network import is_loopback, listen, url_of

app = new_app()


@app.command()
def serve(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The port; 0 takes any free one.")
    ] = 8050,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address to listen on.")
    ] = "127.0.0.1",
) -> None:
    """Serve the dashboard and its JSON API, read-only, until Ctrl-C."""

    import uvicorn

    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        private = is_loopback(listener.getsockname()[0])
        application = create_app(Path.cwd(), loopback_only=private)
        if not private:
            note("Anyone who can reach this address can read the results, commands and logs.")
        print(f"The dashboard is at {url_of(listener)} until you press Ctrl-C.", flush=True)
        config = uvicorn.Config(application, log_level="warning", timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listener])
