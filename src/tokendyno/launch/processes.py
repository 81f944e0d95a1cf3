"""Finds and ends every process of a launch, daemons included."""

import ctypes
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

MARK = "TOKENDYNO_PROCESS"  # An inherited variable, for processes that are not descendants.
LINUX = sys.platform == "linux"
_GRACE_S = 3
_PATIENCE_S = 60  # A killed process can take long to hand back its GPU memory.
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None)


def adopt_orphans() -> None:
    """Keep a daemon among this process's descendants after its parent exits."""
    if LINUX:
        _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    if LINUX:
        _libc.prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)


def descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def marked(mark: str) -> set[psutil.Process]:
    """The processes that carry a mark, with their descendants, which may have dropped it."""
    found: set[psutil.Process] = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process not in found and (MARK, mark) in process.environ().items():
                found |= {process, *process.children(recursive=True)}
    return found


def end(find: Callable[[], set[psutil.Process]], pause: Callable[[float], object]) -> None:
    """Ask processes to end, then kill them, until `find` has none left."""
    began = time.monotonic()
    asked: set[psutil.Process] = set()
    while (left := find()) and (waited := time.monotonic() - began) < _PATIENCE_S:
        for process in left:
            with suppress(psutil.Error):
                if waited > _GRACE_S:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked |= left
        pause(0.005 + waited / 10)
