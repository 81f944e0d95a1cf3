"""One side of a change: its configs, their points, and what is wrong with them."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from tokendyno.base.data import grouped
from tokendyno.base.errors import Problem
from tokendyno.base.tree import Tree, submodules_of
from tokendyno.catalog.load import survey_catalog
from tokendyno.gate.diff.effects import traits_in
from tokendyno.gate.diff.script import as_script
from tokendyno.inferencex.behaviour import LIBRARY, Behaviours
from tokendyno.inferencex.rough import RoughBehaviours
from tokendyno.inferencex.scripts import Scripts
from tokendyno.model.case import Declared
from tokendyno.plan.overrides import Overrides
from tokendyno.plan.planned import Planned
from tokendyno.plan.recipes import read_recipes
from tokendyno.plan.traits import OPTION, VARIABLE, Trait, Traits, options_in, traits_of
from tokendyno.workspace import plan, scripts_under_review

_LIBRARY = "/benchmark_lib.sh"
_NEARLY_ALL = 0.9


class Revision:
    """It is read in spite of mistakes, since an old one must not stop the review of a change.

    Its scripts' points have rough fingerprints, until they are `refined`.
    """

    def __init__(self, tree: Tree, changed: Collection[str] | None = None) -> None:
        """`changed` are the files in which the other side differs, where that is known."""
        self.tree = tree
        self.catalog = survey_catalog(tree)
        self.scripts = scripts_under_review(tree, self.catalog, RoughBehaviours(tree, changed))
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

    @cached_property
    def exact(self) -> Scripts:
        return scripts_under_review(self.tree, self.catalog, Behaviours(self.tree))

    def refined(self, planned: Planned) -> Planned:
        return self.by_script(planned) if planned.point.behaviour else planned

    def by_script(self, planned: Planned) -> Planned:
        """As a launcher would run it, whatever recipe it has."""
        place: dict[str, Any] = {
            "config": planned.config,
            "file": planned.file,
            "line": planned.line,
        }
        declared = Declared(**place, case=planned.point.case, run_eval=planned.marked)
        return replace(self.exact.planned(declared, Overrides(), None), problems=planned.problems)

    def script_of(self, planned: Planned) -> str | None:
        """The script, or the cluster's own file, that stands in for a point's recipe."""
        return self.scripts.path_of(planned.point.case) if planned.point.behaviour else None

    def settings_of(self, planned: Planned) -> Traits:
        """All the flags, variables and options of one point."""
        if not planned.point.behaviour:
            return traits_of(planned.point)
        behaviour = self.exact.behaviour_of(planned.point.case)
        traits = {Trait(VARIABLE, name): value for name, value in behaviour.variables.items()}
        if (path := behaviour.script.path) in behaviour.files:
            traits |= self.traits_in(path)
        return traits | {trait: value for trait, (value, _) in traits_in(behaviour).items()}

    def traits_in(self, path: str) -> Traits:
        """The traits in a script, or in a YAML file such as srt-slurm's."""
        if script := self.shell(path):
            return script.traits
        text = self.text(path).replace("\r", "") if path.endswith((".yaml", ".yml")) else ""
        return {Trait(OPTION, key): value for key, value in options_in(text).items()}

    def is_shared(self, path: str) -> bool:
        """Whether a file serves whole kinds of configs, as a library or a launcher does."""
        return path in self.library or path.startswith("runners/") or path.endswith("_srt.sh")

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
        libraries |= {LIBRARY} if self.tree.size(LIBRARY) else set()
        libraries |= {p for p, count in uses.items() if p.endswith(".sh") and count >= common}
        drawn = (path for each in libraries for path in self.scripts.behaviours.reach_of(each))
        return frozenset([*drawn, *(folder[:-1] for folder in submodules_of(self.tree))])

    @property
    def _problems(self) -> list[Problem]:
        return [*self.catalog.problems, *self.plan.all_problems]


def _gist(problem: Problem) -> str:
    """A mistake less its places. One that names no config or recipe is told apart by its file."""
    message = re.sub(r"\S+\.ya?ml:\d+|\bline \d+", "", problem.message)
    return message if re.match(r"\S+: ", message) else f"{problem.file}: {message}"


def glance_at(tree: Tree) -> Revision:
    """One to look things up in. It is quick, and its rough fingerprints are not to be compared."""
    return Revision(tree, changed=())
