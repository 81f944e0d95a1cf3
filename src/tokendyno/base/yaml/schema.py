"""The base of every mapping that users write in YAML."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, WithJsonSchema


class Schema(BaseModel):
    """Keys are spelled with dashes, and an unknown key is a mistake."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.rstrip("_").replace("_", "-"),
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
    )


# Unquoted numbers and booleans are read as the text that was written.
Text = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})]
