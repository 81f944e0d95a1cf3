"""Where the configs of one runner label run, as `tokendyno.yaml` declares it."""

import operator
import platform
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from tokendyno.base.data import dig
from tokendyno.base.secrets import HOLDS_CREDENTIAL, credentials_in
from tokendyno.base.yaml.schema import Schema, Text

Architecture = Literal["amd64", "arm64"]
UNAME = {"amd64": "x86_64", "arm64": "aarch64"}  # What Linux calls each.
_NOT_OF_PODS = {"runtime", "runtime_args", "partition", "account", "sbatch"}
_OF_PODS = {"context", "namespace", "node_selector", "tolerations", "gpu_resource", "volumes"}
_OF_PODS |= {"pull_secrets", "secrets", "queue", "schedule_timeout", "pod"}
_OF_LAUNCHERS = {"executor", "runners", "gpus_per_node", "github_runner"}


def _architecture(name: object) -> object:
    """As images spell it."""
    return next((own for own, other in UNAME.items() if name == other), name)


def _mount(text: str) -> str:
    if not re.fullmatch(r"/[^:,]*(:/[^:,]*(:\w+)?)?", text):
        raise ValueError(f'"{text}" is no mount. Write absolute paths, as in "/raid:/raid:ro".')
    return text


def _literals(value: Any) -> Any:
    """In a pod's patch, only a variable's own value can be a credential. The rest refer to one."""
    if not isinstance(value, dict):
        return value
    containers = dig(value, "spec", "containers") or ()
    variables = (each for container in containers for each in dig(container, "env") or ())
    return {str(dig(each, "name")): dig(each, "value") for each in variables}


def _no_credential(words: Any) -> Any:
    if any(credentials_in(_literals(words))):
        raise ValueError(f"it {HOLDS_CREDENTIAL}")
    return words


_Arguments = Annotated[list[str], AfterValidator(_no_credential)]


def _time_limit(text: str) -> str:
    if not re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}|UNLIMITED|INFINITE", text, re.IGNORECASE):
        raise ValueError(f'Slurm reads no time in "{text}". Write minutes, or "3:00:00".')
    return text


class Fleet(Schema):
    executor: Literal["local", "slurm", "kubernetes", "launcher"] = "local"
    runtime: Literal["docker", "podman", "apptainer", "pyxis"] | None = Field(
        None, description="What runs container images. By default, the first that works."
    )
    runtime_args: _Arguments = Field([], description="More arguments for the runtime's command.")
    gpus_per_node: PositiveInt | None = None
    exclusive: bool | None = Field(
        None, description="Whether a launch gets whole nodes. By default, only in official runs."
    )
    mounts: list[Annotated[str, AfterValidator(_mount)]] = Field(
        [], description="HOST[:CONTAINER[:ro]] folders for containers."
    )
    models: dict[str, str] = Field({}, description="Staged weights: a model's name to its folder.")
    partition: str | None = None
    account: str | None = None
    time_limit: Annotated[str, AfterValidator(_time_limit)] | None = None
    sbatch: _Arguments = Field([], description="More arguments for sbatch.")
    runners: list[str] = Field(
        [], description="For a launcher: which of the label's runners are this machine's. Globs."
    )
    python: str | None = Field(
        None, description="A Python with tokendyno on the nodes, if they can't run this one."
    )
    architecture: Annotated[Architecture | None, BeforeValidator(_architecture)] = Field(
        None, description="That of the nodes' processors, if it is not this machine's."
    )
    github_runner: str | None = Field(
        None, description="The label of the GitHub runner that sweeps this fleet."
    )

    context: str | None = Field(None, description="In the kubeconfig. By default, its current one.")
    namespace: str | None = Field(None, description="By default, the context's.")
    node_selector: dict[str, Text] = {}
    tolerations: list[dict[str, Any]] = Field([], description="As a pod's.")
    gpu_resource: str | None = Field(None, description="By default nvidia.com/gpu or amd.com/gpu.")
    volumes: dict[Annotated[str, AfterValidator(_mount)], dict[str, Any]] = Field(
        {}, description="A path in the pod to its volume, such as {persistentVolumeClaim: ...}."
    )
    pull_secrets: list[str] = []
    secrets: dict[str, Annotated[str, Field(pattern=r"^[a-z0-9.-]+(/[\w.-]+)?$")]] = Field(
        {}, description="A variable's name to the SECRET or SECRET/KEY that holds its value."
    )
    queue: str | None = Field(None, description="A LocalQueue of Kueue.")
    schedule_timeout: Annotated[float, Field(gt=0)] = Field(
        1800, description="The seconds for which a pod may find no node."
    )
    pod: Annotated[dict[str, Any], AfterValidator(_no_credential)] = Field(
        {}, description="A patch for the pod, with metadata and spec."
    )

    @property
    def uses_launchers(self) -> bool:
        return self.executor == "launcher"

    @property
    def time_limit_seconds(self) -> int | None:
        """Slurm's forms are minutes, M:S and H:M:S, and after days H, H:M and H:M:S."""
        days, _, rest = (self.time_limit or "").rpartition("-")
        if not rest[:1].isdigit():
            return None
        parts = list(map(int, rest.split(":")))
        units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
        return int(days or 0) * 86_400 + sum(map(operator.mul, parts, units))

    @property
    def queue_flags(self) -> list[str]:
        """The flags of sbatch that the named fields stand for."""
        named = {"partition": self.partition, "account": self.account, "time": self.time_limit}
        return [f"--{name}={value}" for name, value in named.items() if value]

    @model_validator(mode="after")
    def _suits_its_executor(self) -> Self:
        # Left alone, this would start the servers on the login node.
        if "executor" not in self.model_fields_set and (self.queue_flags or self.sbatch):
            raise ValueError("it has settings for Slurm, but no executor. Add executor: slurm.")
        in_pods = self.executor == "kubernetes"
        if idle := self.model_fields_set & (_NOT_OF_PODS if in_pods else _OF_PODS):
            name = min(idle).replace("_", "-")
            fix = "Remove it." if in_pods else "Add executor: kubernetes."
            raise ValueError(f'the executor "{self.executor}" has no use for "{name}". {fix}')
        if extra := self.pod.keys() - {"metadata", "spec"}:
            raise ValueError(f'"pod" holds "metadata" and "spec". Put "{min(extra)}" under one.')
        if self.runners and not self.uses_launchers:
            raise ValueError('"runners" are for launchers. Add executor: launcher.')
        if self.uses_launchers and (idle := self.model_fields_set - _OF_LAUNCHERS):
            name = min(idle).replace("_", "-")
            raise ValueError(f'a launcher decides "{name}" itself. Remove it here.')
        if (self.python or self.architecture) and self.executor == "local":
            raise ValueError("python and architecture are for other machines. Add executor: slurm.")
        return self


def other_architecture(fleet: Fleet) -> str | None:
    """That of a fleet's nodes, if it is not this machine's."""
    return None if fleet.architecture == _architecture(platform.machine()) else fleet.architecture
