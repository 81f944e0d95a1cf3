"""Reads a stranger's commits as data, with no way from them to the runner's disk."""

from pathlib import Path

from tokendyno.catalog.tree import GitTree, is_outside
from tokendyno.gate.change import Change
from tokendyno.gate.refs import touched
from tokendyno.gate.revision import Revision


class SealedTree(GitTree):
    """Nothing exists outside the workspace. A finding may quote any file that a recipe names."""

    def read(self, path: str) -> bytes | None:
        return None if is_outside(self._follow(path)) else super().read(path)

    def size(self, path: str) -> int | None:
        return None if is_outside(self._follow(path)) else super().size(path)

    def paths(self, folder: str = "") -> list[str]:
        return [] if is_outside(folder) else super().paths(folder)


def change_between(root: Path, before: str, after: str) -> Change:
    base, head = (Revision(SealedTree(root, commit)) for commit in (before, after))
    return Change(base, head, touched(root, before, after))
