"""Brings the results to a runner, which keeps nothing, and takes them back to their place."""

import os
import sys
from pathlib import Path

from tokendyno.base.data import grouped
from tokendyno.base.errors import Failure, InputError
from tokendyno.exchange.transfer import copying
from tokendyno.github.job import variable
from tokendyno.model.records import Run
from tokendyno.store.store import Store, open_store

_PLACE = "TOKENDYNO_STORE"


def keep_outside_checkout() -> None:
    """Choose this job's results folder, so that no commit can choose it or bring files into it."""
    if not os.environ.get("TOKENDYNO_RESULTS"):
        os.environ["TOKENDYNO_RESULTS"] = str(Path(variable("RUNNER_TEMP"), "tokendyno-results"))


def pulled(root: Path) -> Store:
    keep_outside_checkout()
    store = open_store(root)
    for problem in copying.pull(store, _place()).damaged:  # It must not stop every later job.
        print(f"warning: {problem}", file=sys.stderr)
    return store


def push(store: Store) -> int:
    """Copy what is new, and say how many entries that was."""
    copied = copying.push(store, _place())
    if copied.damaged:
        raise Failure("\n".join(map(str, copied.damaged)))
    return copied.copied


def runs_by_pull(store: Store) -> dict[int, list[Run]]:
    """Each pull request's runs, oldest first, less those that were retracted."""
    runs = (run for run in reversed(store.runs()) if run.pull_request and run.state != "retracted")
    return grouped(runs, lambda run: run.pull_request or 0)


def _place() -> str:
    """No job makes the place. One on the wrong disk would lose results, and measure all again."""
    place = os.environ.get(_PLACE, "").strip()
    if not (place.startswith("s3://") or (os.path.isabs(place) and os.path.exists(place))):
        raise InputError(
            f"The repository variable {_PLACE} names no place that this runner has. Set it to "
            "s3://BUCKET/PREFIX, or to the absolute path of a folder or an archive that outlives "
            'the job. "tokendyno push PLACE" makes one.'
        )
    return place
