"""What a measurement gives back, and the file that keeps its record of each request."""

import gzip
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from tokendyno.base.files import gunzipped
from tokendyno.model.records import Notice

FROZE = "server-froze"
REQUESTS_FILE, GAPS_FILE = "requests.jsonl.gz", "itl.json"
# The keys of a result that hold a value for each request.
PER_REQUEST = (
    "input_lens", "output_lens", "start_times", "ttfts", "itls", "generated_texts", "errors",
)  # fmt: skip


class Progress(Struct, frozen=True, kw_only=True):
    phase: str  # "warm-up" or "measuring".
    done: int  # The requests that have ended, failed ones included.
    failed: int
    total: int | None


class Request(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One measured request. A failed one has no latencies."""

    sent_ms: float  # After the first request.
    input_tokens: int
    output_tokens: int = 0
    ttft_ms: float | None = None
    tpot_ms: float | None = None
    e2el_ms: float | None = None
    chunks: int = 0
    cached_tokens: int | None = None
    send_delay_ms: float | None = None  # From when it was due to when it was sent.
    failure: str | None = None
    error: str | None = None
    name: str | None = None  # Its place in a trace or a data set.
    turn: int | None = None  # Its number in a conversation, from 1.


class Outcome(Struct, frozen=True, kw_only=True):
    result: dict[str, Any]  # What the result file holds.
    reasons: tuple[Notice, ...]
    warnings: tuple[Notice, ...]
    requests: tuple[Request, ...]
    gaps_ms: tuple[float, ...] = ()  # ITL at each tenth of a percentile.

    @property
    def valid(self) -> bool:
        return not self.reasons


def encode_requests(requests: Iterable[Request]) -> bytes:
    return gzip.compress(msgspec.json.Encoder().encode_lines(list(requests)), 3, mtime=0)


def read_requests(data: bytes) -> list[Request]:
    """Empty for a file that unpacks to more than the records of any load."""
    with suppress(OverflowError):
        return msgspec.json.Decoder(Request).decode_lines(gunzipped(data, 1 << 30))
    return []
