"""Remembers the files that each launch writes. They are no part of what it measures.

A worker learns them by looking before and after. A path is from the workspace's root, or absolute
where it leads outside. Those outside are kept in the cache folder, since they outlive a checkout.
To any other launch, such a file is an input like the rest.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

import msgspec

from tokendyno.base.files import Stamp, cache_folder, stamp_of, write_whole
from tokendyno.base.tree import STATE

_LOG = re.compile(r"(\.(log|err|pid)|(?<!\ba)\.out|(^|[/_.-])log\.txt)(\.\d+)?$|^logs/")


class _Written(msgspec.Struct, frozen=True):
    is_certain: bool  # If not, it was there before and has changed once, as by a user's edit.
    stamp: Stamp | None  # As the launch left it.


class Outputs:
    """What was known when it was first asked. A `writer` is a launch's shape."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._writers = cache(self._read)

    def has(self, path: str, writer: str | None = None) -> bool:
        """Whether a launch, or any, writes a file or a folder that holds it."""
        for place in self._known_places(path):
            writers = self._writers(place)
            if (writer is None or writer in writers) and any(
                w.is_certain for w in writers.values()
            ):
                return True
        return False

    def is_untouched(self, path: str, writer: str) -> bool:
        """Whether a file is a log, or a launch's own that nobody has edited since."""
        if is_log(path) or not self.has(path, writer):
            return is_log(path)
        left = {each.stamp for each in self._writers(path).values()}
        return not left or None in left or stamp_of(self._root / path) in {None, *left}

    def learn(self, path: str, writer: str, *, is_new: bool, stamp: Stamp | None) -> None:
        """Note that a file or a folder has appeared, or has changed, while a launch ran."""
        written = _Written(is_new or bool(self._writers(path)), stamp)
        with suppress(OSError):  # Its points are then only measured again.
            write_whole(self._folder_of(path) / f"{writer}.json", msgspec.json.encode(written))

    def _known_places(self, path: str) -> Iterator[str]:
        places = map(str, (path, *PurePosixPath(path).parents) if self._names else ())
        return (place for place in places if _name_of(place) in self._names)

    def _read(self, path: str) -> dict[str, _Written]:
        found = {}
        for file in self._folder_of(path).glob("*.json"):
            with suppress(OSError, msgspec.DecodeError):
                found[file.stem] = msgspec.json.decode(file.read_bytes(), type=_Written)
        return found

    def _folder_of(self, path: str) -> Path:
        inside, outside = self._folders
        return (outside if os.path.isabs(path) else inside) / _name_of(path)

    @cached_property
    def _folders(self) -> tuple[Path, Path]:
        return self._root / STATE / "outputs", cache_folder() / "outputs"

    @cached_property
    def _names(self) -> set[str]:
        return {each.name for folder in self._folders for each in folder.glob("*")}


def _name_of(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:32]


def is_log(path: str) -> bool:
    return bool(_LOG.search(path))
