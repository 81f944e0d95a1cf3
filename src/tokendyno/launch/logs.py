"""A boot's logs: one file for each process."""

import os
import re
from pathlib import Path

_MOST_BYTES = 4 << 20


def log_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.log"))


def read_logs(folder: Path) -> bytes:
    """The logs of all of a boot's processes, under their names if there are several."""
    files = log_files(folder)
    if len(files) == 1:
        return both_ends(files[0], _MOST_BYTES)
    share = _MOST_BYTES // max(len(files), 1)
    return b"\n".join(f"==> {file.stem} <==\n".encode() + both_ends(file, share) for file in files)


def both_ends(log: Path, size: int = _MOST_BYTES) -> bytes:
    """A log, or the start and the end of a long one. The rest is never read."""
    with log.open("rb") as file:
        if (excess := log.stat().st_size - size) <= 0:
            return file.read(size)
        start = file.read(size // 2)
        file.seek(excess, os.SEEK_CUR)
        return start + f"\n[tokendyno left out {excess:,} bytes]\n".encode() + file.read(size // 2)


def end_of(log: Path, size: int = 256 * 1024) -> str:
    """Enough of a log's end to hold a cause that the tracebacks of many ranks have buried."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - size))
            text = file.read().decode(errors="replace")
    except OSError:
        return ""
    return re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", text)
