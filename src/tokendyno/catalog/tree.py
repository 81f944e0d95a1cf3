"""The files of one revision of a workspace, from disk or from git.

Paths are POSIX paths from the workspace's root. A sealed tree has nothing outside the workspace:
a message may quote any file that is read, and a change under review may name or link to any.
"""

import os
import posixpath
import subprocess
import weakref
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Protocol

from tokendyno.errors import InputError, Problem
from tokendyno.git import commit_of, git

_MOST_LINKS = 16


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

    _IGNORED = frozenset({".git", ".tokendyno", ".venv", "__pycache__", "node_modules"})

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
            folders[:] = [name for name in folders if name not in self._IGNORED]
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


class GitTree:
    """One commit, read without a checkout. Paths outside the workspace come from disk."""

    def __init__(self, root: Path, ref: str, *, sealed: bool = False) -> None:
        self.root = root
        self._sealed = sealed
        self.commit = commit_of(root, ref)
        self._blobs: dict[str, tuple[str, int]] = {}
        self._links: set[str] = set()
        self._reader: subprocess.Popen[bytes] | None = None
        for entry in git(root, "ls-tree", "-r", "-l", "-z", self.commit).split(b"\0")[:-1]:
            about, path = os.fsdecode(entry).split("\t", 1)
            mode, kind, blob, size = about.split()
            if kind == "blob":
                self._blobs[path] = blob, int(size)
            if mode == "120000":
                self._links.add(path)

    def read(self, path: str) -> bytes | None:
        path = self._follow(path)
        if is_outside(path):
            return None if self._sealed else DiskTree(self.root).read(path)
        return self._content(path) if path in self._blobs else None

    def size(self, path: str) -> int | None:
        path = self._follow(path)
        if is_outside(path):
            return None if self._sealed else DiskTree(self.root).size(path)
        return self._blobs[path][1] if path in self._blobs else None

    def paths(self, folder: str = "") -> list[str]:
        if is_outside(real := self._follow(folder)):
            return [] if self._sealed else DiskTree(self.root).paths(folder)
        prefix, named = (f"{p}/".removeprefix("./") for p in (real, posixpath.normpath(folder)))
        return sorted(named + p[len(prefix) :] for p in self._blobs if p.startswith(prefix))

    def link(self, path: str) -> str | None:
        return os.fsdecode(self._content(path)) if path in self._links else None

    def hides(self, path: str) -> bool:
        return self._sealed and is_outside(self._follow(path))

    def _follow(self, path: str) -> str:
        return followed(self, path)[-1] if self._links else posixpath.normpath(path)

    def _content(self, path: str) -> bytes:
        if self._reader is None:
            command = ["git", "-C", str(self.root), "cat-file", "--batch"]
            self._reader = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            weakref.finalize(self, _stop, self._reader)
        requests, answers = self._reader.stdin, self._reader.stdout
        assert requests and answers
        blob, size = self._blobs[path]
        requests.write(f"{blob}\n".encode())
        requests.flush()
        if answers.readline().endswith(b" missing\n"):
            raise InputError(Problem('git lacks its content. Run "git fetch --refetch".', path))
        return answers.read(size + 1)[:-1]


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


def is_outside(path: str) -> bool:
    """Whether a path leaves the workspace."""
    return f"{posixpath.normpath(path)}/".startswith(("/", "../"))


def _stop(reader: subprocess.Popen[bytes]) -> None:
    reader.kill()
    reader.communicate()
