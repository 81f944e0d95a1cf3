"""One side of a change: its configs, their points, and what is wrong with them."""

import re
from collections import Counter
from functools import cached_property

from tokendyno.catalog.load import survey_catalog
from tokendyno.catalog.tree import Tree
from tokendyno.errors import Problem
from tokendyno.plan.planned import Planned
from tokendyno.plan.recipes import read_recipes
from tokendyno.plan.resolve import plan
from tokendyno.plan.scripts import Scripts

_LIBRARY = "/benchmark_lib.sh"
_NEARLY_ALL = 0.9


class Revision:
    """It is read in spite of mistakes, since an old one must not stop the review of a change."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.catalog = survey_catalog(tree)
        self.plan = plan(tree, catalog=self.catalog)
        self.recipes = read_recipes(tree)
        self.scripts = Scripts(tree)
        self.points: dict[str, list[Planned]] = {}
        for planned in self.plan.points:
            self.points.setdefault(planned.config, []).append(planned)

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

    @cached_property
    def library(self) -> frozenset[str]:
        """The shell files that all scripts source, or nearly all, and what those draw on."""
        scripts = {
            self.script_of(planned): planned.point.sources
            for planned in self.plan.points
            if planned.point.sources and not planned.point.case.multinode
        }
        uses = Counter(p for script, sources in scripts.items() for p in sources if p != script)
        common = max(2, _NEARLY_ALL * len(scripts))
        libraries = [
            path
            for path, count in uses.items()
            if path.endswith(_LIBRARY) or (path.endswith(".sh") and count >= common)
        ]
        return frozenset(path for library in libraries for path in self.scripts.sources(library))

    @property
    def _problems(self) -> list[Problem]:
        return [*self.catalog.problems, *self.plan.all_problems]


def _gist(problem: Problem) -> str:
    """A mistake less its places. One that names no config or recipe is told apart by its file."""
    message = re.sub(r"\S+\.ya?ml:\d+|\bline \d+", "", problem.message)
    return message if re.match(r"\S+: ", message) else f"{problem.file}: {message}"
