"""Reads a point's shell for what it takes from outside: unpinned downloads, and variables."""

import re
from functools import cache

from tokendyno.base.tree import Tree
from tokendyno.model.point import Point
from tokendyno.shell.pins import Unpinned, unpinned
from tokendyno.shell.running import commands_of
from tokendyno.shell.syntax import is_shell, read_shell
from tokendyno.shell.variables import ROOT

_MOST_BYTES = 2**20
_READ = re.compile(r"\$\{?[#!]?([A-Za-z_]\w*)")


class ShellUse:
    """Reads the scripts of one tree, once for all the points that share them."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._variables = cache(self._variables_in)
        self._known: dict[object, list[Unpinned]] = {}

    def unpinned_in(self, point: Point) -> list[Unpinned]:
        servers = point.launch.servers if point.launch else ()
        lines = tuple(words for each in servers for words in (*each.setup, each.argv) if words)
        own = {name: text for each in servers for name, text in each.files.items()}
        key = lines, tuple(own.items()), tuple(point.files)
        if key not in self._known:
            contents = {path: self._content(path) for path in point.files}
            contents |= {f"@{{files}}/{name}": text.encode() for name, text in own.items()}
            scripts = (content for path, content in contents.items() if is_shell(path, content))

            def read(path: str) -> str:
                name = path.removeprefix(f"{ROOT}/").removeprefix("./")
                return (contents.get(name) or self._content(path)).decode(errors="replace")

            self._known[key] = unpinned(commands_of(lines, scripts), read)
        return self._known[key]

    def variables_read_by(self, point: Point) -> set[str]:
        """Those that a benchmark script, or a script that it draws on, names."""
        return {name for path in point.sources for name in self._variables(path)}

    def _variables_in(self, path: str) -> list[str]:
        content = self._content(path)
        return _READ.findall(read_shell(content).code) if is_shell(path, content) else []

    def _content(self, path: str) -> bytes:
        size = self._tree.size(path)
        return self._tree.read(path) or b"" if size and size <= _MOST_BYTES else b""
