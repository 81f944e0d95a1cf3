"""`tokendyno status`: the runs that are going with their jobs, and the last few that ended."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from tokendyno.cli.common import Json, new_app, run_argument
from tokendyno.cli.output import print_json
from tokendyno.cli.stored import RUN_TITLES, run_cells
from tokendyno.cli.tables import print_table

if TYPE_CHECKING:
    from tokendyno.sweep.control.following import FollowedJob
    from tokendyno.sweep.control.runs import Standing

app = new_app()

RunName = Annotated[str | None, run_argument("[RUN]", "A run's id, or its start.")]

_ENDED_SHOWN = 5


@app.command()
def status(run: RunName = None, as_json: Json = False) -> None:
    """Show the runs that are going, with their jobs, and the last few that ended."""
    from msgspec.structs import replace

    from tokendyno.results.summaries import stored_state
    from tokendyno.store.store import open_store
    from tokendyno.sweep.control.runs import Standing, open_runs, run_named
    from tokendyno.sweep.jobs.work import Work
    from tokendyno.sweep.summary import summary_of

    work = Work(Path.cwd())
    standings = open_runs(work)
    store = open_store(work.root)  # Only now, so that a run that has just ended is in it.
    wanted = None if run is None else run_named(work, store, run)
    shown = {standing.run.id for standing in standings}
    ended = [each for each in store.runs(wanted) if each.id not in shown][:_ENDED_SHOWN]
    standings = [s for s in standings if wanted in (None, s.run.id)]
    standings += [Standing(replace(each, state=stored_state(store, each))) for each in ended]
    if as_json:
        print_json([summary_of(s.run) | {"jobs": list(map(_job, s.jobs))} for s in standings])
    elif standings:
        _print(standings)
    else:
        print('There is no run yet. Start one with "tokendyno run".')


def _job(job: "FollowedJob") -> dict[str, Any]:
    handle = job.folder.handle
    where = {"executor": job.job.executor, "id": handle.read_text() if handle.exists() else None}
    return job.activity()._asdict() | where | {"points_left": len(job.left)}


def _print(standings: "list[Standing]") -> None:
    print_table(RUN_TITLES, (run_cells(each.run, each.run.state) for each in standings))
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
