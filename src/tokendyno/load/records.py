"""What a measurement gives back, and the file that keeps its record of each request."""

import gzip
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

REQUESTS_FILE = "requests.jsonl.gz"


class Notice(NamedTuple):
    """A reason for an invalid measurement, or a warning."""

    code: str
    message: str


class Progress(NamedTuple):
    phase: str  # "warm-up" or "measuring".
    done: int
    failed: int
    total: int | None


class Request(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One measured request. Times are in seconds, and a failed request has no latencies."""

    sent: float  # After the start of the measured window.
    input_tokens: int
    output_tokens: int = 0
    ttft: float | None = None
    tpot: float | None = None
    e2el: float | None = None
    chunks: int = 0
    cached_tokens: int | None = None
    delay: float | None = None  # From when it was due to when it was sent.
    failure: str | None = None
    error: str | None = None
    name: str | None = None  # Its place in a trace.
    turn: int | None = None  # Its number in a conversation, from 1.


class Outcome(Struct, frozen=True, kw_only=True):
    result: dict[str, Any]  # The result file's keys, less `lengths` and `details`.
    reasons: tuple[Notice, ...]
    warnings: tuple[Notice, ...]
    started: float  # The measured window, in Unix time.
    finished: float
    requests: tuple[Request, ...]
    gaps: Sequence[Sequence[float]]  # For each request, the seconds between its chunks.
    texts: Sequence[str]  # For each request; empty unless the load has `keep_text`.

    @property
    def valid(self) -> bool:
        return not self.reasons

    @property
    def interrupted(self) -> bool:
        return any(reason.code == "interrupted" for reason in self.reasons)

    def lengths(self) -> dict[str, list[int]]:
        return {
            "input_lens": [request.input_tokens for request in self.requests],
            "output_lens": [request.output_tokens for request in self.requests],
        }

    def details(self) -> dict[str, list[Any]]:
        """The lists that `--save-detailed` adds to the result file."""
        return {
            "start_times": [request.sent for request in self.requests],
            "ttfts": [request.ttft for request in self.requests],
            "itls": [[round(float(gap), 7) for gap in gaps] for gaps in self.gaps],
            "generated_texts": list(self.texts),
            "errors": [request.error or "" for request in self.requests],
        }


def encode_requests(requests: Iterable[Request]) -> bytes:
    return gzip.compress(msgspec.json.Encoder().encode_lines(list(requests)), 3, mtime=0)


def read_requests(data: bytes) -> list[Request]:
    return msgspec.json.Decoder(Request).decode_lines(gzip.decompress(data))
