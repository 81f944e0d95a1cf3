"""One side of a change: its configs, their points, and what is wrong with them."""

import re
from collections import Counter
from functools import cache, cached_property

from tokendyno.base.data import grouped
from tokendyno.base.errors import Problem
from tokendyno.base.tree import Tree
from tokendyno.catalog.load import survey_catalog
from tokendyno.gate.diff.script import as_script
from tokendyno.gate.diff.traits import OPTION, Trait, Traits, options_in
from tokendyno.inferencex.scripts import Scripts
from tokendyno.plan.planned import Planned
from tokendyno.plan.recipes import read_recipes
from tokendyno.workspace import plan

_LIBRARY = "/benchmark_lib.sh"
_NEARLY_ALL = 0.9


class Revision:
    """It is read in spite of mistakes, since an old one must not stop the review of a change."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.catalog = survey_catalog(tree)
        self.scripts = Scripts(tree)
        self.plan = plan(tree, catalog=self.catalog, scripts=self.scripts)
        self.recipes = read_recipes(tree)
        self.shell = cache(lambda path: as_script(path, tree.read(path) or b""))
        self.text = cache(lambda path: (tree.read(path) or b"").decode(errors="replace"))
        self.points = grouped(self.plan.points, lambda planned: planned.config)

    @property
    def unread_files(self) -> set[str | None]:
        return {problem.file for problem in self.catalog.file_problems}

    def problems_since(self, base: "Revision") -> list[Problem]:
        """The mistakes that `base` does not have, wherever they have moved to."""
        old = {_gist(problem) for problem in base._problems}
        return [problem for problem in self._problems if _gist(problem) not in old]

    def script_of(self, planned: Planned) -> str | None:
        """The script, or the cluster's own file, that stands in for a point's recipe."""
        return self.scripts.of(planned.point.case).path if planned.point.sources else None

    def traits_in(self, path: str) -> Traits:
        """The traits in a script, or in a YAML file such as srt-slurm's."""
        if script := self.shell(path):
            return script.traits
        text = self.text(path).replace("\r", "") if path.endswith((".yaml", ".yml")) else ""
        return {Trait(OPTION, key): value for key, value in options_in(text).items()}

    @cached_property
    def library(self) -> frozenset[str]:
        """The shell files that all scripts source, or nearly all, and what those draw on."""
        kinds = {tuple(p.point.sources): p for p in self.plan.points if p.point.sources}
        scripts = {
            self.script_of(p): paths for paths, p in kinds.items() if not p.point.case.multinode
        }
        uses = Counter(p for script, paths in scripts.items() for p in paths if p != script)
        common = max(2, _NEARLY_ALL * len(scripts))
        libraries = {path for paths in kinds for path in paths if path.endswith(_LIBRARY)}
        libraries |= {p for p, count in uses.items() if p.endswith(".sh") and count >= common}
        return frozenset(path for library in libraries for path in self.scripts.sources(library))

    @property
    def _problems(self) -> list[Problem]:
        return [*self.catalog.problems, *self.plan.all_problems]


def _gist(problem: Problem) -> str:
    """A mistake less its places. One that names no config or recipe is told apart by its file."""
    message = re.sub(r"\S+\.ya?ml:\d+|\bline \d+", "", problem.message)
    return message if re.match(r"\S+: ", message) else f"{problem.file}: {message}"
