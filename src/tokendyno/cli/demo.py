"""`tokendyno demo`: `init`, `run` and `report` for the starter's CPU config."""

import os
from pathlib import Path

import typer

from tokendyno.base.tree import DiskTree
from tokendyno.catalog.load import master_files, survey_catalog
from tokendyno.cli.common import new_app
from tokendyno.cli.output import note
from tokendyno.cli.report import report
from tokendyno.cli.run import run_points
from tokendyno.cli.selection import select
from tokendyno.starter.write import DEMO_CONFIG, write_starter
from tokendyno.sweep.control.options import Options

app = new_app()

_OWN_FOLDER = "tokendyno-demo"


@app.command()
def demo() -> None:
    """Sweep SmolLM2-135M on llama.cpp on this machine's CPU, and write the report.

    It runs in this workspace, or makes one here. Beside another catalog it uses ./tokendyno-demo.
    """
    tree = DiskTree(Path.cwd())
    if DEMO_CONFIG not in survey_catalog(tree).documents:
        if master_files(tree):
            os.makedirs(_OWN_FOLDER, exist_ok=True)
            os.chdir(_OWN_FOLDER)
        if write_starter(Path.cwd()):
            note(f"Wrote the demo's workspace in {Path.cwd()}.")
    run = run_points(select([DEMO_CONFIG]), Options())
    report()
    if run.state != "finished":
        raise typer.Exit(1)
