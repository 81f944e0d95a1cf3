"""Says where a token's text lies in a read that is one HTTP chunk of a known shape.

Streams of one server share their tables, which keeps those in the processor's cache.
"""

from functools import lru_cache

Frame = tuple[bytes, slice, bytes]  # The chunk's size line, the text's place, the bytes after it.
_NO_FRAME = b"no frame", slice(0), b"fits"


class Frames(dict[int, Frame]):
    """By the size of the read, for events with `before` bytes, then text, then `after`."""

    def __init__(self, before: int, after: bytes) -> None:
        self._before, self._after = before, after
        self.tail = after + b"\r\n"

    def __missing__(self, size: int) -> Frame:
        if size <= self._before:
            return _NO_FRAME
        digits = len(b"%x" % size)
        for body in (size - 4 - digits, size - 3 - digits):
            line = b"%x\r\n" % body
            if len(line) + body + 2 == size and body > self._before + len(self._after):
                self[size] = line, slice(len(line) + self._before, -len(self.tail)), self.tail
                return self[size]
        return _NO_FRAME


NO_FRAMES = Frames(1 << 62, b"")  # No read is so long.
frames_for = lru_cache(maxsize=16)(Frames)
