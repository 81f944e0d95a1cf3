"""Hashes files and folders on this machine, to tell when a program or a model has changed.

Every byte counts. So that weights are read only once, a hash is kept in the cache folder for as
long as the file's stamp stays the same.
"""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from tokendyno.base.files import Stamp, cache_folder, stamp_of, write_whole

_KEPT_FROM = 2**20  # Bytes. A smaller file is read as fast as its kept hash.
_SETTLING_S = 2  # Some file systems give two writes within this time one stamp.
_READERS = 16


def combined(parts: Iterable[str]) -> str:
    return "sha256:" + hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()


def hash_path(path: Path) -> str:
    """A hash of a file's content, or of a folder's names and contents."""
    if path.is_dir():
        return hash_files(path, stamps_below(path))
    return _hash_file(path, stamp_of(path))


def stamps_below(folder: Path) -> dict[str, Stamp]:
    """Each file in a folder that may be read and is not hidden, by its path from there."""
    stamps = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__" and name[0] != "."]
        inside = f"{os.path.relpath(parent, folder)}/".removeprefix("./")
        for name in names:
            if name[0] != "." and (stamp := stamp_of(f"{parent}/{name}")):
                stamps[inside + name] = stamp
    return stamps


def hash_files(folder: Path, stamps: Mapping[str, Stamp]) -> str:
    """A hash of some of the files of `stamps_below`."""
    names = sorted(stamps, key=lambda name: name.split("/"))

    def read() -> str:
        readable = [name for name in names if _is_readable(folder / name)]
        with ThreadPoolExecutor(_READERS) as pool:
            hashes = pool.map(lambda name: _hash_file(folder / name, stamps[name]), readable)
            return combined(f"{name} {each}" for name, each in zip(readable, hashes, strict=True))

    return _kept(
        folder, combined(f"{name} {stamps[name]}" for name in names), stamps.values(), read
    )


def _is_readable(file: Path) -> bool:
    return file.is_file() and os.access(file, os.R_OK)


@lru_cache(maxsize=4096)
def _hash_file(path: Path, stamp: Stamp | None) -> str:
    def read() -> str:
        with path.open("rb") as file:
            return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()

    return _kept(path, str(stamp), [stamp], read) if stamp and stamp.size > _KEPT_FROM else read()


def _kept(path: Path, state: str, stamps: Iterable[Stamp], read: Callable[[], str]) -> str:
    """A path can be another file on each node, so its state is part of the name."""
    memo = cache_folder() / "hashes" / combined([str(path.resolve()), state])[-40:]
    with suppress(OSError):
        return memo.read_text()
    has_settled = all(stamp.changed < (time.time() - _SETTLING_S) * 1e9 for stamp in stamps)
    found = read()
    if has_settled:
        with suppress(OSError):
            write_whole(memo, found.encode())
    return found
