"""A boot's logs: one file for each process, written with no secret in it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from tokendyno.base.secrets import MASK, secret_values


class Scrubber:
    """Masks secrets in a stream, wherever its chunks are cut."""

    def __init__(self, declared: Iterable[str]) -> None:
        self._secrets = list(map(os.fsencode, secret_values(declared)))
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        """What can be written now. An end that may begin a secret waits for the next chunk."""
        data = self._held + chunk
        for secret in self._secrets:
            data = data.replace(secret, MASK.encode())
        sizes = (n for s in self._secrets for n in range(1, len(s)) if data.endswith(s[:n]))
        cut = len(data) - max(sizes, default=0)
        self._held = data[cut:]
        return data[:cut]

    def rest(self) -> bytes:
        held, self._held = self._held, b""
        return held


def log_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.log"))


def read_logs(folder: Path) -> bytes:
    """The logs of all of a boot's processes, under their names if there are several."""
    files = log_files(folder)
    if len(files) == 1:
        return files[0].read_bytes()
    return b"\n".join(f"==> {file.stem} <==\n".encode() + file.read_bytes() for file in files)


def end_of(log: Path, size: int = 256 * 1024) -> str:
    """Enough of a log's end to hold a cause that the tracebacks of many ranks have buried."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - size))
            text = file.read().decode(errors="replace")
    except OSError:
        return ""
    return re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", text)
