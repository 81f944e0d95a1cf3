"""The files of one revision of a workspace, behind one interface. `gittree` reads them from git.

Paths are POSIX paths from the workspace's root. A sealed tree has nothing outside the workspace:
a message may quote any file that is read, and a change under review may name or link to any.
"""

import io
import os
import posixpath
import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import IO, Protocol

from tokendyno.base.errors import InputError, Problem

STATE = ".tokendyno"  # A workspace's own folder.
NO_SOURCE = frozenset({".git", STATE, ".venv", "__pycache__", "node_modules"})
WEIGHTS = (".safetensors", ".gguf", ".pt", ".pth", ".onnx", ".engine")
_LARGE = 16 << 20
_MOST_LINKS = 16
_SUBMODULE = re.compile(r"(?m)^\s*path\s*=\s*(.*?)\s*$")


class Tree(Protocol):
    root: Path

    def read(self, path: str) -> bytes | None:
        """A file's content, or None where there is no such file."""

    def size(self, path: str) -> int | None:
        """A file's size in bytes, or None where there is no such file."""

    def paths(self, folder: str = "") -> list[str]:
        """Every file below a folder, sorted. A link to another folder is not entered."""

    def link(self, path: str) -> str | None:
        """What a symbolic link holds, or None where there is no such link."""

    def hides(self, path: str) -> bool:
        """Whether the tree is sealed and a path leads out of it."""


class DiskTree:
    """The working tree."""

    def __init__(self, root: Path, *, sealed: bool = False) -> None:
        self.root = root
        self._sealed = sealed
        self._leads_out = cache(self._resolves_outside)

    def read(self, path: str) -> bytes | None:
        if self.size(path) is None:
            return None
        try:
            return (self.root / path).read_bytes()
        except OSError as error:
            raise InputError(Problem(f"cannot be read: {error.strerror}.", path)) from None

    def size(self, path: str) -> int | None:
        full = os.path.join(self.root, path)
        return os.path.getsize(full) if os.path.isfile(full) and not self.hides(path) else None

    def paths(self, folder: str = "") -> list[str]:
        found = []
        for parent, folders, names in () if self.hides(folder) else os.walk(self.root / folder):
            folders[:] = [name for name in folders if name not in NO_SOURCE]
            inside = os.path.relpath(parent, self.root)
            found += [posixpath.normpath(f"{inside}/{name}") for name in names]
        return sorted(found)

    def link(self, path: str) -> str | None:
        full = os.path.join(self.root, path)
        return os.readlink(full) if os.path.islink(full) else None

    def hides(self, path: str) -> bool:
        return self._sealed and (is_outside(path) or self._leads_out(path))

    def _resolves_outside(self, path: str) -> bool:
        top = os.path.join(os.path.realpath(self.root), "")
        real = os.path.join(os.path.realpath(top + path), "")
        # Git's own folder may hold a CI job's token.
        return not real.startswith(top) or ".git" in real[len(top) :].split("/")


class Snapshot(DiskTree):
    """The working tree, with each file and folder as it was when first asked for."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        live = DiskTree(root)
        self._read, self._size = cache(live.read), cache(live.size)
        self._paths, self._link = cache(live.paths), cache(live.link)

    def read(self, path: str) -> bytes | None:
        return self._read(path)

    def size(self, path: str) -> int | None:
        return self._size(path)

    def paths(self, folder: str = "") -> list[str]:
        return list(self._paths(folder))

    def link(self, path: str) -> str | None:
        return self._link(path)


def followed(tree: Tree, path: str) -> list[str]:
    """A path, and what it becomes with each link in it, until there is none or it leads outside."""
    paths = [posixpath.normpath(path)]
    while len(paths) <= _MOST_LINKS and not is_outside(path := paths[-1]):
        starts = accumulate(path.split("/"), posixpath.join)
        if not (link := next(filter(tree.link, starts), None)):
            break
        target = posixpath.join(posixpath.dirname(link), tree.link(link) or "")
        paths.append(posixpath.normpath(target + path[len(link) :]))
    return paths


def submodules_of(tree: Tree) -> tuple[str, ...]:
    """Their folders, each with its last slash."""
    text = (tree.read(".gitmodules") or b"").decode(errors="replace")
    return tuple(f"{path}/" for path in _SUBMODULE.findall(text))


def is_outside(path: str) -> bool:
    """Whether a path leaves the workspace."""
    return f"{posixpath.normpath(path)}/".startswith(("/", "../"))


def opened(tree: Tree, path: str) -> IO[bytes]:
    """A file to read in parts. One too large to keep in git comes straight from the disk."""
    size = tree.size(path) or 0
    on_disk = (
        isinstance(tree, DiskTree) or is_outside(path) or path not in getattr(tree, "files", ())
    )
    if on_disk and size > _LARGE:
        return (tree.root / path).open("rb")
    return io.BytesIO(tree.read(path) or b"")


def parts_in(tree: Tree, path: str) -> Iterator[bytes]:
    with opened(tree, path) as stream:
        yield from iter(lambda: stream.read(1 << 20), b"")
