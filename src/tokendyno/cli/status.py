"""`tokendyno status`: the runs that are going with their jobs, and the last few that ended."""

from pathlib import Path
from typing import Annotated, Any

from tokendyno.cli.common import Json, new_app, run_argument
from tokendyno.cli.output import print_json
from tokendyno.cli.stored import RUN_TITLES, run_cells
from tokendyno.cli.tables import print_table
from tokendyno.sweep.control.following import FollowedJob
from tokendyno.sweep.control.runs import RunStatus, recent_runs

app = new_app()

RunName = Annotated[str | None, run_argument("[RUN]", "A run's id, or its start.")]


@app.command()
def status(run: RunName = None, as_json: Json = False) -> None:
    """Show the runs that are going, with their jobs, and the last few that ended."""

    store, statuses = recent_runs(Path.cwd(), run)
    if as_json:
        print_json(
            [vars(store.summary(s.run)) | {"jobs": list(map(_job, s.jobs))} for s in statuses]
        )
    elif statuses:
        _print(statuses)
    else:
        print('There is no run yet. Start one with "tokendyno run".')


def _job(job: FollowedJob) -> dict[str, Any]:
    handle = job.folder.handle
    where = {"executor": job.job.executor, "id": handle.read_text() if handle.exists() else None}
    return job.activity()._asdict() | where | {"points_left": len(job.left)}


def _print(statuses: list[RunStatus]) -> None:
    print_table(RUN_TITLES, (run_cells(each.run) for each in statuses))
    if jobs := [_job(job) for each in statuses for job in each.jobs]:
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
    for run, going, controlled in statuses:
        if going and not controlled:
            print(f'\nRun {run.id} has lost its controller. "tokendyno run" adopts its jobs.')


def _doing(job: dict[str, Any]) -> str:
    return f"{job['doing']} {job['done']}/{job['total']}" if job["total"] else str(job["doing"])
