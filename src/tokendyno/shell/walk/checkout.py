"""The files of a checkout, as a walk asks about them."""

import posixpath
from functools import cache
from itertools import product
from typing import Any

from tokendyno.base.tree import Tree, followed
from tokendyno.shell.variables import MOUNTS, ROOT
from tokendyno.shell.walk.nodes import Code
from tokendyno.shell.walk.parser import parse
from tokendyno.shell.walk.values import options_of

_HOLE = "\0"


class Checkout:
    QUESTIONS = ("is file", "is folder", "real path", "scripts")

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.answers = cache(self._answers)
        self.code = cache(self._code)
        self._is_folder = cache(lambda path: bool(tree.paths(path)))

    def _answers(self, question: str, cwd: str, path: str) -> tuple[Any, ...]:
        """What the checkout lacks may still be made, so nothing is said of that."""
        paths = [
            posixpath.join(*each) for each in product(*(options_of(t, _HOLE) for t in (cwd, path)))
        ]
        if question == "scripts":
            return tuple(dict.fromkeys(map(self._script_at, paths)))
        if len(paths) > 1 or (inside := _inside(paths[0])) is None:
            return ()
        if question == "real path":
            return (posixpath.join(ROOT, followed(self._tree, inside)[-1]),)
        exists = (
            self._is_file(inside)
            if question == "is file"
            else not inside or self._is_folder(inside)
        )
        return (True,) if exists else ()

    def _script_at(self, full: str) -> Code | None:
        """A launcher may mount or copy the checkout anywhere, so a path's end may have to do."""
        names = posixpath.normpath(full).split("/")
        ends = ("/".join(names[start:]) for start in range(1, len(names) - 1))
        found = next((p for p in (_inside(full), *ends) if p and self._is_file(p)), None)
        return self.code(found) if found else None

    def _is_file(self, path: str) -> bool:
        return _HOLE not in path and self._tree.size(path) is not None

    def _code(self, path: str) -> Code:
        text = (self._tree.read(path) or b"").decode("utf-8-sig", "replace")
        return parse(text.replace("\r\n", "\n"), path)


def _inside(path: str) -> str | None:
    """An absolute path as one from the checkout's root."""
    _, first, *rest = [*posixpath.normpath(path).split("/"), ""]
    if _HOLE in path or not path.startswith("/") or f"/{first}" not in MOUNTS:
        return None
    return posixpath.join(MOUNTS[f"/{first}"], *rest).rstrip("/")
