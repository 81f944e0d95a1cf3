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
        return self._per_token(self.output_tokens - 1)

    @property
    def tpot_after_first_chunk(self) -> float | None:
        return self._per_token(self.output_tokens - self.first_chunk_tokens)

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
    in_first = 1
    if tokens > entry.chunks:
        first_text = chunks[1][: entry.first_text_size].decode(errors="replace")
        in_first = min(max(count(first_text), 1), tokens - entry.chunks + 1)
    gaps = (times[1:] - times[:-1]).astype(np.float32)
    first, last = float(times[0]), float(times[-1])
    return Sample(turn, entry, None, tokens, in_first, first, last, gaps, text if keep else "")


def _estimate(entry: RequestEntry, turn: Turn, counted: int) -> int:
    """Text rarely splits into the very tokens that made it, so the chunks have a say too."""
    if entry.finish == "length" and entry.chunks == turn.output_tokens:
        return entry.chunks
    return max(counted, entry.chunks)
