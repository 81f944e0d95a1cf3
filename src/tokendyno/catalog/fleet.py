"""Where the configs of one runner label run, as `tokendyno.yaml` declares it."""

from typing import Literal

from pydantic import Field, PositiveInt

from tokendyno.catalog.schema import Schema


class Fleet(Schema):
    executor: Literal["local", "slurm"] = "local"
    runtime: Literal["docker", "podman", "apptainer", "pyxis"] | None = Field(
        None, description="What runs container images. By default, the first that is installed."
    )
    runtime_args: list[str] = Field([], description="More arguments for the runtime's command.")
    gpus_per_node: PositiveInt | None = None
    exclusive: bool | None = Field(
        None, description="Whether a launch gets whole nodes. By default, only in official runs."
    )
    mounts: list[str] = Field([], description="HOST:CONTAINER[:ro] folders for containers.")
    models: dict[str, str] = Field({}, description="Staged weights: a model's name to its folder.")
    partition: str | None = None
    account: str | None = None
    time_limit: str | None = None
    sbatch: list[str] = Field([], description="More arguments for sbatch.")
