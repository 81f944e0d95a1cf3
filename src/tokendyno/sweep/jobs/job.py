"""A job: one launch and the points to measure on it, as files that a worker reads."""

from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import msgspec

from tokendyno.artifacts.prepared import Prepared
from tokendyno.base.files import write_whole
from tokendyno.load.spec import Load, load_of
from tokendyno.model.point import Launch, Point
from tokendyno.model.value import Value
from tokendyno.model.workload import HUB
from tokendyno.sweep.jobs import locks

# stop: end now. wind-down: end after the point in hand. no-more: no task will be added.
# closed: a controller has seen the job end, and has cleaned up after it.
Mark = Literal["stop", "wind-down", "no-more", "closed"]
RESERVE = "reserve"  # A file in a job's folder that holds room for one result.


class Task(Value, frozen=True, kw_only=True):
    config: str
    fingerprint: str
    point: Point
    files: str  # The folder from which its trace, data set or eval data is read.
    cwd: str  # The folder in which its server starts, or of which its script gets a copy.
    commit: str | None = None

    @property
    def server(self) -> tuple[str, str]:
        """Equal for tasks that one start of a server can measure."""
        assert self.point.launch
        return self.point.launch.id, self.cwd

    @property
    def label(self) -> str:
        """What tells its point from the others in a line of progress."""
        return f"{self.config} {'eval ' if self.point.eval else ''}{self.point.coordinates.name}"


class Question(NamedTuple):
    """A launch of which the controller must know what it would meet on a node."""

    launch: Launch
    prepared: Prepared
    cwd: str


class Job(Value, frozen=True, kw_only=True):
    run: str
    root: str
    results: str
    executor: str
    fleet: dict[str, Any]
    prepared: Prepared
    tasks: tuple[Task, ...]
    retries: int
    sequence: float = 0  # Its measurements' count on from this. See `store.sequence`.
    questions: dict[str, Question] = {}  # A job that has some answers them, and measures nothing.
    stall_timeout: float | None = None
    allowance: float | None = None  # The GPU seconds that are left of the budget.
    stays: bool = False  # After its last task, it keeps the server and waits for more.
    whole_nodes: bool = False
    # The executor sets the rest.
    gpus: tuple[int, ...] | None = None  # None: those that the worker is given.
    held_gpus: int = 0  # Those that nothing else can use meanwhile, which is what the job costs.
    shared: bool = False
    runner: str | None = None  # The one whose launcher starts it.
    node: str | None = None  # Its name and its cluster's, where the worker can't tell them.
    cluster: str | None = None
    server_cores: tuple[int, ...] | None = None
    client_cores: tuple[int, ...] | None = None

    @property
    def launch(self) -> Launch:
        launch = self.tasks[0].point.launch
        assert launch
        return launch

    @property
    def hw(self) -> str:
        return self.tasks[0].point.case.hw


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = f"{path.parent.name}-{path.name}"
        self.journal = path / "events.jsonl"
        self.log = path / "worker.log"
        self.handle = path / "handle"  # A cluster's id for the job, or the worker's host and pid.

    def create(self, job: Job) -> IO[bytes]:
        """Write the job. The process that takes it on must inherit the file that is returned."""
        lock = locks.hold(self.path / "lock")
        assert lock
        try:
            write_whole(self.path / "job.json", msgspec.json.encode(job))
        except OSError:
            lock.close()
            raise
        return lock

    def withdraw(self) -> None:
        """Undo `create`, for a job that nothing took on."""
        (self.path / "job.json").unlink()

    def exists(self) -> bool:
        return (self.path / "job.json").exists()

    def is_held(self) -> bool:
        """Whether the process that took the job on is alive: a local worker, or else sbatch."""
        return locks.is_held(self.path / "lock")

    def job(self) -> Job:
        return msgspec.json.decode((self.path / "job.json").read_bytes(), type=Job)

    def add_tasks(self, tasks: tuple[Task, ...]) -> None:
        name = f"tasks-{len(self._task_files()):06}.json"
        write_whole(self.path / name, msgspec.json.encode(tasks))

    def added_tasks(self) -> list[Task]:
        added = (msgspec.json.decode(f.read_bytes(), type=list[Task]) for f in self._task_files())
        return [task for tasks in added for task in tasks]

    def boots(self) -> list[Path]:
        """The folder of each server start, in order."""
        return sorted(self.path.glob("boot-*"))

    def next_boot(self) -> Path:
        return self.path / f"boot-{len(self.boots()) + 1:03}"

    def mark(self, mark: Mark) -> None:
        """A mark is an empty file, so that it can be made on a full disk."""
        (self.path / mark).touch()

    def marked(self, mark: Mark) -> bool:
        return (self.path / mark).exists()

    def _task_files(self) -> list[Path]:
        return sorted(self.path.glob("tasks-*.json"))


def load_for(task: Task, prepared: Prepared) -> Load | None:
    """What the load client is asked for. An eval or a script has no use for it."""
    if task.point.eval or not (settings := task.point.workload):
        return None
    files = {
        name: path if path.startswith(HUB) else str(Path(task.files, path))
        for name in ("trace", "dataset")
        if (path := getattr(settings, name))
    }
    return load_of(
        task.point, tokenizer=prepared.tokenizer or settings.tokenizer or prepared.model, **files
    )
