"""`tokendyno changelog`: adds an entry, or repairs the new ones."""

from pathlib import Path
from typing import Annotated

import typer

from tokendyno.cli.changes import Base, Head, Pr, Remarks, base_or_main
from tokendyno.cli.common import new_app
from tokendyno.cli.output import note
from tokendyno.gate.diff.change import read_change
from tokendyno.gate.diff.refs import default_base
from tokendyno.gate.edit.record import EntryOptions, record_change
from tokendyno.gate.edit.repair import repair_changelog

app = new_app()


@app.callback(no_args_is_help=True)
def changelog() -> None:
    """Add or repair entries of perf-changelog.yaml."""


@app.command()
def add(
    base: Base = None,
    head: Head = None,
    pr: Pr = None,
    remarks: Remarks = None,
    append_only: Annotated[
        bool, typer.Option("--append-only", help="Mark it as adding points and altering none.")
    ] = False,
) -> None:
    """Append an entry that is written from the change's diff."""
    change = read_change(Path.cwd(), base_or_main(base), head)
    if entry := record_change(change, EntryOptions(pr, remarks or (), append_only)):
        print(entry)
        note("Appended to perf-changelog.yaml.")
    elif any(diff.needs_entry for diff in change.configs):
        note("The new entries already tell all of this change, so none was added.")
    else:
        note("No config is added or changed, so no entry is needed.")


@app.command()
def fix(base: Base = None, pr: Pr = None) -> None:
    """Resolve the conflict of two appended entries, move new ones last, and fix their links."""
    done = repair_changelog(Path.cwd(), base or default_base(Path.cwd()), pr)
    print("\n".join(done) or "Nothing to repair.")
