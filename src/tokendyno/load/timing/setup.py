"""What a timing process is given at its start."""

import os

from msgspec import Struct

from tokendyno.load.corpus import Corpus
from tokendyno.load.timing.connection import Address


class RequestForm(Struct, frozen=True):
    """A request with gaps for its size, its output length and its prompt."""

    head: bytes
    opening: bytes
    middle: bytes
    closing: bytes

    def fill(self, prompt: bytes, output_tokens: int) -> bytes:
        start = b"%b%d%b" % (self.opening, output_tokens, self.middle)
        size = len(start) + len(prompt) + len(self.closing)
        return b"%b%d\r\n\r\n%b%b%b" % (self.head, size, start, prompt, self.closing)


class Setup(Struct, frozen=True, kw_only=True):
    address: Address
    tls_host: str | None
    form: RequestForm
    corpus: Corpus
    stall_timeout: float
    keep_text: bool


class SharedCounter:
    """A count for several processes: a file's offset, which the kernel moves for one at a time."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def draw(self) -> int:
        """Count one, and give the count before it."""
        return os.lseek(self.descriptor, 1, os.SEEK_CUR) - 1

    def value(self) -> int:
        return os.lseek(self.descriptor, 0, os.SEEK_CUR)

    def reset(self) -> None:
        os.lseek(self.descriptor, 0, os.SEEK_SET)
