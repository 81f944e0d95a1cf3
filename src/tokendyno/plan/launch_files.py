"""Hashes the workspace's files that a launch names, for its fingerprint."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from tokendyno.base.tree import Tree
from tokendyno.plan.named import Finder, is_own_file
from tokendyno.shell.dependencies import MOST_HASHED, Sources
from tokendyno.shell.mentions import digest, read_script_file

_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:(\w{64})\nsize (\d+)\n")
_CODE = (".py", ".sh")


class LaunchFiles:
    """Its tree shows only what a commit could hold."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._below = cache(tree.paths)
        self._finder = cache(lambda mounts: Finder(tree, lambda p: bool(self._below(p)), mounts))
        self._scripts = Sources(tree, frozenset())
        self._hashes = cache(self._hashes_of)

    def named_by(
        self, texts: Iterable[str], paths: Iterable[str], mounts: Sequence[str]
    ) -> dict[str, str]:
        named = self._finder(tuple(mounts)).named_by(texts, paths)
        return dict(self._hashes(frozenset(named), tuple(mounts)))

    def _hashes_of(self, named: frozenset[str], mounts: tuple[str, ...]) -> dict[str, str]:
        files = {file for path in named for file in self._files_at(path)}
        while more := self._drawn_in(files, mounts) - files:
            files |= more
        return {path: digest_of(self._tree, path) for path in sorted(files)}

    def _files_at(self, path: str) -> list[str]:
        if self._tree.size(path) is not None:
            return [path]
        return [file for file in self._below(path) if not is_own_file(file)]

    def _drawn_in(self, files: set[str], mounts: tuple[str, ...]) -> set[str]:
        """What code names, also by paths that it builds from its variables."""
        code = [path for path in files if path.endswith(_CODE)]
        named = self._finder(mounts).named_by((), code)
        named.update(path for each in code for path in self._scripts.named(each))
        return {file for path in named if not is_own_file(path) for file in self._files_at(path)}


def digest_of(tree: Tree, path: str) -> str:
    """Comments aside. A file in git's LFS has the same hash as its pointer."""
    size = tree.size(path) or 0
    content = b"" if size > MOST_HASHED else tree.read(path) or b""
    if pointer := _LFS_POINTER.fullmatch(content):
        size = int(pointer[2])
    if size > MOST_HASHED:
        return digest(str(size).encode())
    if pointer:
        return pointer[1].decode()
    return read_script_file(path, path, content, frozenset()).digest


def still_holds(tree: Tree, path: str, recorded: str) -> bool:
    """Whether a file is as a fingerprint has it. A sourced one may have been read as shell."""
    if tree.size(path) is None:
        return False
    if digest_of(tree, path) == recorded:
        return True
    as_shell = read_script_file(path, path, tree.read(path) or b"", frozenset(), sourced=True)
    return as_shell.digest == recorded
