"""`tokendyno runs`: lists runs."""

from typing import Annotated

import typer

from tokendyno.base.words import listed
from tokendyno.cli.common import Json, new_app
from tokendyno.cli.output import note, print_json
from tokendyno.cli.stored import (
    RUN_TITLES,
    note_damage,
    run_cells,
    workspace_store,
)
from tokendyno.cli.tables import print_table
from tokendyno.model.records import Run
from tokendyno.sweep.control.runs import with_live_states

app = new_app()


@app.command()
def runs(
    pr: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only this pull request's runs.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List runs, the oldest first."""
    store = workspace_store()
    chosen = [run for run in reversed(store.runs()) if pr in (None, run.pull_request)]
    chosen = with_live_states(store.root, chosen)
    note_damage(store)
    if as_json:
        print_json(list(map(store.summary, chosen)))
    elif chosen:
        titles = [*RUN_TITLES, "revision"] + ["settings changed"] * any(r.changes for r in chosen)
        rows = (_cells(run, store.summary(run).retracted)[: len(titles)] for run in chosen)
        print_table(titles, rows)
    else:
        note(f'No runs in {store.path}. "tokendyno run" makes one; "tokendyno pull" gets some.')


def _cells(run: Run, retracted: int) -> list[object]:
    *cells, counts = run_cells(run)
    counts = f"{counts}, {retracted} since retracted" if retracted else counts
    return [*cells, counts, _revision(run), listed(run.changes, 3) or None]


def _revision(run: Run) -> str | None:
    commit = run.commit and run.commit[:8] + ("+edits" if run.dirty else "")
    parts = (f"#{run.pull_request}" if run.pull_request else None, run.branch, commit)
    return " ".join(filter(None, parts)) or None
