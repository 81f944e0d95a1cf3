"""The engine must run as its image ships it, unless a waiver says why not."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from tokendyno.base.tree import is_outside
from tokendyno.base.words import listed
from tokendyno.gate.diff.difference import ConfigDiff
from tokendyno.gate.diff.links import pull_of
from tokendyno.gate.diff.revision import Revision
from tokendyno.gate.diff.script import ShellFile, inline_script
from tokendyno.gate.diff.tampering import (
    APPLIES_A_PATCH,
    REINSTALLS,
    REWRITES,
    mounts_over_engine,
    names_own_engine,
    rewrites_engine,
    tampering,
)
from tokendyno.gate.review.findings import Fault
from tokendyno.gate.review.rules.under_review import UnderReview
from tokendyno.plan.planned import Planned
from tokendyno.plan.traits import PATCH_FILES
from tokendyno.shell.running import called_functions

WAIVERS = "docs/waiver"

_MAY_SHADOW = re.compile(r"(?m)^[^#\n]*(?:PYTHONPATH|:[/$])[^#\n]*")


class _Patch(NamedTuple):
    parts: frozenset[str]  # What is done and with what, wherever it is written.
    what: str
    file: str
    line: int
    doubtful: bool = False


def unwaived_patches(review: UnderReview) -> Iterator[Fault]:
    change = review.change
    if _is_waived(review):
        return
    before, after = _Patches(change.base), _Patches(change.head)
    reached: dict[_Patch, list[ConfigDiff]] = {}
    for diff in change.configs:
        patches = after.of(diff.added)
        old = {part for patch in before.of(diff.before) for part in patch.parts} if patches else ()
        for patch in patches:
            if not patch.parts.issubset(old):
                reached.setdefault(patch, []).append(diff)
    waiver = f"{WAIVERS}/{review.pull.number or '<PR>'}.md"
    for patch, diffs in reached.items():
        message = (
            f"{patch.what} for {listed((diff.config for diff in diffs), 4)}, and there is no "
            f"waiver. Use an image that has the change, or say in {waiver} what is patched, why, "
            "and until when."
        )
        inherited = not any(diff.before for diff in diffs) and before.has(patch)
        yield Fault(patch.file, patch.line, message, patch.doubtful or inherited)


def _is_waived(review: UnderReview) -> bool:
    change = review.change
    if number := review.pull.number:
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
        self._rewrites = cache(lambda p: p.endswith(".py") and rewrites_engine(side.text(p)))

    def of(self, points: Sequence[Planned]) -> list[_Patch]:
        found: list[_Patch] = []
        for planned in points:
            found += self._in_recipe(planned)
        for sources in dict.fromkeys(tuple(p.point.sources.items()) for p in points):
            # What a launcher patches is srt-slurm, on a login node.
            found += self._in_sources(tuple(s for s in sources if not s[0].startswith("runners/")))
        return list(dict.fromkeys(found))

    def has(self, patch: _Patch) -> bool:
        """Whether any point has this patch from the same file."""
        return any(patch.parts <= each.parts for each in self._all if each.file == patch.file)

    @cached_property
    def _all(self) -> list[_Patch]:
        return self.of(self._side.plan.points)

    def _in_recipe(self, planned: Planned) -> Iterator[_Patch]:
        launch = planned.point.launch
        for server in launch.servers if launch else ():
            for patch in server.patches:
                what = f"{patch.file} patches the engine"
                yield _Patch(frozenset([patch.content]), what, *self._place(planned, "patches"))
            for step in server.setup:
                if does := self._step_does(step):
                    command = shlex.join(step)
                    what = f'the set-up step "{command[:80]}" {does}'
                    yield _Patch(frozenset([command]), what, *self._place(planned, "setup"))

    def _step_does(self, step: Sequence[str]) -> str | None:
        """A step may hand its work to a shell or to Python, in an argument or in a file."""
        files = [word for word in step[:2] if not is_outside(word)]
        scripts = [script for path in files if (script := self._side.shell(path))]
        scripts += filter(None, [inline_script(step)])
        python = "\n".join(self._side.text(path) for path in files if path.endswith(".py"))
        inner = (does for script in scripts for _, does in script.alterations)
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
        called = called_functions([script.shell for script in scripts.values()])
        for path, script in scripts.items():
            for command, does in script.alterations:
                if command.function in called:
                    done = " ".join([*script.words(command.words), command.heredoc or ""])
                    parts = frozenset([done, *self._inputs(does, own)])
                    what = f'"{" ".join(command.words)[:80]}" {does}'
                    found.append(_Patch(parts, what, path, command.line))
        for path, digest in sources:
            # The library names the programs of all its functions, and a script calls few of them.
            if self._rewrites(path) and (
                path in own or any(_callers(script, path) & called for script in scripts.values())
            ):
                found.append(_Patch(frozenset([digest]), f"{path} {REWRITES}", path, 1))
        return [*found, *(patch for path in own for patch in self._shadows(path))]

    def _inputs(self, does: str, files: Mapping[str, str]) -> Iterator[str]:
        """A command that stays the same does something new when what it applies or builds does."""
        for path, digest in files.items():
            script = self._side.shell(path)
            if does == APPLIES_A_PATCH:
                yield from script.diffs if script else [digest] * path.endswith(PATCH_FILES)
            elif does == REINSTALLS and script:
                yield from script.revisions

    def _shadows(self, path: str) -> Iterator[_Patch]:
        """The lines of a script or an srt-slurm file that put other code before the engine's."""
        script = self._side.shell(path)
        text = self._side.text(path) if script or path.endswith((".yaml", ".yml")) else ""
        for found in _MAY_SHADOW.finditer(text):
            line = script.text(found[0]) if script else found[0]
            parts, number = frozenset([line.strip()]), text.count("\n", 0, found.start()) + 1
            if mounts_over_engine(line):
                yield _Patch(parts, "a mount hides the engine's files", path, number)
            elif names_own_engine(line):
                yield _Patch(parts, "PYTHONPATH may replace the engine", path, number, True)


@cache
def _callers(script: ShellFile, path: str) -> set[str | None]:
    """The functions with a command that names a file."""
    name = posixpath.basename(path)
    return {c.function for c, words in script.commands if any(name in word for word in words)}
