"""The blocks of a recipe that apply to one point, in order, each with its place in a file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tokendyno.base.errors import Problem
from tokendyno.base.secrets import HOLDS_CREDENTIAL, credentials_in
from tokendyno.plan import templates
from tokendyno.plan.blocks import Block
from tokendyno.plan.recipes import Recipe

Key = str | int


@dataclass(frozen=True)
class Layer:
    """One block, with the names that its templates see. Mistakes are added to `problems`."""

    recipe: Recipe
    block: Block
    names: Mapping[str, Any]
    problems: list[Problem] = field(compare=False)
    keys: tuple[Key, ...] = ()

    def problem(self, message: str, *keys: Key) -> Problem:
        return self.recipe.problem(message, *self.keys, *keys)

    def mistake(self, message: str, *keys: Key) -> None:
        self.problems.append(self.problem(message, *keys))

    def spelling(self, *keys: Key) -> str | None:
        return self.recipe.document.spelling(self.recipe.name, *self.keys, *keys)

    def render(self, value: Any, *keys: Key) -> Any:
        """The value with its templates filled in, or None after a mistake."""
        try:
            rendered = templates.render(value, self.names)
        except templates.TemplateMistake as error:
            self.mistake(str(error), *keys)
            return None
        return None if self.refuses_credential(rendered, *keys) else rendered

    def refuses_credential(self, value: object, *keys: Key) -> bool:
        if found := not self.recipe.built_in and any(credentials_in(value)):
            self.mistake(f"{'.'.join(map(str, keys))} {HOLDS_CREDENTIAL}", *keys)
        return found

    def inner(self, block: Block, *keys: Key) -> "Layer":
        return replace(self, block=block, keys=(*self.keys, *keys))

    def applied(self) -> Iterator["Layer"]:
        """This layer, then each of its `when` blocks whose condition holds."""
        yield self
        for index, when in enumerate(self.block.when):
            try:
                holds = templates.evaluate(when.if_, self.names)
            except templates.TemplateMistake as error:
                self.mistake(str(error), "when", index, "if")
                continue
            if holds and holds != "false":
                yield from self.inner(when, "when", index).applied()


def layers_of(
    lineage: list[Recipe], names: Mapping[str, Any], problems: list[Problem]
) -> list[Layer]:
    tops = (Layer(recipe, recipe.block, names, problems) for recipe in lineage)
    return [layer for top in tops for layer in top.applied()]
