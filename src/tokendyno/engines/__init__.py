"""The engines, as data. Each YAML file has an engine's base recipes and its names for things."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import msgspec

from tokendyno.base.yaml.parser import parse

ABOUT = "about"  # The one key of such a file that is no recipe.
FILES = sorted(Path(__file__).parent.glob("*.yaml"))


class Engine(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    spellings: tuple[str, ...]  # Of its name, in catalogs, file names and prose.
    starts: str  # A pattern for the command that starts its server.
    packages: tuple[str, ...]  # Patterns for the Python packages that are its own code.
    variables: tuple[str, ...]  # Globs for the environment variables that it reads.
    misled_by: tuple[str, ...] = ()  # How the variables of a job start that it must not see.
    metrics: dict[str, tuple[str, ...]] = {}  # Each figure's names in Prometheus, newest first.
    absent_until_counted: tuple[str, ...] = ()  # Counters that its page leaves out while 0.


@cache
def engines() -> Mapping[str, Engine]:
    """By their names, which are those of their files."""
    abouts = {file.stem: parse(file.read_text(), file.name).data[ABOUT] for file in FILES}
    return msgspec.convert(abouts, dict[str, Engine])


def engine_named(spelling: str) -> str | None:
    return next((name for name, each in engines().items() if spelling in each.spellings), None)


def any_spelling() -> str:
    """A pattern for the name of any engine."""
    spellings = (each for engine in engines().values() for each in engine.spellings)
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
