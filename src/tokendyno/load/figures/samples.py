"""Joins what was asked, what the timing loop noted and the tokenizer's counts, for each request."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tokendyno.load.failures import cause_of
from tokendyno.load.phases import Turn
from tokendyno.load.records import Request
from tokendyno.load.timing.entries import RequestEntry

Floats = NDArray[np.floating[Any]]


def in_ms(seconds: float | None) -> float | None:
    return None if seconds is None else seconds * 1000


class Sample(Struct, frozen=True, gc=False):
    turn: Turn
    entry: RequestEntry
    failure: str | None
    output_tokens: int = 0
    first_chunk_tokens: int = 0
    first: float = 0.0  # When the first token came, and the last.
    last: float = 0.0
    gaps: Floats = np.empty(0, np.float32)
    text: str = ""
    hidden_tokens: int = (
        0  # Counted by the server, and made before the first chunk or after the last.
    )

    @property
    def timed_tokens(self) -> int:
        return self.output_tokens - self.hidden_tokens

    @property
    def input_tokens(self) -> int:
        return self.entry.prompt_tokens or self.turn.prompt_tokens

    @property
    def ttft(self) -> float:
        return self.first - self.entry.sent

    @property
    def e2el(self) -> float:
        return self.last - self.entry.sent

    @property
    def tpot(self) -> float | None:
        return self._per_token(self.timed_tokens - 1)

    @property
    def tpot_after_first_chunk(self) -> float | None:
        return self._per_token(self.timed_tokens - self.first_chunk_tokens)

    def _per_token(self, tokens: int) -> float | None:
        return (self.last - self.first) / tokens if tokens > 0 and self.last > self.first else None

    def request(self, started: float, redact: Callable[[str], str]) -> Request:
        entry, failed = self.entry, self.failure is not None
        return Request(
            sent_ms=(entry.sent - started) * 1000,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            ttft_ms=None if failed else in_ms(self.ttft),
            tpot_ms=in_ms(self.tpot),
            e2el_ms=None if failed else in_ms(self.e2el),
            chunks=entry.chunks,
            cached_tokens=entry.cached_tokens,
            send_delay_ms=None if entry.due is None else in_ms(entry.sent - entry.due),
            failure=self.failure,
            error=redact(entry.error)[:500] if failed else None,
            name=self.turn.name,
            turn=self.turn.number,
        )


def sample_of(
    turn: Turn,
    entry: RequestEntry,
    chunks: tuple[bytes, bytes],
    count: Callable[[str], int],
    keep: bool,
) -> Sample:
    times, text = np.frombuffer(chunks[0]), chunks[1].decode(errors="replace")
    if entry.failure:
        return Sample(turn, entry, cause_of(entry), text=text if keep else "")
    tokens = entry.output_tokens or _estimate(entry, turn, count(text))
    hidden = _hidden(entry, times, lambda: count(text))
    in_first = 1
    if tokens - hidden > entry.chunks:
        first_text = chunks[1][: entry.first_text_size].decode(errors="replace")
        in_first = min(max(count(first_text), 1), tokens - hidden - entry.chunks + 1)
    gaps = (times[1:] - times[:-1]).astype(np.float32)
    first, last = float(times[0]), float(times[-1])
    kept = text if keep else ""
    return Sample(turn, entry, None, tokens, in_first, first, last, gaps, kept, hidden)


def _hidden(entry: RequestEntry, times: Floats, count_text: Callable[[], int]) -> int:
    """How many of the counted tokens were not made between the first chunk and the last.

    Chunks that hold several tokens, as with speculative decoding, hide none.
    """
    tokens, chunks = entry.output_tokens or 0, entry.chunks
    if tokens <= chunks + 1:
        return 0
    if declared := entry.reasoning_tokens:
        unseen = tokens - max(chunks, count_text())  # Text rarely splits into the same tokens.
        if unseen > declared / 4:
            return min(declared if unseen > 0.9 * declared else unseen, tokens - chunks)
    if chunks < 3 or not (pace := float(np.median(np.diff(times)))):
        return 0
    # Unless it says so, it shows by chunks of one token each, and by time enough for the rest.
    span = float(times[-1] - times[0])
    missing = tokens - max(chunks, round(span / pace) + 1)
    has_time = missing > 1 and entry.ended - entry.sent - span > missing * pace / 2
    return missing if has_time and 0.8 * chunks <= count_text() <= 1.1 * chunks + 1 else 0


def _estimate(entry: RequestEntry, turn: Turn, counted: int) -> int:
    """Text rarely splits into the very tokens that made it, so the chunks have a say too."""
    if entry.finish == "length" and entry.chunks == turn.output_tokens:
        return entry.chunks
    return max(counted, entry.chunks)
