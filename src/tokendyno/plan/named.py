"""Finds the files and folders that a launch names, and those that they name in turn.

It errs towards too many, since one that is missed would let an old result stand for new code.
A path is from the workspace's root, or absolute where it leads outside.
"""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from pathlib import PurePosixPath

from tokendyno.base.errors import InputError
from tokendyno.base.files import is_text
from tokendyno.base.tree import STATE, Tree, is_outside
from tokendyno.model.point import Server
from tokendyno.shell.mentions import module_paths, read_script_file
from tokendyno.shell.syntax import is_shell, read_shell
from tokendyno.shell.variables import ROOT

_MOST_BYTES = 2**20  # A larger file is data, and names nothing.
_WORD = re.compile(r"[\w.~/+-]+")
_HOME = re.compile(r"\$HOME\b|\$\{HOME\}")
_IN_SLOT = re.compile(r"@\{[\w.:-]+\}[\w./+-]*")
# A folder that only the shell knows, as in "$(dirname $0)/serve.py". The rest is tried as relative.
_UNKNOWN_START = re.compile(r"""(\$\([^\n]*?\)|\$\{[^}]*\}|\$\w+)["']?/""")
_STANDS_ALONE = re.compile(r"""(?:[=:] *["']?|\b(?:cd|pushd) +| -[\w-]+ +)["']?([\w.+-]+)""")
_MODULE = re.compile(
    r"(?:-m|\bimport|\bfrom) +([\w.]+)|\b([\w.]+):[A-Za-z_]|([a-z_][\w.]+)\.[A-Z]\w+"
)
_LITERAL = re.compile(r"""["']([^"'\n]+)["']""")
_COMMENT = re.compile(r"(?m)(^|\s)#.*")
# What fills such a folder is no input, and may be terabytes that other people change.
_SCRATCH = re.compile(
    r"(?i)(?:cache(?:[-_](?:dir|root|home|path))?|tmpdir|hf_home|(?:download|logs?|te?mp)[-_]dir)"
    r"""["']?[=: ]+["']?([\w.~/+-]+)"""
)
_READ_BY = {"make": ("Makefile", "GNUmakefile"), "cmake": ("CMakeLists.txt",), "uv": ("uv.lock",)}
# The workspace's own files hold every config, so one edit would change every point.
_OWN = re.compile(
    rf"(recipes/.*|tokendyno|perf-changelog|(\.github/)?configs/[^/]*(-master|runners))\.ya?ml"
    rf"|(schemas|\.git|{re.escape(STATE)})(/.*)?|\.|recipes|configs"
)


def texts_in(server: Server) -> list[str]:
    """All of a server that may name a file. A whole word may be a path with spaces."""
    lines = [server.argv, server.follower_args, *server.setup]
    return [
        *(" ".join(words) for words in lines),
        *(word for words in lines for word in words if " " in word),
        *(f"{name}={value}" for name, value in server.env.items()),
        *(value for value in server.env.values() if " " in value),
        *server.files.values(),
    ]


def is_own_file(path: str) -> bool:
    return bool(_OWN.fullmatch(path))


class Finder:
    """Looks in one tree. `mounts` are those of the containers in which the names are used."""

    def __init__(
        self, tree: Tree, is_folder: Callable[[str], bool], mounts: Sequence[str] = ()
    ) -> None:
        self._tree = tree
        self._is_folder = cache(is_folder)
        self._roots = {os.path.abspath(tree.root), os.path.realpath(tree.root)}
        self._mounts = [mount.split(":")[:2] for mount in mounts if ":" in mount]
        self._found = cache(self._find)
        self._in_text = cache(self._named_in_text)
        self._in_file = cache(self._named_in_file)

    def named_by(self, texts: Iterable[str], paths: Iterable[str] = ()) -> set[str]:
        """What some texts name, and some whole `paths`, with all that those draw on."""
        found = {path for text in texts for path in self._in_text(text, ("",))}
        found.update(each for path in paths for each in self._found(path, "", True))
        pending = list(found)
        while pending:
            path = pending.pop()
            # A package may import any of its files by a name that it computes.
            package = {path.removesuffix("/__init__.py")}
            new = (self._in_file(path) | package) - found
            found |= new
            pending += new
        return found

    def _named_in_text(self, text: str, bases: tuple[str, ...]) -> set[str]:
        text = _IN_SLOT.sub(" ", _HOME.sub("~", text))
        words = _WORD.findall(_UNKNOWN_START.sub(r"\1 ./", text))
        folders = {*(word for word in words if "/" in word), *_STANDS_ALONE.findall(text)}
        folders -= set(_SCRATCH.findall(text))
        modules = (name for found in _MODULE.findall(text) for name in found if name)
        names = {*words, *(path for module in modules for path in module_paths(module))}
        names.update(file for word in words for file in _READ_BY.get(word, ()))
        if " " in text and "\n" not in text:
            names.add(whole := text.partition("=")[2] if text[0] == "-" else text)
            folders.add(whole)
        return {p for n in names for base in bases for p in self._found(n, base, n in folders)}

    def _named_in_file(self, path: str) -> set[str]:
        size = self._tree.size(path)
        try:
            content = self._tree.read(path) if size and size <= _MOST_BYTES else None
        except InputError:
            return set()
        if not content or not is_text(content):
            return set()
        bases = tuple(dict.fromkeys([posixpath.dirname(path), ""]))
        if is_shell(path, content):
            return self._in_text(read_shell(content).code, bases)
        text = _COMMENT.sub("", content.decode(errors="replace"))
        if not path.endswith(".py"):
            return self._in_text(text, bases)
        literals = _LITERAL.findall(text)
        names = {*literals, *read_script_file(path, path, content, frozenset()).mentions}
        names.update(word for each in literals for word in each.split() if "." in word)
        return {p for name in names for base in bases for p in self._found(name, base, "/" in name)}

    def _find(self, name: str, base: str, may_be_folder: bool) -> list[str]:
        found = []
        for path in self._places(name, base):
            if is_own_file(path):
                continue
            if self._tree.size(path) is not None or (may_be_folder and self._is_folder(path)):
                found.append(path)
            elif not is_outside(path):  # A submodule stands for all that it holds.
                above = list(accumulate(path.split("/"), posixpath.join))[:-1]
                found += [each for each in above if self._tree.size(each) is not None]
        return found

    def _places(self, name: str, base: str) -> Iterator[str]:
        if "\0" in name or len(name) > 4096:
            return
        path = posixpath.join(base, os.path.expanduser(name))
        yield self._from_root(path)
        for source, target in (["", ROOT], *self._mounts):
            if path.startswith(target) and PurePosixPath(path).is_relative_to(target):
                yield self._from_root(posixpath.join(source, posixpath.relpath(path, target)))

    def _from_root(self, path: str) -> str:
        if not is_outside(path):
            return posixpath.normpath(path)
        full = os.path.normpath(os.path.join(os.path.abspath(self._tree.root), path))
        inside = (root for root in self._roots if PurePosixPath(full).is_relative_to(root))
        return next((posixpath.relpath(full, root) for root in inside), full)
