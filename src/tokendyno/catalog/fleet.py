"""Where the configs of one runner label run, as `tokendyno.yaml` declares it."""

import platform
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from tokendyno.base.secrets import HOLDS_CREDENTIAL, credentials_in
from tokendyno.base.yaml.schema import Schema

Architecture = Literal["amd64", "arm64"]
UNAME = {"amd64": "x86_64", "arm64": "aarch64"}  # What Linux calls each.
_OF_LAUNCHERS = {"executor", "runners", "gpus_per_node", "github_runner"}


def _architecture(name: object) -> object:
    """As images spell it."""
    return next((own for own, other in UNAME.items() if name == other), name)


def _mount(text: str) -> str:
    if not re.fullmatch(r"/[^:,]*(:/[^:,]*(:\w+)?)?", text):
        raise ValueError(f'"{text}" is no mount. Write absolute paths, as in "/raid:/raid:ro".')
    return text


def _no_credential(words: list[str]) -> list[str]:
    if any(credentials_in(words)):
        raise ValueError(f"it {HOLDS_CREDENTIAL}")
    return words


_Arguments = Annotated[list[str], AfterValidator(_no_credential)]


def _time_limit(text: str) -> str:
    if not re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}|UNLIMITED|INFINITE", text, re.IGNORECASE):
        raise ValueError(f'Slurm reads no time in "{text}". Write minutes, or "3:00:00".')
    return text


class Fleet(Schema):
    executor: Literal["local", "slurm", "launcher"] = "local"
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

    @property
    def uses_launchers(self) -> bool:
        return self.executor == "launcher"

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
