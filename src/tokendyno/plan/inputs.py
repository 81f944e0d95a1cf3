"""The files that recipes name: patches, traces, eval data and settings. Each is read once."""

import os
import posixpath
import re
from dataclasses import dataclass, field

from tokendyno.base.errors import InputError, Problem, did_you_mean
from tokendyno.base.files import content_hash, decode, decode_exactly
from tokendyno.base.tree import Tree, is_outside
from tokendyno.load.traces import check_trace
from tokendyno.plan.layers import Key, Layer

_LF_HEADER = re.compile(rb"^\+\+\+ [^\r\n]*\n", re.MULTILINE)


@dataclass
class Inputs:
    tree: Tree
    _digests: dict[str, str] = field(default_factory=dict)
    _traces: dict[str, tuple[Problem, ...]] = field(default_factory=dict)
    _patches: dict[str, str] = field(default_factory=dict)

    def find(self, name: str, layer: Layer, *keys: Key) -> str | None:
        """A named file's path from the workspace's root. It may also lie beside its recipe."""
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

    def trace_problems(self, path: str) -> tuple[Problem, ...]:
        if path not in self._traces:
            self._traces[path] = ()
            for member in self._members(path):
                try:
                    check_trace(member, self.tree.read(member) or b"")
                except InputError as error:
                    self._traces[path] += error.problems
        return self._traces[path]

    def digest(self, path: str) -> str:
        """The hash of a file, or of the JSON files in a folder, in the order of their names."""
        if path not in self._digests:
            parts = (self.tree.read(member) or b"" for member in self._members(path))
            self._digests[path] = content_hash([path.encode()] if self.tree.hides(path) else parts)
        return self._digests[path]

    def _members(self, path: str) -> list[str]:
        if self.tree.size(path) is not None:
            return [path]
        inside = (p for p in self.tree.paths(path) if p.endswith((".json", ".jsonl")))
        return [p for p in inside if self.tree.size(posixpath.join(path, posixpath.basename(p)))]
