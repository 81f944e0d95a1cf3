"""Undoes a body's content coding as it streams, for proxies that compress though asked not to."""

import zlib

from tokendyno.load.stream.sse import EVENT_LIMIT, TooLarge

_EITHER_HEADER = 32 + zlib.MAX_WBITS  # gzip's or zlib's.


class Inflater:
    def __init__(self, coding: bytes) -> None:
        self._coding = coding.decode(errors="replace")
        self._stream = zlib.decompressobj(_EITHER_HEADER)

    def feed(self, data: bytes) -> bytes:
        """Raises ValueError for what is neither gzip nor deflate."""
        plain = bytearray()
        while data:
            if self._stream.eof:  # A gzip body may be many members, as one for each event.
                self._stream = zlib.decompressobj(_EITHER_HEADER)
            try:
                plain += self._stream.decompress(data, EVENT_LIMIT + 1 - len(plain))
            except zlib.error:
                raise ValueError(f'its content coding "{self._coding}" cannot be read') from None
            if len(plain) > EVENT_LIMIT:
                raise TooLarge(f"a read unpacked to over the limit of {EVENT_LIMIT >> 20} MiB")
            data = self._stream.unused_data
        return bytes(plain)
