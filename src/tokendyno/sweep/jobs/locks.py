"""Locks between processes. The kernel frees them when their holder dies, however it dies."""

import errno
import fcntl
import hashlib
import os
from pathlib import Path
from typing import IO


class NamedLocks:
    """Any number of locks in one open file: a name stands for one byte of it.

    These are POSIX locks, which belong to the process. It must open the file only once.
    """

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab")

    def take(self, name: str, *, wait: bool = False) -> bool:
        return self._ask(name, os.F_LOCK if wait else os.F_TLOCK)

    def release(self, name: str) -> None:
        self._ask(name, os.F_ULOCK)

    def held_by_another(self, name: str) -> bool:
        return not self._ask(name, os.F_TEST)

    def close(self) -> None:
        self._file.close()

    def _ask(self, name: str, command: int) -> bool:
        byte = int.from_bytes(hashlib.sha256(name.encode()).digest()[:5])
        os.lseek(self._file.fileno(), byte, os.SEEK_SET)
        try:
            os.lockf(self._file.fileno(), command, 1)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                return False
            raise
        return True


def hold(path: Path, *, shared: bool = False) -> IO[bytes] | None:
    """A locked file, or None if it is taken. A child that inherits it keeps it locked."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("a+b")
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def is_held(path: Path) -> bool:
    file = hold(path, shared=True)
    if file:
        file.close()
    return file is None
