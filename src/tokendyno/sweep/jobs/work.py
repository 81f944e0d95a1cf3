"""The folder in which a workspace's controllers and workers meet: `.tokendyno/work`.

    locks       who controls which run, and who has claimed which point
    open/RUN    an empty file for each run that has not been ended
    RUN/        its manifest so far, its log, and a numbered folder for each job

Results lie in the store, so all this can be deleted while nothing runs.
"""

import shutil
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from tokendyno.base.files import write_whole
from tokendyno.base.masking import Masker
from tokendyno.base.tree import STATE
from tokendyno.model.records import Run
from tokendyno.store import places
from tokendyno.store.entries import NAME
from tokendyno.sweep.jobs.job import JobFolder
from tokendyno.sweep.jobs.locks import NamedLocks

KEPT_RUNS = 20  # Of those that have ended, for their logs.
_MADE_HERE = ".tokendyno-run"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.name
        self.log = path / "run.log"
        self.trees = path / "trees"

    def save(self, run: Run, results: Path) -> None:
        write_whole(self.path / "run.json", msgspec.json.encode((run, str(results))))

    def load(self) -> tuple[Run, Path] | None:
        """The manifest as its controller last saved it, and the store that it belongs in."""
        try:
            data = (self.path / "run.json").read_bytes()
            run, results = msgspec.json.decode(data, type=tuple[Run, str])
        except (FileNotFoundError, msgspec.DecodeError):
            return None
        return run, Path(results)

    def job(self, number: int) -> JobFolder:
        return JobFolder(self.path / f"{number:04}")

    def jobs(self) -> list[JobFolder]:
        folders = map(JobFolder, sorted(self.path.glob("[0-9]*")))
        return [folder for folder in folders if folder.exists()]

    def open_jobs(self) -> list[JobFolder]:
        return [folder for folder in self.jobs() if not folder.marked("closed")]

    def note(self, text: str) -> None:
        with suppress(OSError), self.log.open("a", encoding="utf-8", errors="replace") as log:
            log.write(f"{time.strftime('%H:%M:%S')} {Masker().text(text)}\n")

    def cancel(self) -> None:
        self.path.mkdir(exist_ok=True)
        (self.path / "cancel").touch()

    def is_cancelled(self) -> bool:
        return (self.path / "cancel").exists()


class Work:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.path = self.root / STATE / "work"

    @cached_property
    def locks(self) -> NamedLocks:
        places.state_folder(self.root)
        (self.path / "open").mkdir(parents=True, exist_ok=True)
        return NamedLocks(self.path / "locks")

    def run(self, run_id: str) -> RunFolder:
        return RunFolder(self.path / run_id)

    def begin(self, run_id: str) -> RunFolder:
        if not NAME.fullmatch(run_id):
            raise ValueError(f"{run_id!r} cannot be a run's id")
        run = self.run(run_id)
        self.locks.take(run_id, wait=True)
        run.path.mkdir(exist_ok=True)
        (run.path / _MADE_HERE).touch()
        (self.path / "open" / run_id).touch()
        return run

    def open_runs(self) -> list[RunFolder]:
        return [self.run(marker.name) for marker in sorted(self.path.glob("open/*"))]

    def is_open(self, run: RunFolder) -> bool:
        return (self.path / "open" / run.id).exists()

    def has_controller(self, run: RunFolder) -> bool:
        return self.locks.held_by_another(run.id)

    def take_over(self, run: RunFolder) -> bool:
        """Become the controller of a run that has lost its own."""
        if not self.locks.take(run.id):
            return False
        if not self.is_open(run):  # It ended a moment ago.
            self.locks.release(run.id)
            return False
        return True

    def end(self, run: RunFolder) -> None:
        self._remove(run, run.trees)
        (self.path / "open" / run.id).unlink(missing_ok=True)
        with suppress(FileNotFoundError):  # Another run is doing the same.
            self._forget_old_runs()

    def discard(self, run: RunFolder) -> None:
        """Leave no trace of a run that never had a point."""
        self.end(run)
        self._remove(run, run.path)

    def _forget_old_runs(self) -> None:
        saved = sorted(self.path.glob("*/run.json"), key=lambda file: file.stat().st_mtime)
        for run in (RunFolder(file.parent) for file in saved[:-KEPT_RUNS]):
            if not self.is_open(run):
                self._remove(run, run.path)

    def _remove(self, run: RunFolder, folder: Path) -> None:
        """Delete all or part of a run's folder, but only of one that `begin` made here."""
        inside = run.path.resolve().parent == self.path.resolve()
        if inside and (run.path / _MADE_HERE).is_file():
            shutil.rmtree(folder, ignore_errors=True)
