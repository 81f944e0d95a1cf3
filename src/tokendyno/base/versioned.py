"""The part of a tree that a commit holds or would hold. Only that can be part of a fingerprint.

A fingerprint must be the same in a working tree, in the commit made of it and on another machine.
So tracked files always count, and untracked ones only if they look like settings or code. Ignored
files, builds, weights, logs and whatever lies outside are compared where the server runs, by
`artifacts.surroundings`. A submodule shows as one file, whose content is its commit.
"""

import posixpath
import re
from collections.abc import Collection, Mapping
from functools import cache, cached_property
from typing import NamedTuple

from tokendyno.base.errors import InputError
from tokendyno.base.files import is_text
from tokendyno.base.git import listed_by
from tokendyno.base.gittree import SUBMODULE_MODE, GitTree
from tokendyno.base.outputs import Outputs, is_log
from tokendyno.base.tree import NO_SOURCE, WEIGHTS, DiskTree, Tree, followed, is_outside

_MOST_BYTES = 16 * 2**20  # Of an untracked file.


class _Listing(NamedTuple):
    tracked: Collection[str]
    untracked: Collection[str]  # Less the ignored ones.
    submodules: Mapping[str, str]


class Versioned:
    def __init__(self, tree: Tree) -> None:
        self.root = tree.root
        self._tree = tree
        self._outputs = Outputs(tree.root)
        self._shows = cache(self._is_versioned)

    def read(self, path: str) -> bytes | None:
        if commit := self._submodule(path):
            return commit.encode()
        return None if self.size(path) is None else self._tree.read(path)

    def size(self, path: str) -> int | None:
        if commit := self._submodule(path):
            return len(commit)
        size = None if is_outside(path) else self._tree.size(path)
        return size if size is not None and self._shows(path) else None

    def paths(self, folder: str = "") -> list[str]:
        if not folder:
            return sorted({*self._listing.tracked, *filter(self._shows, self._listing.untracked)})
        if is_outside(followed(self._tree, folder)[-1]):
            return []
        return [path for path in self._tree.paths(folder) if self._shows(path)]

    def link(self, path: str) -> str | None:
        return self._tree.link(path)

    def hides(self, path: str) -> bool:
        return self._tree.hides(path)

    def _submodule(self, path: str) -> str | None:
        return self._submodules.get(path)

    @cached_property
    def _submodules(self) -> Mapping[str, str]:
        return self._listing.submodules if self._tree.size(".gitmodules") else {}

    def _is_versioned(self, path: str) -> bool:
        real = followed(self._tree, path)[-1]
        if real in self._listing.tracked:
            return True
        if real not in self._listing.untracked or is_log(real) or self._outputs.has(real):
            return False
        if real.endswith(WEIGHTS) or posixpath.dirname(real) in self._model_folders:
            return False
        if (size := self._tree.size(real)) is None or size > _MOST_BYTES:
            return False
        try:
            return is_text(self._tree.read(real) or b"")
        except InputError:  # Another user's, which no commit of this one could hold.
            return False

    @cached_property
    def _model_folders(self) -> set[str]:
        weights = (path for path in self._listing.untracked if path.endswith(WEIGHTS))
        return set(map(posixpath.dirname, weights)) - {""}

    @cached_property
    def _listing(self) -> _Listing:
        if isinstance(self._tree, GitTree):
            return _Listing(self._tree.files, (), self._tree.submodules)
        try:
            staged = listed_by(self.root, "ls-files", "-z", "--stage")
            others = listed_by(self.root, "ls-files", "-z", "--others", "--exclude-standard")
        except InputError:
            staged = others = []
        if not (staged or others):  # It is outside git, or in a folder that git ignores.
            others = DiskTree(self.root).paths()
        entries = [re.split(r"\s", entry, maxsplit=3) for entry in staged]
        return _Listing(
            tracked={path for mode, _, _, path in entries if mode != SUBMODULE_MODE},
            untracked={path for path in others if NO_SOURCE.isdisjoint(path.split("/"))},
            submodules={path: id_ for mode, id_, _, path in entries if mode == SUBMODULE_MODE},
        )
