"""Carries files from one machine to another as lines of text, such as a pod's log can hold.

A line is a piece of a file, or a whole measurement. Taking one twice does no harm.
"""

import base64
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from tokendyno.base.tree import is_outside

_PREFIX = b"tokendyno-data:"
_MOST_OF_A_FILE = 8 << 20  # A measurement holds both ends of a longer log.


class Piece(Struct, tag=True, array_like=True):
    path: str
    offset: int
    data: bytes
    mode: int = 0o644


class Stored(Struct, tag=True, array_like=True):
    measurement: bytes
    attachments: dict[str, bytes]


class Said(Struct, tag=True, array_like=True):
    """Between a worker and an agent: some input or output, or with none, its end."""

    data: bytes


Message = Piece | Stored | Said


def line_of(message: Message) -> bytes:
    return _PREFIX + base64.b64encode(zlib.compress(msgspec.msgpack.encode(message))) + b"\n"


def message_in(line: bytes) -> Message | None:
    """None for a line of plain text, or one that was cut."""
    if not line.startswith(_PREFIX):
        return None
    try:
        packed = zlib.decompress(base64.b64decode(line[len(_PREFIX) :]))
        message: Message = msgspec.msgpack.decode(packed, type=Message)
    except (ValueError, zlib.error):
        return None
    return message


def is_data(line: bytes) -> bool:
    return line.startswith(_PREFIX)


class Growth:
    """Tells what has been added to some files of a folder since it was last asked."""

    def __init__(self, folder: Path, *globs: str, most: float = _MOST_OF_A_FILE) -> None:
        self._folder, self._globs, self._most = folder, globs, most
        self._sent: dict[Path, int] = {}

    def pieces(self) -> list[Piece]:
        return list(self._grown(f for glob in self._globs for f in self._folder.glob(glob)))

    def _grown(self, files: Iterable[Path]) -> Iterator[Piece]:
        for file in files:
            offset = self._sent.get(file, 0)
            try:
                with file.open("rb") as opened:
                    opened.seek(offset)
                    data = opened.read(_MOST_OF_A_FILE) if offset < self._most else b""
                    mode = os.fstat(opened.fileno()).st_mode & 0o777
            except OSError:  # It is a folder, or has just been removed.
                continue
            if data or file not in self._sent:
                self._sent[file] = offset + len(data)
                yield Piece(str(file.relative_to(self._folder)), offset, data, mode)


def put(folder: Path, piece: Piece) -> None:
    """Where earlier pieces were lost, empty lines stand for them, so that offsets hold."""
    if is_outside(piece.path):
        return
    path = folder / piece.path
    path.parent.mkdir(parents=True, exist_ok=True)
    file = os.open(path, os.O_WRONLY | os.O_CREAT, piece.mode & 0o755)
    try:
        gap = max(piece.offset - os.fstat(file).st_size, 0)
        os.pwrite(file, b"\n" * gap + piece.data, piece.offset - gap)
    finally:
        os.close(file)
