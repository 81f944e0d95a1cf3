"""The optional settings of a workspace, in `tokendyno.yaml`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from tokendyno.base.tree import Tree
from tokendyno.base.yaml.document import read_yaml
from tokendyno.base.yaml.schema import Schema
from tokendyno.catalog.fleet import Fleet

FILE = "tokendyno.yaml"

Rule = Literal[
    "changelog-link",
    "changelog-order",
    "changelog-history",
    "changelog-key",
    "changelog-missing",
    "unrunnable",
    "changelog-thin",
    "claim-mismatch",
    "unused-file",
    "engine-patch",
    "append-only",
    "chat-template",
    "recipe-drift",
    "pr-bilingual",
    "signoff",
]
# Tools that follow YAML 1.1 rewrite a bare `off` as `false`.
Severity = Annotated[
    Literal["error", "warning", "off"],
    BeforeValidator(lambda value: "off" if value is False else value),
]


class Settings(Schema):
    results: str | None = Field(None, description="The folder that holds the results.")
    fleet: dict[str, Fleet] = Field({}, description="Where each runner label's configs run.")
    review: dict[Rule, Severity] = Field({}, description="The severity of each rule of the gate.")
    prices: dict[str, Annotated[float, Field(gt=0)]] = Field(
        {}, description="Dollars per GPU-hour, by hardware."
    )
    pass_marks: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(
        {}, description="The lowest eval score that passes, by model prefix."
    )
    vllm_recipes: str | None = Field(None, description="A local copy of vLLM's official recipes.")


def read_settings(tree: Tree) -> Settings:
    if tree.size(FILE) is None:
        return Settings()
    return read_yaml(tree, FILE).validate(Settings)
