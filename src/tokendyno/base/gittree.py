"""The files of one commit, read from git without a checkout."""

import os
import posixpath
import subprocess
import weakref
from collections.abc import Collection
from pathlib import Path

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.git import commit_of, git, listed_by
from tokendyno.base.tree import DiskTree, followed, is_outside

SUBMODULE_MODE = "160000"


class GitTree:
    """One commit, read without a checkout. Paths outside the workspace come from disk."""

    def __init__(self, root: Path, ref: str, *, sealed: bool = False) -> None:
        self.root = root
        self._sealed = sealed
        self.commit = commit_of(root, ref)
        self._blobs: dict[str, tuple[str, int]] = {}
        self._links: set[str] = set()
        self.submodules: dict[str, str] = {}  # The commit of each.
        self._owner = 0
        self._reader: subprocess.Popen[bytes] | None = None
        for entry in git(root, "ls-tree", "-r", "-l", "-z", self.commit).split(b"\0")[:-1]:
            about, path = os.fsdecode(entry).split("\t", 1)
            mode, kind, blob, size = about.split()
            if kind == "blob":
                self._blobs[path] = blob, int(size)
            else:
                self.submodules[path] = blob
            if mode == "120000":
                self._links.add(path)

    @property
    def files(self) -> Collection[str]:
        return self._blobs.keys()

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
        if self._reader is None or self._owner != os.getpid():  # A fork needs pipes of its own.
            self._owner = os.getpid()
            command = ["git", "-C", str(self.root), "cat-file", "--batch"]
            self._reader = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            weakref.finalize(self, _stop, self._reader, self._owner)
        requests, answers = self._reader.stdin, self._reader.stdout
        assert requests and answers
        blob, size = self._blobs[path]
        requests.write(f"{blob}\n".encode())
        requests.flush()
        if answers.readline().endswith(b" missing\n"):
            raise InputError(Problem('git lacks its content. Run "git fetch --refetch".', path))
        return answers.read(size + 1)[:-1]


class CommittedTree(GitTree):
    """The working tree without its uncommitted edits: HEAD, and the files that git ignores."""

    def __init__(self, root: Path) -> None:
        super().__init__(root, "HEAD")
        self._disk = DiskTree(root)
        flags = "-z", "--others", "--ignored", "--exclude-standard", "--directory"
        self._ignored = tuple(f"{p.rstrip('/')}/" for p in listed_by(root, "ls-files", *flags))

    def read(self, path: str) -> bytes | None:
        return self._disk.read(path) if self._is_ignored(path) else super().read(path)

    def size(self, path: str) -> int | None:
        return self._disk.size(path) if self._is_ignored(path) else super().size(path)

    def paths(self, folder: str = "") -> list[str]:
        return sorted({*super().paths(folder), *filter(self._is_ignored, self._disk.paths(folder))})

    def _is_ignored(self, path: str) -> bool:
        return f"{self._follow(path)}/".startswith(self._ignored)


def _stop(reader: subprocess.Popen[bytes], owner: int) -> None:
    if owner == os.getpid():
        reader.kill()
        reader.communicate()
