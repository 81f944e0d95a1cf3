"""The base of every mapping that users write in YAML."""

from pydantic import BaseModel, ConfigDict


class Schema(BaseModel):
    """Keys are spelled with dashes, and an unknown key is a mistake."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.rstrip("_").replace("_", "-"),
        extra="forbid",
        frozen=True,
        defer_build=True,
    )
