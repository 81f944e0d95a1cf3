"""Shows a sweep's progress on standard error: bars on a terminal, and plain lines elsewhere."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from rich import progress
from rich.progress import Progress, TaskID

from tokendyno.cli.output import console, note
from tokendyno.sweep.control.reporter import Activity, Reporter

_MOST_BARS = 12
_REDRAWS_PER_S = 4  # Few, since a server on this machine's CPU may be under measurement.


@contextmanager
def showing_progress() -> Iterator[Reporter]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[amount]}", markup=False),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(
        *columns,
        console=console(stderr=True),
        transient=True,
        refresh_per_second=_REDRAWS_PER_S,
        redirect_stdout=False,
    ) as bars:
        yield _Bars(bars)


class _Lines(Reporter):
    def __init__(self) -> None:
        self._fetched: set[str] = set()

    def say(self, text: str) -> None:
        with suppress(OSError):  # A sweep is worth more than its commentary.
            note(text)

    def fetching(self, what: str, done: int, total: int | None) -> None:
        if what not in self._fetched:
            self._fetched.add(what)
            self.say(what)


class _Bars(Reporter):
    def __init__(self, bars: Progress) -> None:
        self._bars = bars
        self._shown: dict[str, TaskID] = {}
        self._lock = threading.Lock()

    def say(self, text: str) -> None:
        self._bars.console.print(text, soft_wrap=True)

    def fetching(self, what: str, done: int, total: int | None) -> None:
        self._draw({what: (what, done, total, f"{done / total:.0%}" if total else "")})

    def show(self, settled: int, total: int, jobs: Sequence[Activity]) -> None:
        rows: dict[str, tuple[str, int, int | None, str]] = {
            "": ("Points", settled, total, f"{settled}/{total}")
        }
        for job in sorted(jobs, key=lambda job: job.doing.startswith("queued"))[:_MOST_BARS]:
            amount = f"{job.done}/{job.total}" if job.total else job.doing
            rows[job.job + job.label] = job.label, job.done, job.total, amount
        self._draw(rows)

    def _draw(self, rows: dict[str, tuple[str, int, int | None, str]]) -> None:
        with self._lock:
            for key in self._shown.keys() - rows.keys():
                self._bars.remove_task(self._shown.pop(key))
            for key, (text, done, total, amount) in rows.items():
                if key not in self._shown:
                    self._shown[key] = self._bars.add_task(text, total=total, amount=amount)
                self._bars.update(self._shown[key], completed=done, total=total, amount=amount)
