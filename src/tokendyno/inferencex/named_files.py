"""Finds the workspace's files behind the paths that a walk has listed, and hashes each."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from functools import cache, cached_property
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from tokendyno.base.errors import InputError
from tokendyno.base.outputs import is_log
from tokendyno.base.tree import Tree, submodules_of
from tokendyno.base.versioned import Versioned
from tokendyno.base.yaml.document import MOST_BYTES, read_yaml
from tokendyno.inferencex.srt import RECIPES
from tokendyno.shell.dependencies import Sources, places_of
from tokendyno.shell.mentions import digest
from tokendyno.shell.walk.paths import Mention, paths_in

_SHELL = (".sh", ".bash", ".slurm", ".sbatch")
_YAML = (".yaml", ".yml")
# A program that is handed one of these folders may read any file in it. Those of every config's
# scripts are none.
_HOLDS_INPUTS = re.compile(
    r"(benchmarks|utils)/(?!(single|multi)_node(/agentic|/fixed_seq_len)?$).+"
)
_NO_INPUT = re.compile(rf"(^|/)(test_[^/]*|[^/]*\.md|tests/.*)$|^{RECIPES}/(?!configs/)")
# They run after the result is written, and only draw it.
_ONLY_DRAWS = re.compile(r"utils/(.*/)?[^/]*(plot|analy[sz]e)[^/]*\.py")


class NamedInTree(NamedTuple):
    files: frozenset[str] = frozenset()
    submodules: frozenset[str] = frozenset()

    @classmethod
    def of(cls, parts: Iterable["NamedInTree"]) -> "NamedInTree":
        return cls(*(frozenset[str]().union(*kind) for kind in zip(*set(parts), strict=True)))


class NamedFiles:
    def __init__(self, tree: Tree, sources: Sources) -> None:
        self._tree = tree
        self._sources = sources
        self._submodules = submodules_of(tree)
        self._below = cache(tree.paths)
        self.is_shell = cache(sources.is_shell)
        self.variables_in = cache(self._variables_in)
        self.behind = cache(self._behind)
        self.data_in = cache(self._data_in)
        self.commit_of = cache(lambda path: (Versioned(tree).read(path) or b"").decode())
        self.with_imports = cache(self._with_imports)

    @cached_property
    def _folders(self) -> set[str]:
        paths = (path for top in ("benchmarks", "utils", "patches") for path in self._below(top))
        return {str(folder) for path in paths for folder in PurePosixPath(path).parents}

    def part_digest(self, part: dict[str, Any]) -> str:
        return digest(json.dumps(part, sort_keys=True, default=str).encode())

    def _behind(self, named: Mention) -> NamedInTree:
        """Its givens are filled in, and their values may hold several paths."""
        bases = (*places_of(f"{named.cwd}/", ()), posixpath.dirname(named.file), "")
        files, submodules = set[str](), set[str]()
        for path in {end for each in (named.path, *paths_in(named.path)) for end in _ends(each)}:
            files.update(self._sources.found(path, bases))
            for place in places_of(path, bases):
                submodules.update(s[:-1] for s in self._submodules if f"{place}/".startswith(s))
                files.update(self._in_folder(place, named.is_copied))
        kept = (path for path in files if not (is_log(path) or _ONLY_DRAWS.fullmatch(path)))
        return NamedInTree(frozenset(kept), frozenset(submodules))

    def _in_folder(self, folder: str, is_copied: bool) -> Iterator[str]:
        """Where a folder is only handed on, the scripts in it count as they are started."""
        is_read = _HOLDS_INPUTS.fullmatch(folder) or (is_copied and folder == "patches")
        # A link to a folder is not listed with its parent.
        is_there = is_read and (folder in self._folders or self._tree.link(folder))
        if is_there and not f"{folder}/".startswith(self._submodules):
            inputs = (each for each in self._below(folder) if not _NO_INPUT.search(each))
            inputs = (each for each in inputs if self._tree.size(each) is not None)
            yield from (each for each in inputs if is_copied or not each.endswith(_SHELL))

    def _with_imports(self, paths: frozenset[str]) -> tuple[frozenset[str], frozenset[str]]:
        """Some files and all that they name in turn, with the shell scripts set apart."""
        found = list(paths)
        for path in found:
            if not self.is_shell(path):
                found += (each for each in self._sources.named_in(path) if each not in found)
        scripts = frozenset(filter(self.is_shell, found))
        return frozenset(found) - scripts, scripts

    def _variables_in(self, path: str) -> set[str]:
        is_small = (self._tree.size(path) or 0) <= MOST_BYTES
        text = (self._tree.read(path) or b"").decode(errors="replace") if is_small else ""
        return set(re.findall(r"[A-Z][A-Z0-9_]+", text))

    def _data_in(self, path: str) -> dict[str, Any]:
        """A YAML file's mapping, or else nothing."""
        with suppress(InputError):
            data = read_yaml(self._tree, path).data if path.endswith(_YAML) else None
            if isinstance(data, dict):
                return data
        return {}


def _ends(path: str) -> Set[str]:
    """A launcher may mount the checkout at a folder of its own choice, such as /ix."""
    found = re.fullmatch(r"/[^/]+/((?:benchmarks|utils|runners)/.+)", path)
    return {path, found[1]} if found else {path}
