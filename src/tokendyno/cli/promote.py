"""`tokendyno promote`: makes a run's results official."""

from typing import Annotated

from tokendyno.base.data import grouped
from tokendyno.base.words import counted
from tokendyno.cli.common import Json, new_app, run_argument
from tokendyno.cli.output import print_json
from tokendyno.cli.stored import workspace_store
from tokendyno.cli.tables import print_table
from tokendyno.results.promotion import Promoted, promote_here

app = new_app()


@app.command()
def promote(
    run: Annotated[str, run_argument("RUN", "The run of the change that was merged.")],
    as_json: Json = False,
) -> None:
    """Make a run's results official, for the points that the working tree still has.

    Run it after the merge. It lists the points that are left to measure.
    """
    store = workspace_store()
    chosen = store.run(run)
    done = promote_here(store, chosen)
    if not as_json:
        _tell(chosen.id, done)
        return
    counts = {"promoted": len(done.promoted), "left": len(done.left), "stale": done.stale}
    left = [
        {"config": p.config, "fingerprint": p.fingerprint, "conc": p.point.case.conc}
        for p in done.left
    ]
    print_json({"run": chosen.id, **counts, "left_points": left})


def _tell(run: str, done: Promoted) -> None:
    print(f"Promoted {counted(len(done.promoted), 'point')} of run {run}.")
    if done.stale:
        print(f"Left out {counted(done.stale, 'point')} that this tree has changed or dropped.")
    if not done.left:
        print("Nothing is left to measure.")
        return
    print(f'"tokendyno run --official" has {counted(len(done.left), "point")} left to measure:\n')
    print_table(
        ("config", "points", "concurrencies"),
        (
            (config, len(left), " ".join(map(str, sorted({p.point.case.conc for p in left}))))
            for config, left in grouped(done.left, lambda planned: planned.config).items()
        ),
    )
