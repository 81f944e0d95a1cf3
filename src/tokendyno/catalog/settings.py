"""The optional settings of a workspace, in `tokendyno.yaml`."""

import fnmatch
from collections.abc import Collection, Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from tokendyno.base.errors import Problem, did_you_mean
from tokendyno.base.tree import Tree
from tokendyno.base.words import listed
from tokendyno.base.yaml.document import read_yaml
from tokendyno.base.yaml.schema import Schema
from tokendyno.catalog.fleet import Fleet
from tokendyno.catalog.runners import Runners
from tokendyno.model.case import Case
from tokendyno.model.images import is_endpoint

FILE = "tokendyno.yaml"
ANY_LABEL = "*"  # The fleet of every label that has none of its own.
_NO_FLEET = Fleet()

Rule = Literal[
    "changelog-link",
    "changelog-order",
    "changelog-history",
    "changelog-key",
    "changelog-missing",
    "unrunnable",
    "config-file",
    "runner-label",
    "acceptance-length",
    "claim-unset",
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


class TokenPrice(Schema):
    input: Annotated[float, Field(ge=0)]
    output: Annotated[float, Field(ge=0)]


class Settings(Schema):
    results: str | None = Field(None, description="The folder that holds the results.")
    fleet: dict[str, Fleet] = Field({}, description="Where each runner label's configs run.")
    review: dict[Rule, Severity] = Field({}, description="The severity of each rule of the gate.")
    prices: dict[str, Annotated[float, Field(gt=0)]] = Field(
        {}, description="Dollars per GPU-hour, by hardware."
    )
    token_prices: dict[str, TokenPrice] = Field(
        {}, description="Dollars per million tokens, by the key of an endpoint's config."
    )
    pass_marks: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(
        {}, description="The lowest eval score that passes, by model prefix."
    )
    vllm_recipes: str | None = Field(None, description="A local copy of vLLM's official recipes.")
    sglang_cookbook: str | None = Field(None, description="A local copy of SGLang's cookbook.")

    def fleet_of(self, runner: str) -> Fleet:
        return self.fleet.get(runner) or self.fleet.get(ANY_LABEL, _NO_FLEET)

    def fleet_for(self, case: Case) -> Fleet:
        """An endpoint is measured from this machine, whatever it runs on."""
        return _NO_FLEET if is_endpoint(case.image) else self.fleet_of(case.runner)


def idle_fleets(tree: Tree, settings: Settings, labels: Collection[str]) -> Iterator[Problem]:
    """A fleet that is passed over would leave its configs to run on the login node."""
    for name in settings.fleet.keys() - {ANY_LABEL, *labels}:
        close = [label for label in labels if label.lower() == name.lower()]
        fix = f' Did you mean "{close[0]}"?' if close else did_you_mean(name, sorted(labels))
        fix = fix or f" The runners are: {listed(sorted(labels), 10)}. Rename it, or remove it."
        message = f'the fleet "{name}" matches no runner.{fix}'
        yield read_yaml(tree, FILE).problem(("fleet", name), message)


def idle_runners(tree: Tree, settings: Settings, runners: Runners) -> Iterator[Problem]:
    for label, fleet in settings.fleet.items():
        lists = runners.labels.values() if label == ANY_LABEL else [runners.labels.get(label, [])]
        names = sorted({name for each in lists for name in each})
        for at, glob in enumerate(fleet.runners):
            if not fnmatch.filter(names, glob):
                fix = did_you_mean(glob, names) or " Name one from the runners file."
                message = f'"{glob}" is no runner of "{label}".{fix}'
                yield read_yaml(tree, FILE).problem(("fleet", label, "runners", at), message)


def read_settings(tree: Tree) -> Settings:
    if tree.size(FILE) is None:
        return Settings()
    return read_yaml(tree, FILE).validate(Settings)
