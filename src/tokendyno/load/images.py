"""Made-up images. They share their pixels' indexes, and each has a palette of its own.

So no two look alike, yet a new one costs 780 bytes of encoding, whatever its size.
"""

import base64
import random
import struct
import zlib

from msgspec import Struct

_CELL = 8  # Pixels of one colour, each way.
_COLOURS = 256


class Pictures(Struct, frozen=True):
    count: int  # In each request.
    # A part of a message, around its palette. Both the PNG's head and the palette are a multiple
    # of three bytes long, so their Base64 can be joined.
    before: bytes
    after: bytes

    def parts(self, seed: int) -> bytes:
        chance = random.Random(seed)
        palettes = (_chunk(b"PLTE", chance.randbytes(3 * _COLOURS)) for _ in range(self.count))
        return b"".join(self.before + base64.b64encode(each) + self.after for each in palettes)


def pictures_of(count: int, width: int, height: int) -> Pictures:
    chance, rows = random.Random(0), []
    for _ in range(0, height, _CELL):
        cells = chance.randbytes(width // _CELL + 1)
        rows += [b"\0" + b"".join(bytes([cell]) * _CELL for cell in cells)[:width]] * _CELL
    head = b"\x89PNG\r\n\x1a\n" + _chunk(
        b"IHDR", struct.pack(">II5B", width, height, 8, 3, 0, 0, 0)
    )
    rest = _chunk(b"IDAT", zlib.compress(b"".join(rows[:height]))) + _chunk(b"IEND", b"")
    opening = b'{"type":"image_url","image_url":{"url":"data:image/png;base64,'
    return Pictures(count, opening + base64.b64encode(head), base64.b64encode(rest) + b'"}},')


def _chunk(kind: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)
