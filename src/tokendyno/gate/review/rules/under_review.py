"""What every rule is given."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tokendyno.base.tree import Tree
from tokendyno.gate.diff.change import Change
from tokendyno.gate.review.pull_request import PullRequest
from tokendyno.plan.planned import Planned


@dataclass(frozen=True)
class UnderReview:
    change: Change
    pull: PullRequest
    settings_tree: Tree
    trusted_tree: Tree  # It names the code owners and holds the checklist, so it is never the head.
    official_recipes: Mapping[str, Path | None]  # A copy of each engine's.

    def launch_place(self, planned: Planned) -> tuple[str, int]:
        """Where a point's launch is written: its recipe, or its script's server command."""
        head = self.change.head
        if planned.recipe:
            recipe = head.recipes.by_name[planned.recipe]
            return recipe.file, recipe.line
        script = head.script_of(planned)
        return (
            (script, self.line_of(script, r"\bserve\b")) if script else (planned.file, planned.line)
        )

    def line_of(self, path: str, pattern: str) -> int:
        """The first line of a file at head that matches outside a comment, or else 1."""
        lines = self.change.head.text(path).split("\n")
        live = (re.sub(r"(^|\s)#.*", "", line) for line in lines)
        return next((n for n, line in enumerate(live, 1) if re.search(pattern, line)), 1)
