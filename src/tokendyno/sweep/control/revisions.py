"""Gives the points of a git revision that revision's files, and finds those that can't have them.

A server on the host starts in a copy of its revision. A container's mounts and an absolute path
lead to the working tree all the same, which is sound only where the two agree.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path

from tokendyno.artifacts.launch_paths import paths_of, stamps_at
from tokendyno.artifacts.resolve import image_names, texts_of
from tokendyno.base.git import listed_by
from tokendyno.base.tree import DiskTree, is_outside
from tokendyno.base.versioned import Versioned
from tokendyno.catalog.fleet import Fleet
from tokendyno.model.images import is_contained
from tokendyno.model.point import Launch, Point
from tokendyno.plan.launch_files import LaunchFiles, still_holds
from tokendyno.shell.variables import ROOT
from tokendyno.sweep.control import exports

_WORD = re.compile(r"[\w.~/+-]+")
_DIFFERS = (
    "would read {} from the working tree, where it differs. A server gets its revision's copy only "
    'outside a container, by a path from the workspace\'s root, and with no "../" in its recipe. '
    'Otherwise use "tokendyno run" at each revision, and then "tokendyno compare".'
)
_UNTRACKED = (
    'would read {}, which that revision lacks and git does not track. Use "git add" on it or, '
    "if it is meant for every revision, list it in .gitignore."
)


class RevisionFiles:
    def __init__(self, root: Path, commit: str, folder: Path) -> None:
        self._root = root.resolve()
        self._commit = commit
        self._folder = folder.resolve()
        self._copy = cache(self._make_copy)
        self._versioned = Versioned(DiskTree(self._root))
        self._named = LaunchFiles(self._versioned)
        self._listed = cache(lambda *args: set(listed_by(root, *args)))

    def data_folder(self, point: Point) -> Path:
        """Where a point's trace, data set or eval data is read from."""
        path = point.eval.data if point.eval else point.workload and point.workload.data
        return self._copy(False) if path and not is_outside(path) else self._root

    def start_folder(self, launch: Launch) -> Path:
        if launch.script:  # It gets a copy of this one, and would write through links.
            return self._script_copy
        leaves = any(is_outside(word) and not os.path.isabs(word) for word in _words(launch))
        return self._root if leaves or _has_container(launch) else self._copy(True)

    def mistakes(self, launch: Launch, fleet: Fleet) -> Iterator[str]:
        """What a launch would read that is not as the revision has it."""
        if launch.script:
            return
        start = self.start_folder(launch)
        planned, there = launch.sources, DiskTree(start)
        files = (path for path in planned if not (start / path).is_dir())  # Not a submodule.
        wrong = {path for path in files if not still_holds(there, path, planned[path])}
        hashed = planned if start == self._root else {}  # Unlike git, a hash passes over comments.
        wrong |= self._differing(launch, fleet, start) - hashed.keys()
        yield from map(_DIFFERS.format, sorted(wrong))
        found = {file for path in paths_of(launch, fleet, start) for file in stamps_at(path, start)}
        if added := {path for path in found - planned.keys() if self._versioned.size(path)}:
            untracked = self._listed("ls-files", "-z", "--others", "--exclude-standard")
            yield from map(_UNTRACKED.format, sorted(added & untracked))

    def _differing(self, launch: Launch, fleet: Fleet, start: Path) -> set[str]:
        """The files of the working tree that a launch names and the revision has otherwise."""
        flags = "-z", "--name-only", "--relative", "--no-renames", "--ignore-submodules=dirty"
        changed = self._listed("diff", *flags, self._commit, "--")
        mounts = [f"{self._root}:{ROOT}", *fleet.mounts] if _has_container(launch) else []
        hit = set()
        for word in _words(launch):
            for path in self._in_working_tree(start / _outside_container(word, mounts)):
                named = {path, *self._drawn_on_by(path)}
                hit |= changed & {*named, *map(str, Path(path).parents)}  # A parent: a submodule.
                if "/" in word:  # A bare word is more likely a subcommand than a folder.
                    hit |= {each for each in changed if each.startswith(f"{path}/")}
        return hit

    def _drawn_on_by(self, path: str) -> Iterable[str]:
        return self._named.named_by((), [path], ()) if self._versioned.size(path) else ()

    def _in_working_tree(self, path: Path) -> Iterator[str]:
        for place in map(Path, {os.path.normpath(path), os.path.realpath(path)}):
            if place.is_relative_to(self._root) and not place.is_relative_to(self._folder):
                yield str(place.relative_to(self._root))

    @cached_property
    def _script_copy(self) -> Path:
        exports.copy_submodules(self._root, self._commit, self._copy(False))
        return self._copy(False)

    def _make_copy(self, with_untracked: bool) -> Path:
        folder = self._folder / ("linked" if with_untracked else "plain")
        exports.export(self._root, self._commit, folder)
        if with_untracked:
            exports.link_untracked(self._root, self._commit, folder)
        return folder


def _has_container(launch: Launch) -> bool:
    return any(map(is_contained, image_names(launch)))


def _words(launch: Launch) -> set[str]:
    """All in a launch that may be a path. A whole one may hold spaces."""
    texts = list(texts_of(launch))
    words = {*_WORD.findall(" ".join(texts)), *filter(os.path.isabs, texts)}
    return set(map(os.path.expanduser, words))


def _outside_container(word: str, mounts: list[str]) -> Path:
    """The host's name for a path. Of two mounts that hold it, the later counts."""
    for source, target, *_ in (mount.split(":") for mount in reversed(mounts) if ":" in mount):
        if Path(word).is_relative_to(target):
            return Path(source, Path(word).relative_to(target))
    return Path(word)
