"""Hashes files and folders on this machine, to tell when a program or a model has changed."""

import hashlib
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

_WHOLE_UP_TO = 256 * 2**20
_SAMPLES = 64
_SAMPLE_BYTES = 2**16


def combined(parts: Iterable[str]) -> str:
    return "sha256:" + hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()


def hash_path(path: Path) -> str:
    """A hash of a file's content, or of a folder's names and contents."""
    if not path.is_dir():
        status = path.stat()
        return _hash_file(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    files = []
    for parent, folders, names in os.walk(path):
        folders[:] = [name for name in folders if name != "__pycache__" and name[0] != "."]
        files += [Path(parent, name) for name in names if name[0] != "."]
    readable = (file for file in sorted(files) if file.is_file() and os.access(file, os.R_OK))
    return combined(f"{file.relative_to(path)} {hash_path(file)}" for file in readable)


@lru_cache(maxsize=50_000)
def _hash_file(path: Path, size: int, *times: int) -> str:
    """Weights are too large to read for each run, so a large file is sampled."""
    with path.open("rb") as file:
        if size <= _WHOLE_UP_TO:
            return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
        digest = hashlib.sha256(str(size).encode())
        for number in range(_SAMPLES):
            file.seek((size - _SAMPLE_BYTES) * number // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE_BYTES))
    return "sampled:" + digest.hexdigest()
