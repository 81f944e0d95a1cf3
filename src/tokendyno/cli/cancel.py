"""`tokendyno cancel`: stops runs, with their jobs and servers."""

from pathlib import Path

from tokendyno.cli.common import Json, new_app
from tokendyno.cli.output import print_json
from tokendyno.cli.status import RunName
from tokendyno.store.store import open_store
from tokendyno.sweep.control import runs
from tokendyno.sweep.jobs.work import Work

app = new_app()


@app.command()
def cancel(run: RunName = None, as_json: Json = False) -> None:
    """Stop a run with its jobs and servers, or with no RUN, every run of this workspace.

    It returns when they are gone. What was finished is kept.
    """
    work = Work(Path.cwd())
    wanted = None if run is None else runs.run_named(work, open_store(work.root), run)
    going = [folder for folder in work.open_runs() if wanted in (None, folder.id)]
    runs.cancel(work, going)
    if as_json:
        print_json({"cancelled": [folder.id for folder in going]})
    elif going:
        print("\n".join(f"Run {folder.id} is cancelled." for folder in going))
    else:
        print(f"Run {wanted} has already ended." if wanted else "No run is going.")
