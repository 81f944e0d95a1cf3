"""`tokendyno logs`: what a run's controller, workers and servers wrote."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from tokendyno.base.masking import Masker
from tokendyno.cli.common import new_app
from tokendyno.cli.status import RunName
from tokendyno.launch.logs import log_files
from tokendyno.store.entries import SERVER_LOG
from tokendyno.store.store import Store, open_store
from tokendyno.sweep.control.runs import live_runs, run_named
from tokendyno.sweep.jobs.work import RunFolder, Work

app = new_app()

_LOOK_S = 0.5
_PART = 1 << 20
_ASK_EVERY = 10  # Looks. Whether a run without a controller lives may be a question to Slurm.


@app.command()
def logs(
    run: RunName = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on printing until the run ends.")
    ] = False,
) -> None:
    """Print the logs of a run, or else of the latest: its own, its workers' and its servers'."""
    work = Work(Path.cwd())
    store = open_store(work.root)
    folder = work.run(run_named(work, store, run))
    if not folder.path.exists():
        _print_stored(store, folder.id)
        return
    printer = _Printer(folder)
    for looks in range(sys.maxsize if follow else 0):
        if not work.is_open(folder):
            break
        orphan = looks % _ASK_EVERY == 0 and not work.has_controller(folder)
        if orphan and folder.id not in live_runs(work.root):
            break
        printer.print_news()
        time.sleep(_LOOK_S)
    printer.print_news()


class _Printer:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._offsets: dict[Path, int] = {}
        self._last: Path | None = None

    def print_news(self) -> None:
        for file in self._files():
            with file.open("rb") as log:
                log.seek(self._offsets.get(file, 0))
                while news := log.read(_PART) + log.readline(_PART):
                    title = None if file == self._last else file.relative_to(self._folder.path)
                    _write(news, title)
                    self._last = file
                self._offsets[file] = log.tell()

    def _files(self) -> Iterator[Path]:
        for job in self._folder.jobs():
            yield from log_files(job.path)
            yield from (file for boot in job.boots() for file in log_files(boot))
        yield from log_files(self._folder.path)  # Last, since it says how all that went.


def _print_stored(store: Store, run_id: str) -> None:
    """A run from elsewhere, or from long ago, has only the logs in its measurements."""
    # The last measurement of each boot has the most of its log.
    for row in {row.get("boot"): row for row in store.rows(batch=run_id)}.values():
        _write(store.logs(row["id"]).get(SERVER_LOG, b""), f"{row['config']} {row['id']}")


def _write(data: bytes, title: object) -> None:
    sys.stdout.buffer.write(
        (f"\n==> {title} <==\n".encode() if title else b"") + Masker().log(data)
    )
    sys.stdout.buffer.flush()
