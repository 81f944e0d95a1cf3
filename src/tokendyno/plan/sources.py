"""Finds the files that a script sources or names, and theirs in turn.

It errs towards too many: a file that is missed would let an old result stand for new code.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

from tokendyno.catalog.tree import Tree, is_outside
from tokendyno.plan.scriptfile import ScriptFile, digest, read_script_file
from tokendyno.plan.shellpaths import HOLE, ROOT, fill

_MOST_BYTES = 256 * 2**20  # Of a larger file, such as weights, only the size counts.
# They hold every config, so one edit would change every point.
_SHARED = re.compile(r"(\.github/)?configs/[^/]*(-master|runners)\.yaml|perf-changelog\.yaml")
_WILD = re.compile("\\*\\*|[*?]|\0\\w*\1")
_SUBMODULE = re.compile(r"(?m)^\s*path\s*=\s*(.*?)\s*$")


@dataclass
class Reach:
    """What one script draws on."""

    files: dict[str, ScriptFile] = field(default_factory=dict)
    named: dict[str, dict[str, int]] = field(default_factory=dict)  # By each file, with lines.
    asked: dict[str, str | None] = field(default_factory=dict)  # The environment that mattered.

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {path: self.files[path].digest for path in sorted(self.files)}


class Sources:
    """Follows the scripts of one tree. It reads each file once."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._reaches: dict[str, list[Reach]] = {}
        self._file = cache(self._read)
        self._mentions = cache(self._plausible_mentions)
        self._fitting = cache(self._names_that_fit)
        self._found = cache(self._find)

    def reach(self, path: str, env: Mapping[str, str]) -> Reach:
        """What a script draws on when it starts with some environment."""
        known = self._reaches.setdefault(path, [])
        for reach in known:
            if all(env.get(name) == value for name, value in reach.asked.items()):
                return reach
        reach = Reach({path: self._file(path, False)})
        # A file that joins may set a variable or a folder that an earlier file's paths depend on.
        while self._grow(reach, env):
            pass
        known.append(reach)
        return reach

    def _grow(self, reach: Reach, env: Mapping[str, str]) -> bool:
        files = dict(reach.files)
        shells = [file.variables for file in files.values() if file.variables]

        def values_of(name: str) -> list[str]:
            given = reach.asked[name] = env.get(name)
            values = [v for shell in shells for v in shell.values(name) if not HOLE.fullmatch(v)]
            return values if given is None else [given, *values]

        entry = posixpath.dirname(next(iter(files)))
        entered = {
            folder
            for path, file in files.items()
            for target in file.folders
            for folder in _places(target, (posixpath.dirname(path), ""))
        }
        for path, file in files.items():
            own = posixpath.dirname(path)
            bases = (own, "", *(sorted({entry, *entered}) if file.variables else ()))
            named = reach.named[path] = {}
            for mention, line in self._mentions(path, file):
                for filled in fill(mention, values_of):
                    for found in self._found(filled, bases):
                        if found != path and not _is_output(found, files):
                            named[found] = min(line, named.get(found, line))
                            if found not in reach.files:
                                reach.files[found] = self._file(found, mention in file.sourced)
        return len(reach.files) > len(files)

    def _read(self, path: str, sourced: bool) -> ScriptFile:
        size = self._tree.size(path) or 0
        if size > _MOST_BYTES:
            return ScriptFile(digest(str(size).encode()))
        sourced = sourced and not path.endswith((".py", ".yaml", ".yml"))
        return read_script_file(path, self._tree.read(path) or b"", sourced=sourced)

    def _plausible_mentions(self, path: str, file: ScriptFile) -> list[tuple[str, int]]:
        """Most words are no paths. Dropping them once keeps a shared library cheap."""
        return [
            (mention, line)
            for mention, line in file.mentions.items()
            if _WILD.sub("", mention).strip("/.") or mention.count("\0") > 1
            if self._fitting(mention.rpartition("/")[2])
        ]

    def _names_that_fit(self, name: str) -> bool:
        if not _WILD.search(name):
            return name in self._names
        return any(map(_pattern(name).fullmatch, self._names))

    def _find(self, mention: str, bases: tuple[str, ...]) -> list[str]:
        found = []
        for path in _places(mention, bases):
            wild = _WILD.search(path)
            if not wild:
                found += [path] if self._tree.size(path) is not None else []
            elif _is_narrow(path, path[: wild.start()], bases[0]):
                found += filter(_pattern(path).fullmatch, self._paths)
        return [p for p in found if not _SHARED.fullmatch(p) and not p.startswith(self._submodules)]

    @cached_property
    def _paths(self) -> list[str]:
        return self._tree.paths()

    @cached_property
    def _names(self) -> set[str]:
        return {path.rpartition("/")[2] for path in self._paths}

    @cached_property
    def _submodules(self) -> tuple[str, ...]:
        """A commit doesn't hold their files, so the working tree's must not count either."""
        text = (self._tree.read(".gitmodules") or b"").decode(errors="replace")
        return tuple(f"{path}/" for path in _SUBMODULE.findall(text))


def _places(mention: str, bases: tuple[str, ...]) -> Iterator[str]:
    """Where in the workspace a path may lie, given the folders that it may start from."""
    first, slash, rest = mention.partition("/")
    if f"{mention}/".startswith(f"{ROOT}/"):
        mention, bases = mention[len(ROOT) + 1 :], ("",)
    elif slash and HOLE.fullmatch(first):
        mention = rest
    for base in dict.fromkeys(bases):
        path = posixpath.normpath(posixpath.join(base, mention))
        if not is_outside(path):
            yield "" if path == "." else path


def _is_narrow(path: str, start: str, own: str) -> bool:
    """Whether a path with wildcards says enough, or would take in the script's neighbours."""
    folder = start.rpartition("/")[0]
    if not folder:
        return False
    if not f"{own}/".startswith(f"{folder}/"):
        return True
    return _WILD.sub("", path[len(folder) :]).strip("/_-") not in ("", ".", ".sh")


def _is_output(path: str, files: dict[str, ScriptFile]) -> bool:
    """Whether a file is what an earlier run by hand left at the top of the checkout."""
    spellings = {path, f"./{path}", f"{ROOT}/{path}"}
    return "/" not in path and any(spellings & file.outputs for file in files.values())


def _pattern(path: str) -> re.Pattern[str]:
    wild = [".*" if each == "**" else "[^/]*" for each in _WILD.findall(path)]
    first, *middle, last = map(re.escape, _WILD.split(path))
    # The atomic group keeps a run of wildcards from taking exponential time.
    inner = "".join(f"(?>{w}?{text})" for w, text in zip(wild, middle, strict=False))
    return re.compile(f"{first}{inner}{wild[-1]}{last}")
