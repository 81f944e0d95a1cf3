"""Finds the files that a script sources or names, and theirs in turn.

It errs towards too many: a file that is missed would let an old result stand for new code.
"""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from tokendyno.base.tree import Tree, followed, is_outside, submodules_of
from tokendyno.base.yaml.document import MOST_BYTES
from tokendyno.shell.mentions import ScriptFile, digest, read_script_file
from tokendyno.shell.syntax import is_shell
from tokendyno.shell.variables import HOLE, MOUNTS, ROOT, fill, hole

MOST_HASHED = 256 * 2**20  # Of a larger file, such as weights, only the size counts.
# They hold every config, so one edit would change every point.
_SHARED = re.compile(r"(\.github/)?configs/[^/]*(-master|runners)\.yaml|perf-changelog\.yaml")
_WILD = re.compile("\\*\\*|[*?]|\0\\w*\1")
_LITERAL_PIECES = re.compile(f"{_WILD.pattern}|/")


# The folders that a relative path may start from: its file's, the script's, then others.
Bases = tuple[str, ...]
_Values = tuple[tuple[str, tuple[str, ...]], ...]  # Variables that other files set.


class _Link(NamedTuple):
    path: str
    sourced: bool


@dataclass
class Reach:
    """What one script draws on."""

    env: Mapping[str, str]
    files: dict[str, ScriptFile]
    open_paths: set[tuple[str, Bases]] = field(default_factory=set)  # Those that depend on `env`.

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {path: self.files[path].digest for path in sorted(self.files)}


class Sources:
    """Follows the scripts of one tree. `given` names the variables that they start with.

    Hundreds of scripts source one large library, so every step that depends only on a file and
    its surroundings is remembered.
    """

    def __init__(
        self, tree: Tree, given: frozenset[str], leaving: re.Pattern[str] | None = None
    ) -> None:
        self._tree = tree
        self._leaving = leaving or _SHARED
        self._given = given
        self._reaches: dict[tuple[str, frozenset[str]], list[Reach]] = {}
        self._file = cache(self._read)
        self._real = cache(lambda path: followed(tree, path)[-1])
        self._mentions = cache(self._plausible_mentions)
        self._links = cache(self._links_of)
        self._fits = cache(self._fits_a_name)
        self.found = cache(self._find)

    def reach(self, path: str, env: Mapping[str, str]) -> Reach:
        """What a script draws on when it starts with some environment."""
        known = self._reaches.setdefault((path, frozenset(env)), [])
        for reach in known:
            if all(self._agree(*each, env, reach.env) for each in reach.open_paths):
                return reach
        reach = Reach(env, {path: self._file(path, False)})
        # A file that joins may set a variable or a folder that an earlier file's paths depend on.
        while self._grow(reach):
            pass
        known.append(reach)
        return reach

    def named(self, path: str) -> dict[str, str]:
        """The hashes that a script would gain by naming a path from the workspace's root."""
        found = self.found(path, ("",))
        return self.reach(found[0], {}).hashes if found else {}

    def digest_of(self, path: str) -> str:
        return self._file(path, False).digest

    def is_shell(self, path: str) -> bool:
        is_small = (self._tree.size(path) or 0) <= MOST_BYTES
        return is_small and is_shell(path, self._tree.read(path) or b"")

    def named_in(self, path: str) -> list[str]:
        """The files that one which is no shell imports or names."""
        bases = posixpath.dirname(path), "", posixpath.dirname(self._real(path))
        links, _ = self._links(self._file(path, False), bases, (), frozenset())
        return [link.path for link in links]

    def _agree(self, path: str, bases: Bases, *envs: Mapping[str, str]) -> bool:
        one, other = (self.found(_settled(path, env), bases) for env in envs)
        return one == other

    def _grow(self, reach: Reach) -> bool:
        files = dict(reach.files)
        entry = posixpath.dirname(next(iter(files)))
        entered = sorted(folder for path, file in files.items() for folder in _entered(path, file))
        for path, file in files.items():
            own = posixpath.dirname(path)
            bases = (own, entry, "", *entered) if file.variables else (own, "")
            if (real := self._real(path)) != path:  # Python imports from beside a link's target.
                bases += (posixpath.dirname(real),)
            for found, sourced in self._follow(file, bases, reach, files):
                if found not in reach.files and not _is_output(found, files):
                    reach.files[found] = self._file(found, sourced)
        return len(reach.files) > len(files)

    def _follow(
        self, file: ScriptFile, bases: Bases, reach: Reach, files: dict[str, ScriptFile]
    ) -> Iterator[_Link]:
        """The files that one file names, given what the others and the environment set."""
        values = tuple(
            (name, tuple(other.variables.values(name)))
            for other in files.values()
            if other.variables and other is not file
            for name in sorted(file.holes & other.variables.assigned)
        )
        settled, unsettled = self._links(file, bases, values, frozenset(reach.env))
        yield from settled
        for link in unsettled:
            reach.open_paths.add((link.path, bases))
            found = self.found(_settled(link.path, reach.env), bases)
            yield from (link._replace(path=path) for path in found)

    def _links_of(
        self, file: ScriptFile, bases: Bases, values: _Values, told: frozenset[str]
    ) -> tuple[list[_Link], list[_Link]]:
        """The files that a file names, and its paths that still wait for the environment."""

        def values_of(name: str) -> list[str]:
            found = [v for each, some in values if each == name for v in some if v != hole(name)]
            return [hole(name), *found] if name in self._given else found

        settled, unsettled = [], []
        for link in self._mentions(file):
            for path in fill(link.path, values_of):
                if told.isdisjoint(HOLE.findall(path)):
                    settled += [link._replace(path=found) for found in self.found(path, bases)]
                else:
                    unsettled.append(link._replace(path=path))
        return settled, unsettled

    def _read(self, path: str, sourced: bool) -> ScriptFile:
        size = self._tree.size(path) or 0
        if size > MOST_HASHED:
            return ScriptFile(digest(str(size).encode()))
        sourced = sourced and not path.endswith((".py", ".yaml", ".yml"))
        content = self._tree.read(path) or b""
        return read_script_file(path, self._real(path), content, self._given, sourced=sourced)

    def _plausible_mentions(self, file: ScriptFile) -> list[_Link]:
        """Most words are no paths. These could be."""
        mentions = [
            _Link(mention, mention in file.sourced)
            for mention in sorted(file.mentions)
            if _WILD.sub("", mention).strip("/.") or mention.count("\0") > 1
            if self._fits(mention.rpartition("/")[2]) and not self._is_command(mention)
        ]
        # A file is read as it is first met, and one that is sourced is shell whatever its name.
        return sorted(mentions, key=lambda link: not link.sourced)

    def _is_command(self, mention: str) -> bool:
        """Text with spaces is a path only if some file has those spaces in its own."""
        spaced = (piece for piece in _LITERAL_PIECES.split(mention) if " " in piece)
        return not all(any(piece in path for path in self._spaced_paths) for piece in spaced)

    def _fits_a_name(self, name: str) -> bool:
        if not _WILD.search(name):
            return name in self._names
        return bool(_matches(name, self._names))

    def _find(self, mention: str, bases: Bases) -> list[str]:
        if "\0" not in mention and not self._fits(mention.rpartition("/")[2]):
            return []
        found = []
        for path in places_of(mention, bases):
            if not _WILD.search(path):
                found += [path] if self._tree.size(path) is not None else []
            elif _is_narrow(mention, path, bases[:2]):
                found += self._matching(path)
        own = (p for p in found if not (_SHARED.fullmatch(p) or self._leaving.fullmatch(p)))
        return [path for path in own if not path.startswith(self._submodules)]

    def _matching(self, path: str) -> Iterator[str]:
        if folder := _WILD.split(path)[0].rpartition("/")[0]:
            path = posixpath.normpath(self._real(folder) + path[len(folder) :])
        start = _WILD.split(path)[0]
        low, high = bisect_left(self._paths, start), bisect_left(self._paths, f"{start}\U0010ffff")
        matching = _matches(path, self._paths[low:high])
        return (each for each in matching if self._tree.size(each) is not None)

    @cached_property
    def _paths(self) -> list[str]:
        return self._tree.paths()

    @cached_property
    def _spaced_paths(self) -> list[str]:
        return [path for path in self._paths if " " in path]

    @cached_property
    def _names(self) -> set[str]:
        return {path.rpartition("/")[2] for path in self._paths}

    @cached_property
    def _submodules(self) -> tuple[str, ...]:
        """A commit doesn't hold their files, so the working tree's must not count either."""
        return submodules_of(self._tree)


def _settled(path: str, env: Mapping[str, str]) -> str:
    return HOLE.sub(lambda found: env.get(found[1], found[0]), path)


@lru_cache(maxsize=4096)
def _entered(path: str, file: ScriptFile) -> set[str]:
    """The folders that a file changes to."""
    places = (
        p for target in file.folders for p in places_of(target, (posixpath.dirname(path), ""))
    )
    return {place for place in places if not _WILD.search(place)}


def places_of(mention: str, bases: Bases) -> Iterator[str]:
    """Where in the workspace a path may lie, given the folders that it may start from."""
    first, slash, rest = mention.partition("/")
    if not first and (mount := f"/{rest.partition('/')[0]}") in MOUNTS:
        mention, bases = mention[len(mount) + 1 :], (MOUNTS[mount],)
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


def _matches(path: str, among: Iterable[str]) -> list[str]:
    """Most text with a wildcard is a command and no path, and is not worth compiling."""
    longest = max(_WILD.split(path), key=len)
    likely = [each for each in among if longest in each]
    return likely and list(filter(_pattern(HOLE.sub("?", path)).fullmatch, likely))


@lru_cache(maxsize=4096)
def _pattern(path: str) -> re.Pattern[str]:
    """`**` stands for any text, and every other wildcard for any text within one name."""
    wild = [".*" if each == "**" else "[^/]*" for each in _WILD.findall(path)]
    first, *middle, last = map(re.escape, _WILD.split(path))
    # The atomic group keeps a run of wildcards from taking exponential time.
    inner = "".join(f"(?>{w}?{text})" for w, text in zip(wild, middle, strict=False))
    return re.compile(f"{first}{inner}{wild[-1]}{last}")


def is_of_every_config(path: str) -> bool:
    return bool(_SHARED.fullmatch(path))
