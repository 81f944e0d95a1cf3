"""Finds a case's srt-slurm files, and the part of one that its selector chooses."""

import posixpath
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tokendyno.base.tree import is_outside
from tokendyno.inferencex.variables import settings_of
from tokendyno.model.case import Case

RECIPES = "benchmarks/multi_node/srt-slurm-recipes"
CONFIG_FILE, EVAL_CONFIG_FILE = "CONFIG_FILE", "EVAL_CONFIG_FILE"
_VARIANTS = ("override_", "zip_override_")


class ConfigFile(NamedTuple):
    """A setting's value: a path in srt-slurm's checkout, and perhaps a variant in that file."""

    name: str
    selector: str

    @property
    def usual_place(self) -> str | None:
        """Where the workspace would have it. A bare name is for the script to find."""
        path = RECIPES + self.name.removeprefix("recipes") if self.is_of_srt else self.name
        path = posixpath.normpath(path)
        return path if path.startswith("benchmarks/") and not is_outside(path) else None

    @property
    def is_of_srt(self) -> bool:
        return self.name.startswith("recipes/")

    def places_after(self, copies: Iterable[tuple[str, str]]) -> Iterator[str]:
        """What a launcher's `cp SOURCE TARGET` may put at its name."""
        for source, target in copies:
            folder = target.rstrip("/")
            for there in (folder, f"{folder}/{posixpath.basename(source)}"):
                if f"{self.name}/".startswith(f"{there}/"):
                    yield source + self.name[len(there) :]

    def chosen_in(self, data: dict[str, Any]) -> dict[str, Any]:
        """A file's content, less the variants that are not this one."""
        own = self.selector.partition("[")[0]
        if own not in data:
            return data
        return {key: v for key, v in data.items() if key == own or not key.startswith(_VARIANTS)}


def config_files(case: Case, names: Iterable[str] = (CONFIG_FILE,)) -> list[ConfigFile]:
    values = (value for name, value in settings_of(case) if name in names)
    return [ConfigFile(*value.partition(":")[::2]) for value in dict.fromkeys(values)]


def settings_files(case: Case) -> list[str]:
    """The files that any of a case's settings name."""
    named = config_files(case, [name for name, _ in settings_of(case)])
    return [path for each in named if (path := each.usual_place)]
