"""Reads the built-in recipes and a workspace's, and says which serve a config."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from tokendyno.base.data import grouped
from tokendyno.base.errors import InputError, Problem, did_you_mean
from tokendyno.base.tree import Tree
from tokendyno.base.yaml.document import Document, parse_yaml, read_yaml
from tokendyno.engines import ABOUT, FILES, engine_named
from tokendyno.plan.blocks import RecipeBlock
from tokendyno.plan.options import PLAIN, Dialect

FOLDER = "recipes"
_FOR_ENDPOINTS = b"endpoint: {workload: {endpoint: chat}}"  # Hosted APIs offer no other.


@dataclass(frozen=True)
class Recipe:
    name: str
    document: Document
    block: RecipeBlock
    built_in: bool = False
    problems: tuple[Problem, ...] = ()  # With any, the block holds only `configs`.

    @property
    def file(self) -> str:
        return self.document.file

    @property
    def line(self) -> int:
        return self.document.line(self.name)

    @property
    def configs(self) -> list[str]:
        return self.block.configs

    @property
    def extends(self) -> str | None:
        return self.block.extends

    def problem(self, message: str, *keys: str | int) -> Problem:
        return self.document.problem((self.name, *keys), f"{self.name}: {message}")


class _Glob(NamedTuple):
    """One entry of a recipe's `configs`."""

    number: int  # Among those of all recipes.
    pattern: str
    recipe: Recipe
    place: int

    def matches(self, key: str) -> bool:
        return key == self.pattern or fnmatchcase(key, self.pattern)


@dataclass(frozen=True)
class Recipes:
    by_name: dict[str, Recipe]
    file_problems: tuple[Problem, ...] = ()

    @property
    def problems(self) -> tuple[Problem, ...]:
        found = list(self.file_problems)
        for recipe in self.by_name.values():
            try:
                self.lineage(recipe)
            except InputError as error:
                found += error.problems
        return tuple(dict.fromkeys(found))

    def serving(self, key: str) -> list[Recipe]:
        return list({glob.recipe.name: glob.recipe for glob in self._matching(key)}.values())

    def idle_globs(self, keys: Collection[str]) -> Iterator[Problem]:
        """A warning for each entry of `configs` that matches none of a catalog's keys."""
        used = {glob.number for key in keys for glob in self._matching(key)}
        for number, pattern, recipe, place in self._globs:
            if number not in used:
                fix = did_you_mean(pattern, keys) or " Remove it, or add the config."
                yield recipe.problem(f'"{pattern}" matches no config.{fix}', "configs", place)

    def _matching(self, key: str) -> list[_Glob]:
        """Only the globs that start as the key does are tried, or planning would be quadratic."""
        starts = (key[:length] for length in range(len(key) + 1))
        globs = (glob for start in starts for glob in self._globs_by_start.get(start, ()))
        return sorted(glob for glob in globs if glob.matches(key))

    @cached_property
    def _globs(self) -> list[_Glob]:
        numbers = count()
        return [
            _Glob(next(numbers), pattern, recipe, place)
            for recipe in self.by_name.values()
            for place, pattern in enumerate(recipe.configs)
        ]

    @cached_property
    def _globs_by_start(self) -> dict[str, list[_Glob]]:
        return grouped(self._globs, lambda glob: re.split(r"[*?[]", glob.pattern)[0])

    def lineage(self, recipe: Recipe) -> list[Recipe]:
        """A recipe and all that it extends, the base first."""
        line = [recipe]
        while not (child := line[0]).problems and child.extends is not None:
            parent = self.by_name.get(child.extends)
            if parent is None:
                raise InputError(child.problem(self.unknown(child.extends), "extends"))
            if any(parent is other for other in line):
                names = " -> ".join([*(r.name for r in reversed(line)), parent.name])
                message = f"recipes extend each other in a circle: {names}. Extend a base instead."
                raise InputError(child.problem(message, "extends"))
            line.insert(0, parent)
        if line[0].problems:
            raise InputError(*line[0].problems)
        return line

    def unknown(self, name: str) -> str:
        fix = did_you_mean(name, self.by_name) or f" The bases are {', '.join(_built_in())}."
        return f'it extends "{name}", and no recipe has that name.{fix}'


def read_recipes(tree: Tree) -> Recipes:
    """Every recipe. Mistakes are collected, so that one bad file hides no other."""
    recipes = dict(_built_in())
    problems: list[Problem] = []
    for path in tree.paths(FOLDER):
        if not path.endswith((".yaml", ".yml")) or Path(path).name.startswith("."):
            continue
        try:
            found = _recipes_in(read_yaml(tree, path))
        except InputError as error:
            problems += error.problems
            continue
        problems += found[0].document.problems() if found else ()
        for recipe in found:
            if (first := recipes.setdefault(recipe.name, recipe)) is not recipe:
                other = "a built-in base" if first.built_in else f"{first.file}:{first.line}"
                problems.append(recipe.problem(f"the name is taken by {other}. Rename it."))
    return Recipes(recipes, tuple(problems))


def _recipes_in(document: Document, built_in: bool = False) -> list[Recipe]:
    if not isinstance(document.data, dict | None):
        message = 'a recipe file maps names to recipes. Start it with a line such as "my-model:".'
        raise InputError(document.problem((), message))
    recipes = []
    for name, written in (document.data or {}).items():
        if built_in and name == ABOUT:
            continue
        try:
            block = document.validate(RecipeBlock, name, label=name)
        except InputError as error:
            configs = written.get("configs") if isinstance(written, dict) else None
            globs = [str(glob) for glob in configs] if isinstance(configs, list) else []
            block = RecipeBlock.model_construct(configs=globs)
            recipes.append(Recipe(name, document, block, built_in, error.problems))
        else:
            recipes.append(Recipe(name, document, block, built_in))
    return recipes


@cache
def _built_in() -> dict[str, Recipe]:
    documents: Iterable[Document] = (
        parse_yaml(path.read_bytes(), f"tokendyno/engines/{path.name}") for path in FILES
    )
    documents = chain(documents, [parse_yaml(_FOR_ENDPOINTS, "tokendyno")])
    return {r.name: r for document in documents for r in _recipes_in(document, built_in=True)}


def base_for(framework: str, disagg: bool = False) -> str | None:
    """The built-in recipe that serves a catalog's `framework`, if there is one."""
    engine = framework.removesuffix("-disagg")
    name = (engine_named(engine) or engine) + ("-pd" if disagg else "")
    return name if name in _built_in() else None


def dialect_of(engine: str | None) -> Dialect:
    base = _built_in().get(engine or "")
    return (base and base.block.engine) or PLAIN
