"""A point is a value: everything declared that can move its numbers, and the hash of just that."""

import hashlib
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import replace

from tokendyno.model.case import Case
from tokendyno.model.coordinates import Coordinates, LoadLevel
from tokendyno.model.value import Value
from tokendyno.model.workload import Workload, WorkloadFields, WorkloadSettings, workload_of

METHOD = 1  # Raise it when a change to the load client can move the figures.
RANGE_RATIO_VARIABLE = "RANDOM_RANGE_RATIO"
SERVER = "server"  # The role of a launch that has only one.


def cluster_of(runner: str) -> str:
    """Of a runner such as b200-dgxc_03."""
    return runner.partition("_")[0]


def launcher_of(runner: str) -> str:
    return f"runners/launch_{cluster_of(runner)}.sh"


class Patch(Value, frozen=True, kw_only=True):
    file: str  # Where it came from; only its content and target are hashed.
    dir: str
    content: str


class Server(Value, frozen=True, kw_only=True):
    """One role of a launch. Its strings may hold the slots of `model.slots`."""

    role: str = SERVER
    engine: str | None = None  # The built-in base that its recipe extends.
    image: str | None = None  # Where it is not the launch's, as for a router.
    argv: tuple[str, ...]  # As it is run; `command` and `options` are the same in one spelling.
    command: tuple[str, ...]
    options: dict[str, Any] = {}
    env: dict[str, str] = {}
    secrets: tuple[str, ...] = ()  # Names of variables that are passed on from the environment.
    inherit: tuple[str, ...] = ()  # The same, for values that move figures. One may end in "*".
    setup: tuple[tuple[str, ...], ...] = ()
    patches: tuple[Patch, ...] = ()
    files: dict[str, str] = {}  # Written into the folder that the slot `files` names.
    sources: dict[str, str] = {}  # The workspace's files that it names and draws on: path to hash.
    ready_path: str = "/health"
    ready_timeout: float = 600
    workers: int = 1
    gpus: int = 0  # Of each worker.
    nodes: int = 1  # Of each worker; `argv` runs once on each.
    follower_args: tuple[str, ...] = ()  # Appended on each of a worker's nodes but the first.


class Script(Value, frozen=True, kw_only=True):
    """An InferenceX benchmark script, which starts a server and measures it with its own client."""

    path: str  # On several nodes, it may be an srt-slurm file.
    env: dict[str, str]
    runners: tuple[str, ...] = ()  # Where there are some, the launcher of one of them starts it.

    @property
    def launchers(self) -> list[str]:
        return list(dict.fromkeys(map(launcher_of, self.runners)))

    @property
    def sends(self) -> WorkloadFields:
        """What its variables tell of its workload."""
        try:
            return WorkloadFields(range_ratio=float(self.env[RANGE_RATIO_VARIABLE]))
        except (KeyError, ValueError):
            return WorkloadFields()


class Launch(Value, frozen=True, kw_only=True):
    """One server start. Its roles start in order, and the load goes to the last."""

    image: str
    model: str
    runner: str
    gpus: int
    servers: tuple[Server, ...] = ()
    script: Script | None = None

    @property
    def id(self) -> str:
        return _digest(_launch_identity(self))

    @property
    def shape(self) -> str:
        """Its id, less the content of its files and the values that a script is given."""
        servers = tuple(replace(server, sources={}) for server in self.servers)
        script = self.script and replace(self.script, env={})
        return replace(self, servers=servers, script=script, gpus=0).id

    @property
    def runners(self) -> tuple[str, ...]:
        """Those whose launchers may start it. If tokendyno starts it, there are none."""
        return self.script.runners if self.script else ()

    @property
    def sources(self) -> dict[str, str]:
        return {path: digest for each in self.servers for path, digest in each.sources.items()}


class Eval(Value, frozen=True, kw_only=True):
    task: str = "gsm8k"
    data: str | None = None  # A path; only the content is hashed.
    data_sha256: str | None = None
    limit: int | None = None
    max_tokens: int | None = None
    pass_mark: float = 0.9  # It judges a score and cannot move one, so it is not hashed.
    context: int | None = None  # As its launch has it, for a server that does not tell.
    other_marks: dict[str, float] = {}  # By task, since a script may choose another.

    def mark_of(self, task: str) -> float:
        return self.other_marks.get(task, self.pass_mark)


class Point(Value, frozen=True, kw_only=True):
    """A timed load or, where `eval` is set, a check of accuracy."""

    case: Case
    method: int
    launch: Launch | None = None
    workload: WorkloadSettings | None = None
    eval: Eval | None = None
    profile: bool = False  # Its load is not timed, but runs under the engine's profiler.
    sources: dict[str, str] = {}  # A script and the files it draws on: path to hash.
    # The hash of what they would do for this point. It is hashed in place of them and the launch.
    behaviour: str | None = None

    @property
    def client(self) -> str:
        """What measures it."""
        if self.eval:
            return "lm-eval"
        return "script" if self.launch and self.launch.script else "tokendyno"

    @property
    def coordinates(self) -> Coordinates:
        case, at = self.case, self.case.coordinates
        if self.eval:  # Its prompts have their own lengths.
            return replace(at, workload=Workload(name=self.eval.task))
        if settings := self.workload:
            sent = workload_of(case.isl, case.osl, case.scenario, settings, settings.data_sha256)
            sent = sent.qualified("profile") if self.profile else sent
            return replace(at, workload=sent, load=LoadLevel(case.conc, settings.request_rate))
        if script := self.launch and self.launch.script:
            return replace(
                at, workload=workload_of(case.isl, case.osl, case.scenario, script.sends)
            )
        return at

    @property
    def fingerprint(self) -> str:
        if self.behaviour:
            return _digest(_without(self, "launch", "sources", "eval") | {"eval": bool(self.eval)})
        launch = self.launch and _launch_identity(self.launch)
        if self.eval:
            settings = _without(self.eval, "data", "pass_mark", "other_marks", "context")
            return _digest({"launch": launch, "eval": settings, "conc": self.case.conc})
        workload = self.workload and _without(self.workload, "trace", "dataset", "keep_text")
        rest = _without(self, "launch", "workload")
        return _digest(rest | {"launch": launch, "workload": workload})

    @property
    def shape(self) -> str:
        """Its fingerprint, were it to draw on no file."""
        if not (launch := self.launch):
            return self.fingerprint
        if launch.script:
            return replace(self, behaviour="any").fingerprint
        servers = tuple(replace(server, sources={}) for server in launch.servers)
        return replace(self, launch=replace(launch, servers=servers)).fingerprint

    @property
    def files(self) -> dict[str, str]:
        """The hashes of the workspace's files that its script or its servers draw on."""
        return self.sources | (self.launch.sources if self.launch else {})


@cache
def _defaults(kind: type[Value]) -> dict[str, Any]:
    return {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in msgspec.structs.fields(kind)
    }


def _without(value: Value, *names: str) -> dict[str, Any]:
    """A value's fields, less the named ones and those equal to their default.

    msgspec's own `omit_defaults` compares by identity, so it would keep an 0.8 read from a file.
    """
    return {
        name: _without(field) if isinstance(field, Value) else field
        for name, default in _defaults(type(value)).items()
        if name not in names and (field := getattr(value, name)) != default
    }


def _launch_identity(launch: Launch) -> dict[str, Any]:
    servers = [
        _without(server, "engine", "argv", "secrets", "ready_path", "ready_timeout")
        | {"patches": [_without(patch, "file") for patch in server.patches]}
        for server in launch.servers
    ]
    return _without(launch, "servers") | {"servers": servers}


def _digest(identity: dict[str, Any]) -> str:
    return hashlib.sha256(msgspec.json.encode(identity, order="sorted")).hexdigest()[:20]
