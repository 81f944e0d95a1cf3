"""Names for unfinished files and folders, by which a later command clears a killed one's away."""

import os
import re
import shutil
import socket
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_DRAFT = re.compile(r"\..+\.(?:(?P<machine>[0-9a-f]{8})-(?P<pid>[0-9]{1,9})-)?[0-9a-f]{8}\.tmp")
_ABANDONED_S = 86_400  # For another machine's, whose processes can't be seen.
_SCRATCH = "tokendyno"


def draft_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{_machine()}-{os.getpid()}-{os.urandom(4).hex()}.tmp")


def clear_drafts(folder: Path, of: str | None = None) -> None:
    """Remove the drafts in a folder whose writers are gone: all, or those of one name."""
    start = f".{of}." if of else "."
    with suppress(OSError):
        for name in (name for name in os.listdir(folder) if name.startswith(start)):
            if (found := _DRAFT.fullmatch(name)) and _is_abandoned(folder / name, found):
                shutil.rmtree(folder / name, ignore_errors=True)
                with suppress(OSError):
                    (folder / name).unlink()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder in TMPDIR, for as long as the block runs."""
    parent = Path(tempfile.gettempdir())
    clear_drafts(parent, _SCRATCH)
    folder = draft_beside(parent / _SCRATCH)
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _is_abandoned(draft: Path, name: re.Match[str]) -> bool:
    try:
        if name["machine"] != _machine():
            return time.time() - draft.lstat().st_mtime > _ABANDONED_S
        os.kill(int(name["pid"]), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


@cache
def _machine() -> str:
    """The same for processes that can see each other's ids."""
    space = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return f"{zlib.crc32(os.fsencode(socket.gethostname() + space)):08x}"
