"""The files that recipes name: patches, traces, data sets and eval data. Each is read once."""

import os
import posixpath
import re
from dataclasses import dataclass, field

from tokendyno.base.errors import InputError, Problem, did_you_mean
from tokendyno.base.files import content_hash, decode, decode_exactly
from tokendyno.base.tree import Tree, is_outside, parts_in
from tokendyno.load.datasets import dataset_digest, hub_digest
from tokendyno.load.traces import check_trace
from tokendyno.model.workload import HUB
from tokendyno.plan.layers import Key, Layer

_LF_HEADER = re.compile(rb"^\+\+\+ [^\r\n]*\n", re.MULTILINE)


@dataclass
class Inputs:
    tree: Tree
    _digests: dict[str, str] = field(default_factory=dict)
    _traces: dict[tuple[str, int], tuple[Problem, ...]] = field(default_factory=dict)
    _datasets: dict[str, str | InputError] = field(default_factory=dict)
    _patches: dict[str, str] = field(default_factory=dict)

    def find(self, name: str, layer: Layer, *keys: Key) -> str | None:
        """A named file's path from the workspace's root. It may also lie beside its recipe."""
        if name.startswith(HUB) and keys[-1] == "dataset":
            return name
        name = os.path.expanduser(name)
        beside = posixpath.join(posixpath.dirname(layer.recipe.file), name)
        for path in map(posixpath.normpath, (name, beside)):
            if self._members(path):
                return path
        # Data often lies outside the workspace. A review knows such a file only by its path.
        if hidden := [path for path in (name, beside) if self.tree.hides(path)]:
            return posixpath.normpath(hidden[0])
        near = [] if is_outside(name) else self.tree.paths(posixpath.dirname(name))
        fix = did_you_mean(name, near) or " Give its path from the workspace's root."
        layer.mistake(f'there is no file "{name}".{fix}', *keys)
        return None

    def patch(self, path: str, layer: Layer, *keys: Key) -> str | None:
        if self.tree.hides(path):
            return path
        if path not in self._patches:
            data = self.tree.read(path) or b""
            try:
                # Where the headers end in LF, any CR belongs to the patched file and must stay.
                read = decode_exactly if _LF_HEADER.search(data) else decode
                self._patches[path] = read(data, path)
            except InputError:
                layer.mistake(f'"{path}" is not UTF-8 text. Save the patch as UTF-8.', *keys)
                return None
        if not self._patches[path].strip():
            layer.mistake(f'"{path}" is empty. Write the patch with "git diff".', *keys)
            return None
        return self._patches[path]

    def trace_problems(self, path: str, block: int) -> tuple[Problem, ...]:
        if (key := (path, block)) not in self._traces:
            self._traces[key] = ()
            for member in self._members(path):
                try:
                    check_trace(member, self.tree.read(member) or b"", block)
                except InputError as error:
                    self._traces[key] += error.problems
        return self._traces[key]

    def named_at(self, name: str, file: str, line: int) -> str:
        """The path of a data set that a catalog names. Raises InputError."""
        path = name if name.startswith(HUB) else posixpath.normpath(os.path.expanduser(name))
        if name.startswith(HUB) or self._members(path) or self.tree.hides(path):
            return path
        message = f'there is no file "{name}". Give its path from the workspace\'s root.'
        raise InputError(Problem(message, file, line))

    def dataset_digest(self, path: str) -> str:
        """Raises InputError for the mistakes in it."""
        if path.startswith(HUB):
            return hub_digest(path)
        if self.tree.hides(path):
            return self.digest(path)
        if path not in self._datasets:
            try:
                self._datasets[path] = dataset_digest(self.tree, path)
            except InputError as error:
                self._datasets[path] = error
        if isinstance(found := self._datasets[path], InputError):
            raise found
        return found

    def digest(self, path: str) -> str:
        """The hash of a file, or of the JSON files in a folder, in the order of their names."""
        if path not in self._digests:
            parts = (part for member in self._members(path) for part in parts_in(self.tree, member))
            self._digests[path] = content_hash([path.encode()] if self.tree.hides(path) else parts)
        return self._digests[path]

    def _members(self, path: str) -> list[str]:
        if self.tree.size(path) is not None:
            return [path]
        inside = (p for p in self.tree.paths(path) if p.endswith((".json", ".jsonl")))
        return [p for p in inside if self.tree.size(posixpath.join(path, posixpath.basename(p)))]
