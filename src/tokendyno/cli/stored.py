"""What the commands that show stored results share: the store, a run's state, and tables."""

import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokendyno.base.errors import Failure
from tokendyno.cli.output import print_json, warn

if TYPE_CHECKING:
    from tokendyno.exchange.transfer.copying import Copied
    from tokendyno.model.records import Run
    from tokendyno.store.store import Store

PLACES = "A folder, a .zip, .tar or .tar.gz file, or s3://BUCKET/PREFIX."
RUN_TITLES = ("run", "started (UTC)", "state", "official", "points")
_MOST_NAMED = 5


def workspace_store() -> "Store":
    from tokendyno.store.store import open_store

    return open_store(Path.cwd())


def note_damage(store: "Store") -> None:
    damaged = store.damaged()
    warn(damaged[:_MOST_NAMED])
    if len(damaged) > _MOST_NAMED:
        warn([f"and {len(damaged) - _MOST_NAMED} more damaged folders."])


def summary_of(store: "Store", run: "Run") -> dict[str, Any]:
    """A run as `runs --json` prints it."""
    from tokendyno.results import summaries

    return vars(summaries.summary_of(store, run)) | {"state": state_of(store, run)}


def run_cells(run: "Run", state: str) -> list[object]:
    """What stands under RUN_TITLES."""
    from tokendyno.store.manifests import counts_of
    from tokendyno.sweep.summary import told_counts

    started = time.strftime("%Y-%m-%d %H:%M", time.gmtime(run.started))
    return [run.id, started, state, run.official, told_counts(counts_of(run)) or None]


def state_of(store: "Store", run: "Run") -> str:
    from tokendyno.results.summaries import stored_state

    state = stored_state(store, run)
    return _open_states(store.root).get(run.id, state) if state == "unfinished" else state


@cache
def _open_states(root: Path) -> dict[str, str]:
    from tokendyno.sweep.control.runs import open_runs
    from tokendyno.sweep.jobs.work import Work

    return {each.run.id: each.run.state for each in open_runs(Work(root))}


def verdict_of(row: dict[str, Any]) -> str:
    if row.get("retracted"):
        return "retracted"
    if row["valid"]:
        return "official" if row.get("official") else "valid"
    reasons = row.get("reasons")
    return (
        f"invalid: {', '.join(map(str, reasons))}" if isinstance(reasons, Sequence) else "invalid"
    )


def report_copy(copied: "Copied", direction: str, as_json: bool) -> None:
    """Tell how a push or a pull went. Anything that was left behind is a failure."""
    if as_json:
        print_json(copied._asdict() | {"damaged": list(map(str, copied.damaged))})
    else:
        print(f"Entries copied {direction}: {copied.copied}. Already there: {copied.present}.")
    if copied.damaged:
        raise Failure("\n".join(map(str, copied.damaged)))
