"""What the commands that show stored results share: the store, a run's state, and tables."""

import time
from pathlib import Path

from tokendyno.base.errors import Failure
from tokendyno.cli.output import print_json, warn
from tokendyno.exchange.transfer.copying import Copied
from tokendyno.model.records import Run
from tokendyno.model.result import Result
from tokendyno.model.summary import counts_text
from tokendyno.store.store import Store, open_store

PLACES = "A folder, a .zip, .tar or .tar.gz file, or s3://BUCKET/PREFIX."
RUN_TITLES = ("run", "started (UTC)", "state", "official", "points")
_MOST_NAMED = 5


def workspace_store() -> Store:
    return open_store(Path.cwd())


def note_damage(store: Store) -> None:
    damaged = store.damaged()
    warn(damaged[:_MOST_NAMED])
    if len(damaged) > _MOST_NAMED:
        warn([f"and {len(damaged) - _MOST_NAMED} more damaged folders."])


def run_cells(run: Run) -> list[object]:
    """What stands under RUN_TITLES."""
    started = time.strftime("%Y-%m-%d %H:%M", time.gmtime(run.started))
    return [run.id, started, run.state, run.official, counts_text(run) or None]


def verdict_of(result: Result) -> str:
    if result.retraction is not None:
        return "retracted"
    if result.valid:
        return "official" if result.official else "valid"
    return f"invalid: {', '.join(result.reasons)}" if result.reasons else "invalid"


def report_copy(copied: Copied, direction: str, as_json: bool) -> None:
    """Tell how a push or a pull went. Anything that was left behind is a failure."""
    if as_json:
        print_json(copied._asdict() | {"damaged": list(map(str, copied.damaged))})
    else:
        print(f"Entries copied {direction}: {copied.copied}. Already there: {copied.present}.")
    if copied.damaged:
        raise Failure("\n".join(map(str, copied.damaged)))
