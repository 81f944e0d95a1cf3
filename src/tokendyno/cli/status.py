"""`tokendyno status`: the runs that are going with their jobs, and the last few that ended."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokendyno.cli.common import Json, new_app, print_json, print_table

if TYPE_CHECKING:
    from tokendyno.store.records import Run
    from tokendyno.sweep.control import Standing
    from tokendyno.sweep.following import Followed

app = new_app()

RunName = Annotated[
    str | None,
    typer.Argument(metavar="[RUN]", help="A run's id, or its start.", show_default=False),
]

_ENDED_SHOWN = 5


@app.command()
def status(run: RunName = None, as_json: Json = False) -> None:
    """Show the runs that are going, with their jobs, and the last few that ended."""
    from tokendyno.store.store import open_store
    from tokendyno.sweep.control import Standing, open_runs, run_named
    from tokendyno.sweep.totals import summary_of
    from tokendyno.sweep.work import Work

    work = Work(Path.cwd())
    standings = open_runs(work)
    store = open_store(work.root)  # Only now, so that a run that has just ended is in it.
    wanted = None if run is None else run_named(work, store, run)
    shown = {standing.run.id for standing in standings}
    ended = [Standing(_as_known(each)) for each in store.runs(wanted) if each.id not in shown]
    standings = [s for s in standings if wanted in (None, s.run.id)] + ended[:_ENDED_SHOWN]
    if as_json:
        print_json([summary_of(s.run) | {"jobs": list(map(_job, s.jobs))} for s in standings])
    elif standings:
        _print(standings)
    else:
        print('There is no run yet. Start one with "tokendyno run".')


def _as_known(run: "Run") -> "Run":
    """A run that was started in another workspace may or may not be going."""
    from msgspec.structs import replace

    return replace(run, state="unfinished") if run.state == "running" else run


def _job(job: "Followed") -> dict[str, Any]:
    handle = job.folder.handle
    where = {"executor": job.job.executor, "id": handle.read_text() if handle.exists() else None}
    return job.activity()._asdict() | where | {"points_left": len(job.left)}


def _print(standings: "list[Standing]") -> None:
    from tokendyno.store.manifests import counts_of
    from tokendyno.sweep.totals import told_counts

    print_table(
        ["run", "state", "official", "started (UTC)", "points"],
        (
            [run.id, run.state, run.official, _minute(run.started), told_counts(counts_of(run))]
            for run, _, _ in standings
        ),
    )
    if jobs := [_job(job) for standing in standings for job in standing.jobs]:
        print()
        print_table(
            ["job", "on", "point", "state", "points left"],
            (
                [
                    job["job"],
                    f"{job['executor']} {job['id']}",
                    job["label"],
                    _doing(job),
                    job["points_left"],
                ]
                for job in jobs
            ),
        )
    for run, going, controlled in standings:
        if going and not controlled:
            print(f'\nRun {run.id} has lost its controller. "tokendyno run" adopts its jobs.')


def _doing(job: dict[str, Any]) -> str:
    return f"{job['doing']} {job['done']}/{job['total']}" if job["total"] else str(job["doing"])


def _minute(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(seconds))
