"""`tokendyno runs`: lists runs."""

from typing import Annotated, Any

import typer

from tokendyno.cli.common import Json, new_app, note, print_json, print_table
from tokendyno.cli.stored import note_damage, summary_of, workspace_store

app = new_app()

_COUNTS = ("measured", "reused", "failed", "skipped")


@app.command()
def runs(
    pull_request: Annotated[
        int | None, typer.Option("--pr", metavar="N", help="Only this pull request's runs.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List runs, the oldest first."""
    store = workspace_store()
    chosen = [run for run in reversed(store.runs()) if pull_request in (None, run.pull_request)]
    summaries = [summary_of(store, run) for run in chosen]
    note_damage(store)
    if as_json:
        print_json(summaries)
    elif summaries:
        columns = ("run", "started (UTC)", "state", "official", *_COUNTS, "revision")
        print_table(columns, map(_cells, summaries))
    else:
        note(f'No runs in {store.results}. "tokendyno run" makes one; "tokendyno pull" gets some.')


def _cells(run: dict[str, Any]) -> list[object]:
    commit = run["commit"] and run["commit"][:8] + ("+edits" if run["dirty"] else "")
    revision = (run["pull_request"] and f"#{run['pull_request']}", run["branch"], commit)
    started = run["started"][:16].replace("T", " ")
    counts = (run[name] for name in _COUNTS)
    where = " ".join(filter(None, revision)) or None
    return [run["run"], started, run["state"], run["official"], *counts, where]
