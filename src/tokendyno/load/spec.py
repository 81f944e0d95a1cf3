"""What a measurement is asked to do, and the mistakes that such a request can hold."""

import math
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tokendyno.errors import InputError

GOODPUT_METRICS = ("ttft", "tpot", "e2el")
LONGEST = 1 << 24  # Tokens in a prompt or an output; beyond it a number is a typing mistake.
# The client's counts and checks rest on these fields of a request.
_OWN_FIELDS = ("prompt", "messages", "max_tokens", "max_completion_tokens", "stream")


class Load(Struct, frozen=True, kw_only=True):
    """A workload, and how to judge it. Times are in seconds."""

    model: str  # The name that the server knows.
    tokenizer: str | None = None  # A folder, a file or a hub name. None: the model's.
    endpoint: str = "/v1/completions"
    isl: int = 1024
    osl: int = 128
    range_ratio: float = 1.0
    prefix_len: int = 0  # Shared tokens, on top of `isl`.
    chat_template: bool = False
    requests: int | None = None  # None: 1,000, or a whole trace. It counts a trace's conversations.
    warmup: int = 0
    concurrency: int | None = None
    request_rate: float | None = None  # None: a closed loop.
    burstiness: float = 1.0
    trace: str | None = None
    trace_speed: float = 1.0
    duration: float | None = None  # A trace is replayed in laps for this long.
    seed: int = 0
    salt: int | None = None  # None: a new one, so that no cache has seen the prompts.
    ignore_eos: bool = True
    extra_body: dict[str, Any] = {}
    stall_timeout: float = 600.0
    stop_on_hang: bool = False  # Give up when a request stalls and none succeeded meanwhile.
    max_failed: float = 0.05
    percentiles: tuple[float, ...] = (90, 99, 99.9)
    goodput: dict[str, float] = {}  # The most milliseconds of ttft, tpot or e2el.
    keep_text: bool = False

    @property
    def chat(self) -> bool:
        return self.endpoint.partition("?")[0].rstrip("/").endswith("chat/completions")

    @property
    def exact_output(self) -> bool:
        """Whether the server is told to write all the tokens that were asked for."""
        return bool(self.extra_body.get("ignore_eos", self.ignore_eos or self.trace))

    def length_range(self, length: int) -> tuple[int, int]:
        return max(1, math.ceil(length * self.range_ratio - 1e-9)), length

    def check(self) -> None:
        if found := list(self.mistakes()):
            raise InputError(*found)

    def mistakes(self) -> Iterator[str]:
        yield from self._out_of_range()
        if self.duration is not None and not self.trace:
            yield "--duration applies to a trace. Give --trace, or use --num-prompts."
        if self.trace and self.request_rate is not None:
            yield "--request-rate does not apply to a trace. Change its pace with --trace-speed."
        if self.trace and self.prefix_len:
            yield "--random-prefix-len does not apply to a trace, which has its own prefixes."
        for name in self.goodput.keys() - set(GOODPUT_METRICS):
            yield f'--goodput has no metric "{name}". Use {", ".join(GOODPUT_METRICS)}.'
        for name in (name for name in _OWN_FIELDS if name in self.extra_body):
            yield f'--extra-body cannot set "{name}": the client sets it. Leave it out.'
        if self.extra_body.get("n", 1) != 1 or self.extra_body.get("echo"):
            yield '--extra-body cannot set "n" or "echo": a reply must be one sequence of output.'

    def _out_of_range(self) -> Iterator[str]:
        between = [
            ("--random-input-len", self.isl, 1, LONGEST),
            ("--random-output-len", self.osl, 1, LONGEST),
            ("--random-prefix-len", self.prefix_len, 0, LONGEST),
            ("--random-range-ratio", self.range_ratio, 0, 1),
            ("--num-prompts", self.requests, 1, 10**7),
            ("--num-warmups", self.warmup, 0, 10**7),
            ("--max-concurrency", self.concurrency, 1, 10**7),
            ("--max-failed", self.max_failed, 0, 1),
            *(("--metric-percentiles", value, 0, 100) for value in self.percentiles),
            *(("--goodput", value, 0, 10**9) for value in self.goodput.values()),
        ]
        for flag, value, least, most in between:
            if value is not None and not least <= value <= most:
                yield f"{flag} is {value}. Give a number from {least} to {most:,}."
        positive = {
            "--request-rate": self.request_rate,
            "--burstiness": self.burstiness,
            "--trace-speed": self.trace_speed,
            "--duration": self.duration,
            "--stall-timeout": self.stall_timeout,
        }
        for flag, value in positive.items():
            if value is not None and not 0 < value < math.inf:
                yield f"{flag} is {value}. Give a finite number above 0."
