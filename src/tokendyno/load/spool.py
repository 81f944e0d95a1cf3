"""Real text, encoded before the load and kept on disk, so that a request is a read and a join."""

import os
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from tokendyno.load.phases import Conversation

Item = TypeVar("Item")
_HEAD = 4  # Bytes that give a record's size.


class Wording(Struct, frozen=True, array_like=True, gc=False):
    """A conversation's requests. Each is the one before, perhaps its reply, and a further turn."""

    is_chat: bool
    opening: bytes  # The body, as far as the first text. A lap's mark goes here.
    turns: tuple[tuple[bool, bytes], ...]  # Whether a reply goes first, and what follows it.
    closing: bytes  # As far as the number of tokens that are asked for.

    def body(self, mark: bytes, replies: Sequence[bytes], cap: int) -> bytes:
        """Of the turn that comes after these replies."""
        parts = [self.opening, mark, self.turns[0][1]]
        for reply, (follows_reply, text) in zip(replies, self.turns[1:], strict=False):
            if follows_reply:
                said = {"role": "assistant", "content": reply.decode(errors="replace")}
                parts += (b",", msgspec.json.encode(said))
            parts.append(text)
        return b"%b%b%d}" % (b"".join(parts), self.closing, cap)


class Spool:
    """A file with no name, so no text is left behind. Timing processes inherit its descriptor."""

    def __init__(self) -> None:
        import tempfile

        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self.descriptor = self._file.fileno()

    def __getstate__(self) -> dict[str, Any]:
        return {"descriptor": self.descriptor}

    def add(self, record: object) -> int:
        at, data = self._file.tell(), msgspec.msgpack.encode(record)
        self._file.writelines((len(data).to_bytes(_HEAD), data))
        return at

    def flush(self) -> None:
        self._file.flush()

    def get(self, at: int, kind: type[Item]) -> Item:
        size = int.from_bytes(os.pread(self.descriptor, _HEAD, at))
        return msgspec.msgpack.decode(os.pread(self.descriptor, size, at + _HEAD), type=kind)


class Spooled(Sequence[Conversation]):
    """Conversations that are read when they are asked for."""

    def __init__(self, spool: Spool, places: Sequence[int]) -> None:
        self._spool, self._places = spool, places
        self._get = lru_cache(maxsize=4096)(lambda at: spool.get(at, Conversation))

    def __reduce__(self) -> tuple[Any, ...]:
        return Spooled, (self._spool, self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: Any) -> Any:
        found = self._places[index]
        return Spooled(self._spool, found) if isinstance(index, slice) else self._get(found)
