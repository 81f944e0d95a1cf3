"""Finds the files that a script sources or names, and theirs in turn.

It errs towards too many: a file that is missed would let an old result stand for new code.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache

from tokendyno.catalog.tree import Tree, is_outside
from tokendyno.plan.scriptfile import ScriptFile, digest, read_script_file
from tokendyno.plan.shellpaths import HOLE, ROOT, fill, hole

_MOST_BYTES = 256 * 2**20  # Of a larger file, such as weights, only the size counts.
# They hold every config, so one edit would change every point.
_SHARED = re.compile(r"(\.github/)?configs/[^/]*(-master|runners)\.yaml|perf-changelog\.yaml")
_WILD = re.compile("\\*\\*|[*?]|\0\\w*\1")
_SUBMODULE = re.compile(r"(?m)^\s*path\s*=\s*(.*?)\s*$")


# The folders that a relative path may start from: its file's, the script's, then others.
Bases = tuple[str, ...]


@dataclass
class Reach:
    """What one script draws on."""

    env: Mapping[str, str]
    files: dict[str, ScriptFile]
    named: dict[str, dict[str, int]] = field(default_factory=dict)  # By each file, with lines.
    # For each variable that the environment may set, the paths that depend on it.
    open_paths: dict[str, set[tuple[str, Bases]]] = field(default_factory=dict)

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {path: self.files[path].digest for path in sorted(self.files)}


class Sources:
    """Follows the scripts of one tree. `given` names the variables that they start with."""

    def __init__(self, tree: Tree, given: frozenset[str]) -> None:
        self._tree = tree
        self._given = given
        self._reaches: dict[str, list[Reach]] = {}
        self._file = cache(self._read)
        self._mentions = cache(self._plausible_mentions)
        self._fits = cache(self._fits_a_name)
        self._found = cache(self._find)

    def reach(self, path: str, env: Mapping[str, str]) -> Reach:
        """What a script draws on when it starts with some environment."""
        known = self._reaches.setdefault(path, [])
        for reach in known:
            if self._holds_for(reach, env):
                return reach
        reach = Reach(env, {path: self._file(path, False)})
        # A file that joins may set a variable or a folder that an earlier file's paths depend on.
        while self._grow(reach):
            pass
        known.append(reach)
        return reach

    def _holds_for(self, reach: Reach, env: Mapping[str, str]) -> bool:
        return all(
            self._found(_settled(path, env), bases) == self._found(_settled(path, reach.env), bases)
            for name, paths in reach.open_paths.items()
            if env.get(name) != reach.env.get(name)
            for path, bases in paths
        )

    def _grow(self, reach: Reach) -> bool:
        files = dict(reach.files)

        @cache
        def values_of(name: str) -> list[str]:
            shells = (file.variables for file in files.values() if file.variables)
            values = [v for shell in shells for v in shell.values(name) if v != hole(name)]
            return [hole(name), *values] if name in self._given else values

        entered = sorted(_entered(files))
        entry = posixpath.dirname(next(iter(files)))
        for path, file in files.items():
            own = posixpath.dirname(path)
            bases = (own, entry, "", *entered) if file.variables else (own, "")
            named = reach.named[path] = {}
            for mention, line in self._mentions(file):
                for found in self._follow(fill(mention, values_of), bases, reach):
                    if found != path and not _is_output(found, files):
                        named[found] = min(line, named.get(found, line))
                        reach.files.setdefault(found, self._file(found, mention in file.sourced))
        return len(reach.files) > len(files)

    def _follow(self, paths: list[str], bases: Bases, reach: Reach) -> Iterator[str]:
        for path in paths:
            for name in HOLE.findall(path):
                reach.open_paths.setdefault(name, set()).add((path, bases))
            yield from self._found(_settled(path, reach.env), bases)

    def _read(self, path: str, sourced: bool) -> ScriptFile:
        size = self._tree.size(path) or 0
        if size > _MOST_BYTES:
            return ScriptFile(digest(str(size).encode()))
        sourced = sourced and not path.endswith((".py", ".yaml", ".yml"))
        return read_script_file(path, self._tree.read(path) or b"", self._given, sourced=sourced)

    def _plausible_mentions(self, file: ScriptFile) -> list[tuple[str, int]]:
        """Most words are no paths. Dropping them once keeps a shared library cheap."""
        mentions = [
            (mention, line)
            for mention, line in file.mentions.items()
            if _WILD.sub("", mention).strip("/.") or mention.count("\0") > 1
            if self._fits(mention.rpartition("/")[2])
        ]
        # A file is read as it is first met, and one that is sourced is shell whatever its name.
        return sorted(mentions, key=lambda mention: mention[0] not in file.sourced)

    def _fits_a_name(self, name: str) -> bool:
        if not _WILD.search(name):
            return name in self._names
        return any(map(_pattern(HOLE.sub("?", name)).fullmatch, self._names))

    def _find(self, mention: str, bases: Bases) -> list[str]:
        if "\0" not in mention and not self._fits(mention.rpartition("/")[2]):
            return []
        found = []
        for path in _places(mention, bases):
            if not _WILD.search(path):
                found += [path] if self._tree.size(path) is not None else []
            elif _is_narrow(mention, path, bases[:2]):
                found += filter(_pattern(HOLE.sub("?", path)).fullmatch, self._paths)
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


def _settled(path: str, env: Mapping[str, str]) -> str:
    return HOLE.sub(lambda found: env.get(found[1], found[0]), path) if "\0" in path else path


def _entered(files: dict[str, ScriptFile]) -> set[str]:
    """The folders that a script changes to."""
    folders: set[str] = set()
    for path, file in files.items():
        for target in file.folders:
            places = _places(target, (posixpath.dirname(path), ""))
            folders.update(place for place in places if not _WILD.search(place))
    return folders


def _places(mention: str, bases: Bases) -> Iterator[str]:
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


def _is_narrow(mention: str, path: str, near: Bases) -> bool:
    """Whether a path with wildcards says enough, or could take in other configs' scripts."""
    folder = _WILD.split(path)[0].rpartition("/")[0]
    placed = "\0" not in mention or _WILD.sub("", posixpath.dirname(mention)).strip("/.")
    if not folder or not placed:
        return False
    if not any(f"{each}/".startswith(f"{folder}/") for each in near):
        return True
    return _WILD.sub("", path[len(folder) :]).removesuffix(".sh").strip("/._-") != ""


def _is_output(path: str, files: dict[str, ScriptFile]) -> bool:
    """Whether a file is what an earlier run by hand left at the top of the checkout."""
    spellings = {path, f"./{path}", f"{ROOT}/{path}"}
    return "/" not in path and any(spellings & file.outputs for file in files.values())


@lru_cache(maxsize=4096)
def _pattern(path: str) -> re.Pattern[str]:
    """`**` stands for any text, and every other wildcard for any text within one name."""
    wild = [".*" if each == "**" else "[^/]*" for each in _WILD.findall(path)]
    first, *middle, last = map(re.escape, _WILD.split(path))
    # The atomic group keeps a run of wildcards from taking exponential time.
    inner = "".join(f"(?>{w}?{text})" for w, text in zip(wild, middle, strict=False))
    return re.compile(f"{first}{inner}{wild[-1]}{last}")
