"""A quick stand-in for `behaviour`, which hashes whole all that a point may draw on.

It changes whenever the exact hash would, and often when that would not. So a review plans both of
its revisions with this one, and walks only the points that differ. Where it is told which files
differ, a script that has no word of any of them counts alone, and is not even parsed.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterable
from functools import cache, cached_property, lru_cache

from tokendyno.base.data import grouped
from tokendyno.base.tree import Tree, submodules_of
from tokendyno.catalog.fleet import Fleet
from tokendyno.inferencex.behaviour import LIBRARY, Behaviour, Behaviours
from tokendyno.inferencex.srt import CONFIG_FILE, EVAL_CONFIG_FILE, RECIPES, config_files
from tokendyno.model.case import Case
from tokendyno.model.point import Script, launcher_of
from tokendyno.shell.dependencies import Sources, is_of_every_config

# A launcher may name any of these. Each counts for its own points alone.
_OF_POINTS = re.compile(rf"benchmarks/single_node/.*\.sh|{RECIPES}/(?!configs/).*")


_NEVER_RUN = re.compile(r"(.*/)?deprecated/.*|(docs|experimental|\.github)/.*|.*\.(md|png)")
_BROAD_FOLDERS = {"", "benchmarks", "utils", "runners", "configs", "single_node", "multi_node"}
_COMMENT = re.compile(rb"(?m)^[ \t]*#.*")


class RoughBehaviours(Behaviours):
    is_by_arm = True

    def __init__(self, tree: Tree, changed: Collection[str] | None = None) -> None:
        super().__init__(tree)
        self._changed = changed
        self._of_launchers = Sources(tree, frozenset(), leaving=_OF_POINTS)
        self._around = cache(self._files_around)
        self._may_reach_a_change = cache(self._has_a_clue)

    def of(self, case: Case, script: Script, fleet: Fleet) -> Behaviour:
        path, sources = script.path, {}
        if self._has(path) and self._may_reach_a_change(path):
            sources = self._sources.reach(path, script.env).hashes
        elif self._has(path):
            sources = {path: self._whole(path)}
        configs = config_files(case, [CONFIG_FILE, EVAL_CONFIG_FILE])
        names = [posixpath.basename(each.name) for each in configs]
        stem = f"{case.model_prefix}_{case.precision}_{case.hw}" if script.runners else None
        stem = stem and posixpath.join(posixpath.dirname(path), stem)
        files = self._around(script.runners, stem, *names) | sources
        return Behaviour(script, [], files=files, variables=script.env, sources=sources)

    def _files_around(
        self, runners: tuple[str, ...], stem: str | None, *names: str
    ) -> dict[str, str]:
        """A launcher may start a script of a like name, or copy a file from elsewhere."""
        paths = [path for name in names for path in self._by_name.get(name, ())]
        paths += (path for path in self._scripts if stem and stem in path)
        hashes = self._shared | {path: self._whole(path) for path in paths}
        for launcher in set(map(launcher_of, runners)):
            hashes[launcher] = self._whole(launcher)
            if self._may_reach_a_change(launcher):
                hashes |= self._of_launchers.reach(launcher, {}).hashes
        return hashes

    def _has_a_clue(self, path: str) -> bool:
        """A file beside it may be named by a variable alone."""
        if self._changed is None or path in self._changed:
            return True
        folder = f"{posixpath.dirname(path)}/"
        helpers = (each for each in self._suspects if _is_helper(each))
        is_beside = folder != "runners/" and any(each.startswith(folder) for each in helpers)
        return is_beside or self._names_any(path, self._suspects)

    def _names_any(self, path: str, others: Iterable[str]) -> bool:
        text = _code_in(self._tree.read(path) or b"")
        return any(clue in text for other in others for clue in _clues_to(other))

    @cached_property
    def _suspects(self) -> list[str]:
        """The changed files, and the helpers that may draw on them. All points have the library."""
        changed = (path for path in self._changed or () if not _NEVER_RUN.fullmatch(path))
        suspects = [p for p in changed if p not in self._shared and not is_of_every_config(p)]
        folders = ("benchmarks", "runners")
        paths = (path for folder in folders if suspects for path in self._tree.paths(folder))
        helpers = [path for path in paths if _is_helper(path) and path not in self._shared]
        for suspect in suspects:
            suspects += [h for h in helpers if h not in suspects and self._names_any(h, [suspect])]
        return suspects

    @cached_property
    def _shared(self) -> dict[str, str]:
        submodules = (folder[:-1] for folder in submodules_of(self._tree))
        library = self.reach_of(LIBRARY) if self._has(LIBRARY) else {}
        return library | {path: self._named.commit_of(path) for path in submodules}

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        live = (path for path in self._tree.paths("benchmarks") if not _NEVER_RUN.fullmatch(path))
        return grouped(live, posixpath.basename)

    @cached_property
    def _scripts(self) -> list[str]:
        return [path for name, same in self._by_name.items() if name[-3:] == ".sh" for path in same]

    def _has(self, path: str) -> bool:
        return bool(path) and self._tree.size(path) is not None


def _is_helper(path: str) -> bool:
    """Whether a file is no point's own script, launcher or srt-slurm file."""
    is_own = re.fullmatch(r"runners/launch_.*|benchmarks/single_node/.*/[^/]+_\w+_\w+\.sh", path)
    is_of_srt = path.startswith(RECIPES) and _OF_POINTS.fullmatch(path)
    return not (is_own or is_of_srt or _NEVER_RUN.fullmatch(path))


@cache
def _clues_to(path: str) -> list[bytes]:
    """What a text that leads to a file must hold: its name, or that of its folder."""
    folder, name = posixpath.split(path)
    folders = {posixpath.basename(folder)} - _BROAD_FOLDERS if _is_helper(path) else set()
    stem = name.removesuffix(".py")
    return [os.fsencode(clue) for clue in (stem, *(f"{each}/" for each in folders))]


@lru_cache(maxsize=4096)
def _code_in(content: bytes) -> bytes:
    return _COMMENT.sub(b"", content)
