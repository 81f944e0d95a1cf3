"""Reads text as people save it, and writes files whole or not at all."""

import errno
import gzip
import hashlib
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from tokendyno.base.drafts import clear_drafts, draft_beside
from tokendyno.base.errors import InputError, Problem


def encoding_of(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, by the first bytes. Its codec drops a byte-order mark."""
    return json.detect_encoding(data)


def is_text(data: bytes) -> bool:
    return b"\0" not in data or encoding_of(data) != "utf-8"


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
    clear_drafts(path.parent, path.name)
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


def parts_of(stream: io.BufferedIOBase, most: int) -> Iterator[bytes]:
    """A stream's content. Raises OverflowError once it passes `most` bytes."""
    while part := stream.read(1 << 20):
        if (most := most - len(part)) < 0:
            raise OverflowError
        yield part


def gunzipped(data: bytes, most: int) -> bytes:
    """It is counted before it is kept, so too large a one takes no memory."""
    for _ in parts_of(gzip.GzipFile(fileobj=io.BytesIO(data)), most):
        pass
    return gzip.decompress(data)


class Stamp(NamedTuple):
    """What moves with each write to a file, even with one that restores its date."""

    inode: int
    size: int
    modified: int
    changed: int


def stamp_of(file: Path | str) -> Stamp | None:
    """None if there is no such file."""
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
