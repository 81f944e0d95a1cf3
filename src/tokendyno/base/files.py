"""Reads text as people save it, and writes files whole or not at all."""

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokendyno.base.errors import InputError, Problem

# UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _encoding(data: bytes) -> str:
    for mark, name in _MARKS:
        if data.startswith(mark):
            return name
    if len(data) >= 2 and (data[0] == 0) != (data[1] == 0):
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8-sig"


def decode(data: bytes, name: str) -> str:
    """The text of a user's file, in any Unicode encoding, with every line ending in LF."""
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        message = f"byte 0x{error.object[error.start]:02x} is not valid text. Save it as UTF-8."
        raise InputError(Problem(message, name, line)) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, fix: str = "Check the path.", name: str | None = None) -> str:
    """The text of a file that a user named, which errors call `name`."""
    name = name or str(path)
    try:
        return decode(path.read_bytes(), name)
    except OSError as error:
        raise InputError(Problem(f"{error.strerror}. {fix}", name)) from None


def write_whole(path: Path, data: bytes) -> None:
    """Write a file so that a crash or a full disk leaves the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock between processes. The kernel frees it when the holder dies."""
    import fcntl

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def cache_folder() -> Path:
    """Where engines, images and converted models are kept for all of a user's workspaces."""
    if folder := os.environ.get("TOKENDYNO_CACHE"):
        return Path(folder).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tokendyno"
