"""What a timing loop notes of each request, and the files that hand it over without any wait."""

import os
from typing import TYPE_CHECKING, BinaryIO

import msgspec
from msgspec import Struct

if TYPE_CHECKING:
    from tokendyno.load.stream.reply import Reply

_TIME_SIZE = 8


class RequestEntry(Struct, array_like=True, gc=False):
    """What the timing loop notes of one request. Times are Unix seconds."""

    ticket: int
    turn: int
    due: float | None
    sent: float
    ended: float
    late: float  # How long the client itself held it back.
    connecting: float  # How long it waited for a connection beyond that.
    # The most by which `sent` may be early, and the first and the last token's times late.
    sent_doubt: float
    first_doubt: float
    last_doubt: float
    backlog: float  # How long a full socket may have held the server up.
    blurred: int  # Chunks whose own times were lost, since the client read them late and together.
    chunks: int
    prompt_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    finish: str | None
    failure: str | None
    error: str
    reasoning_tokens: int = 0
    # Its place in the file of chunks: a time for each chunk, then its text.
    offset: int = 0
    first_text_size: int = 0
    text_size: int = 0


class Writer:
    def __init__(self, entries: int, chunks: int, keep_text: bool) -> None:
        self._entries: BinaryIO = os.fdopen(entries, "ab")
        self._chunks: BinaryIO = os.fdopen(chunks, "ab")
        self._keep_text = keep_text
        self._size = 0

    def add(self, entry: RequestEntry, reply: "Reply") -> None:
        # Text is dropped here, unless the tokens must be counted from it.
        one_each = reply.output_tokens and reply.output_tokens <= len(reply.times) + 1
        wanted = self._keep_text or not (one_each or reply.failure)
        text = reply.text if wanted else reply.text[: reply.first_text_size]
        entry.offset, entry.text_size = self._size, len(text)
        entry.first_text_size = reply.first_text_size
        self._size += self._chunks.write(reply.times.tobytes() + text)
        self._entries.write(msgspec.json.encode(entry) + b"\n")

    def flush(self) -> None:
        self._chunks.flush()
        self._entries.flush()


class Reader:
    def __init__(self) -> None:
        import tempfile

        # They have no name, so nothing is left behind however the processes end.
        self._files = [tempfile.TemporaryFile() for _ in range(2)]  # noqa: SIM115
        self.descriptors = [file.fileno() for file in self._files]
        self._position = 0
        self._decoder = msgspec.json.Decoder(RequestEntry)

    def new_entries(self) -> list[RequestEntry]:
        size = os.fstat(self.descriptors[0]).st_size - self._position
        data = os.pread(self.descriptors[0], size, self._position)
        whole = data[: data.rfind(b"\n") + 1]
        self._position += len(whole)
        return self._decoder.decode_lines(whole)

    def chunks(self, entry: RequestEntry) -> tuple[bytes, bytes]:
        """An entry's chunk times, as doubles, and its text."""
        size = entry.chunks * _TIME_SIZE
        data = os.pread(self.descriptors[1], size + entry.text_size, entry.offset)
        return data[:size], data[size:]

    def close(self) -> None:
        for file in self._files:
            file.close()
