"""Gathers the files that a job reads, and rewrites the job for where they lie in a pod."""

import io
import os
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from tokendyno.artifacts.models import only_on_nodes
from tokendyno.artifacts.prepared import Prepared
from tokendyno.base.errors import Failure, InputError
from tokendyno.base.tree import is_outside
from tokendyno.catalog.fleet import Fleet
from tokendyno.load.datasets import files_of
from tokendyno.load.tokenizer import tokenizer_files
from tokendyno.model.workload import HUB
from tokendyno.sweep.jobs.job import Job, Question, Task
from tokendyno.sweep.kubernetes import FILES, HOME, RESULTS

_MOST_WEIGHTS = 4 << 30
_TOKENIZER = HOME / "tokenizer"


class Cargo:
    """`files` gains each file that a rewritten path stands for, by its place in the pod."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self.files: dict[Path, Path] = {}
        self.folders: set[Path] = set()

    def job(self, job: Job) -> Job:
        """Raises Failure."""
        questions = {key: self._question(each) for key, each in job.questions.items()}
        moved = replace(job, root=self._folder(job.root), results=str(RESULTS), questions=questions)
        if questions:
            return moved
        prepared = replace(self._weights(job.prepared), tokenizer=self._tokenizer(job))
        return replace(moved, prepared=prepared, tasks=tuple(map(self.task, job.tasks)))

    def task(self, task: Task) -> Task:
        point, files = task.point, Path(task.files)
        self._take(Path(task.cwd, path) for path in point.files)
        if settings := point.workload:
            if settings.dataset and not settings.dataset.startswith(HUB):
                self._take(map(Path, files_of(str(files / settings.dataset))))
            paths = {
                name: self._data(files, getattr(settings, name)) for name in ("trace", "dataset")
            }
            point = replace(point, workload=replace(settings, **paths))
        if point.eval:
            point = replace(
                point, eval=replace(point.eval, data=self._data(files, point.eval.data))
            )
        return replace(
            task, point=point, files=self._folder(task.files), cwd=self._folder(task.cwd)
        )

    def _question(self, asked: Question) -> Question:
        self._take(Path(asked.cwd, path) for path in asked.launch.sources)
        return asked._replace(cwd=self._folder(asked.cwd))

    def _weights(self, prepared: Prepared) -> Prepared:
        """A small model from this machine travels. An engine fetches a hub's model itself."""
        paths = prepared.gguf.values() or [prepared.model]
        here = [p for p in paths if os.path.isabs(p) and not only_on_nodes(Path(p), self._fleet)]
        files = [file for path in here for file in _files_at(Path(path))]
        if (size := sum(file.stat().st_size for file in files)) > _MOST_WEIGHTS:
            fix = 'Put them on one of the fleet\'s "volumes", and name that under its "models".'
            raise Failure(f"Its weights are {size / 1e9:.0f} GB, too much to send each time. {fix}")
        self._take(files)
        moved = {path: str(_in_pod(path)) for path in here}
        gguf = {name: moved.get(path, path) for name, path in prepared.gguf.items()}
        return replace(prepared, model=moved.get(prepared.model, prepared.model), gguf=gguf)

    def _tokenizer(self, job: Job) -> str | None:
        """A pod may have no way to the hub."""
        settings = (task.point.workload for task in job.tasks)
        source = next((s.tokenizer for s in settings if s and s.tokenizer), job.prepared.model)
        if only_on_nodes(Path(source), self._fleet):
            return None
        with suppress(InputError):  # A data set needs none.
            self.files |= {_TOKENIZER / file.name: file for file in tokenizer_files(source)}
            return str(_TOKENIZER)
        return None

    def _data(self, folder: Path, path: str | None) -> str | None:
        if not path or path.startswith(HUB):
            return path
        self._take([folder / path])
        return str(_in_pod(folder / path)) if is_outside(path) else path

    def _folder(self, path: str) -> str:
        self.folders.add(_in_pod(path))
        return str(_in_pod(path))

    def _take(self, paths: Iterable[Path]) -> None:
        self.files |= {_in_pod(file): file for path in paths for file in _files_at(path)}


def _in_pod(path: str | Path) -> Path:
    return FILES / os.path.abspath(path).lstrip("/")


def _files_at(path: Path) -> Iterator[Path]:
    return (each for each in (path, *path.rglob("*")) if each.is_file())


def add_file(archive: tarfile.TarFile, to: Path, source: Path) -> None:
    status = source.stat()
    with source.open("rb") as file:
        archive.addfile(_entry(to, status.st_size, status.st_mode & 0o777 | 0o644), file)


def add_text(archive: tarfile.TarFile, to: Path, data: bytes, mode: int = 0o644) -> None:
    archive.addfile(_entry(to, len(data), mode), io.BytesIO(data))


def _entry(to: Path, size: int, mode: int) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(str(to.relative_to(HOME)))
    entry.size, entry.mode, entry.mtime = size, mode, 10**9
    return entry
