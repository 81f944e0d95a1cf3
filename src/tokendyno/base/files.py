"""Reads text as people save it, and writes files whole or not at all."""

import errno
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from tokendyno.base.errors import InputError, Problem


def encoding_of(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, by the first bytes. Its codec drops a byte-order mark."""
    return json.detect_encoding(data)


def decode(data: bytes, name: str) -> str:
    """The text of a user's file, with every line ending in LF."""
    return decode_exactly(data, name).replace("\r\n", "\n").replace("\r", "\n")


def decode_exactly(data: bytes, name: str) -> str:
    """The text of a user's file, with its own line endings."""
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        message = f"byte 0x{error.object[error.start]:02x} is not valid text. Save it as UTF-8."
        raise InputError(Problem(message, name, line)) from None


def read_text(path: Path, fix: str = "Check the path.", name: str | None = None) -> str:
    """The text of a file that a user named, which errors call `name`."""
    name = name or str(path)
    try:
        return decode(path.read_bytes(), name)
    except OSError as error:
        raise InputError(Problem(f"{error.strerror}. {fix}", name)) from None


@contextmanager
def replacing(path: Path, draft: Path | None = None) -> Iterator[Path]:
    """A file to write, which then takes the place of `path`. A crash leaves the old or the new.

    A writer that holds a lock may name its `draft`, so that a killed try leaves no further file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft or draft_beside(path)
    try:
        yield draft
        flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)


def draft_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")


def flush(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot flush a folder.
            raise
    finally:
        os.close(handle)


def locked(path: Path) -> AbstractContextManager[object]:
    """A lock between processes. The kernel frees it when the holder dies."""
    from filelock import FileLock

    return FileLock(path)


def cache_folder() -> Path:
    """Where engines, images and converted models are kept for all of a user's workspaces."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("TOKENDYNO_CACHE") or user_cache_path("tokendyno")).absolute()


def content_hash(parts: Iterable[bytes]) -> str:
    """What names a file of data, or a folder of them, wherever it lies."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def newline_of(text: str) -> str:
    found = re.search(r"\r\n|\r|\n", text)
    return found[0] if found else "\n"
