"""The engine must run as its image ships it, unless a waiver says why not."""

import re
import shlex
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from tokendyno.catalog.tree import is_outside
from tokendyno.gate.findings import Fault
from tokendyno.gate.links import pull_of
from tokendyno.gate.revision import Revision
from tokendyno.gate.rules.subject import Subject
from tokendyno.gate.script import called_functions, inline_script
from tokendyno.gate.tampering import APPLIES_A_PATCH, rewrites_engine, tampering
from tokendyno.gate.traits import PATCH_FILES, digest_of
from tokendyno.plan.planned import Planned
from tokendyno.words import listed

WAIVERS = "docs/waiver"


class _Patch(NamedTuple):
    identity: str  # What is done, wherever it is written.
    what: str
    file: str
    line: int


def unwaived_patches(subject: Subject) -> Iterator[Fault]:
    change = subject.change
    if _is_waived(subject):
        return
    before, after = _Patches(change.base), _Patches(change.head)
    reached: dict[_Patch, list[str]] = {}
    inherited = set()
    for diff in change.configs:
        patches = after.of(diff.added)
        old = {patch.identity for patch in before.of(diff.before)} if patches else set()
        for patch in patches:
            if patch.identity not in old:
                reached.setdefault(patch, []).append(diff.config)
                if not diff.before and before.has(patch):
                    inherited.add((patch, diff.config))
    waiver = f"{WAIVERS}/{subject.pull.number or '<PR>'}.md"
    for patch, configs in reached.items():
        message = (
            f"{patch.what} for {listed(configs, 4)}, and there is no waiver. Use an image that "
            f"has the change, or say in {waiver} what is patched, why, and until when."
        )
        was_there = all((patch, config) in inherited for config in configs)
        yield Fault(patch.file, patch.line, message, doubtful=was_there)


def _is_waived(subject: Subject) -> bool:
    change = subject.change
    if number := subject.pull.number:
        paths = [f"{WAIVERS}/{number}.md"]
    else:
        pulls = (pull_of(entry.pr_link) for entry in change.history.new)
        paths = [f"{WAIVERS}/{pull.number}.md" for pull in pulls if pull]
        paths += [p for p in change.files.added if re.fullmatch(rf"{WAIVERS}/(\d+|XXX)\.md", p)]
    return any((change.head.tree.read(path) or b"").strip() for path in paths)


class _Patches:
    """What the points of one revision do to their engines."""

    def __init__(self, side: Revision) -> None:
        self._side = side
        self._in_sources = cache(self._read_sources)
        self._all: set[tuple[str, str]] | None = None

    def of(self, points: Sequence[Planned]) -> list[_Patch]:
        found: list[_Patch] = []
        for planned in points:
            found += self._in_recipe(planned)
        for sources in dict.fromkeys(tuple(p.point.sources.items()) for p in points):
            found += self._in_sources(sources)
        return list(dict.fromkeys(found))

    def has(self, patch: _Patch) -> bool:
        """Whether any point has this patch from the same file."""
        if self._all is None:
            self._all = {(p.identity, p.file) for p in self.of(self._side.plan.points)}
        return (patch.identity, patch.file) in self._all

    def _in_recipe(self, planned: Planned) -> Iterator[_Patch]:
        launch = planned.point.launch
        for server in launch.servers if launch else ():
            for patch in server.patches:
                what = f"{patch.file} patches the engine"
                yield _Patch(digest_of(patch.content), what, *self._place(planned, "patches"))
            for step in server.setup:
                if deed := self._step_deed(step):
                    what = f'the set-up step "{shlex.join(step)[:80]}" {deed}'
                    yield _Patch(shlex.join(step), what, *self._place(planned, "setup"))

    def _step_deed(self, step: Sequence[str]) -> str | None:
        """A step may hand its work to a shell or to Python, in an argument or in a file."""
        files = [word for word in step[:2] if not is_outside(word)]
        scripts = [script for path in files if (script := self._side.shell(path))]
        scripts += filter(None, [inline_script(step)])
        python = "\n".join(self._side.text(path) for path in files if path.endswith(".py"))
        inner = (deed for script in scripts for _, deed in script.deeds)
        return tampering(step, python) or next(inner, None)

    def _place(self, planned: Planned, field: str) -> tuple[str, int]:
        recipes = self._side.recipes
        lineage = recipes.lineage(recipes.by_name[planned.recipe or ""])
        recipe = next((r for r in reversed(lineage) if getattr(r.block, field)), lineage[-1])
        return recipe.file, recipe.document.line(recipe.name, field)

    def _read_sources(self, sources: tuple[tuple[str, str], ...]) -> list[_Patch]:
        side, found = self._side, []
        scripts = {path: script for path, _ in sources if (script := side.shell(path))}
        own = {path: digest for path, digest in sources if path not in side.library}
        # A command that stays the same does something new when its patch is edited.
        diffs = "".join(digest for path, digest in own.items() if path.endswith(PATCH_FILES))
        called = called_functions(list(scripts.values()))
        for path, script in scripts.items():
            for command, deed in script.deeds:
                if command.function in called:
                    done = [*script.words(command.words), command.heredoc or ""]
                    identity = " ".join([*done, diffs * (deed == APPLIES_A_PATCH)])
                    what = f'"{" ".join(command.words)[:80]}" {deed}'
                    found.append(_Patch(identity, what, path, command.line))
        for path, digest in own.items():
            if path.endswith(".py") and rewrites_engine(side.text(path)):
                found.append(_Patch(digest, f"{path} rewrites the engine's files", path, 1))
        return found
