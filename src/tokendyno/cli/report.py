"""`tokendyno report`: the dashboard as one HTML file."""

from pathlib import Path
from typing import Annotated

import typer

from tokendyno.base.errors import InputError
from tokendyno.cli.common import new_app
from tokendyno.cli.output import note, warn
from tokendyno.dashboard.report import write_report

app = new_app()

DEFAULT_OUTPUT = Path("report.html")


@app.command()
def report(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write it.")
    ] = DEFAULT_OUTPUT,
) -> None:
    """Write the dashboard as one HTML file that works offline."""
    if output.is_dir():
        raise InputError(f"{output} is a folder. Name a file, such as {output / 'index.html'}.")
    about = write_report(Path.cwd(), output)
    warn(about.problems)
    if not about.charts:
        note('There is nothing to chart yet. Try "tokendyno run" or "tokendyno import".')
    print(f"Wrote the report to {output.absolute()}")
