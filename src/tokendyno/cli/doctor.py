"""`tokendyno doctor`: checks what a sweep needs, and says how to fix what is missing."""

from collections.abc import Sequence
from pathlib import Path

import typer
from rich.table import Table
from rich.text import Text

from tokendyno.base.errors import Diagnosis
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.load import master_files
from tokendyno.cli.common import Json, Keys, new_app
from tokendyno.cli.output import print_json
from tokendyno.cli.selection import select
from tokendyno.cli.tables import print_lines
from tokendyno.doctor.examine import examine

app = new_app()

_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


@app.command()
def doctor(keys: Keys = None, as_json: Json = False) -> None:
    """Check the runtimes, GPUs, Slurm, models, disk, open files and store that a sweep needs.

    It downloads nothing and starts nothing. The exit status is 1 if a check fails.
    """
    tree = DiskTree(Path.cwd())
    points = select(keys) if keys or master_files(tree) else ()
    checks = examine(tree.root, points)
    if as_json:
        print_json({"checks": [check._asdict() for check in checks]})
    else:
        _print(checks)
    raise typer.Exit(int(any(check.status == "error" for check in checks)))


def _print(checks: Sequence[Diagnosis]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for check in checks:
        text = f"{check.message}\nFix: {check.fix}" if check.fix else check.message
        table.add_row(Text(check.status, _COLOURS[check.status]), check.check, text)
    print_lines(table)
