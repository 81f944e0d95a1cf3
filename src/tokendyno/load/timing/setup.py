"""What a timing process is given at its start."""

import os

from msgspec import Struct

from tokendyno.load.corpus import Corpus
from tokendyno.load.images import Pictures
from tokendyno.load.phases import Phase
from tokendyno.load.spool import Spool
from tokendyno.load.timing.connection import Address


class RequestForm(Struct, frozen=True):
    """A request of random words, with gaps for its output length, its images and its prompt."""

    opening: bytes
    middle: bytes
    before_text: bytes
    closing: bytes
    corpus: Corpus
    pictures: Pictures | None

    def body(self, phase: Phase, ticket: int, turn: int, cap: int) -> bytes:
        images = self.pictures.parts(hash((phase.salt, ticket))) if self.pictures else b""
        prompt = self.corpus.prompt(phase, ticket, turn)
        parts = (self.opening, cap, self.middle, images, self.before_text, prompt, self.closing)
        return b"%b%d%b%b%b%b%b" % parts


class Setup(Struct, frozen=True, kw_only=True):
    address: Address
    tls_host: str | None
    verify: bool
    head: bytes  # As far as the body's size.
    chat_head: bytes
    form: RequestForm | None
    spool: Spool | None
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
