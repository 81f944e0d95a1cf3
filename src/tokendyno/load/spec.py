"""What a measurement is asked to do, and the mistakes that such a request can hold."""

import math
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tokendyno.base.errors import InputError

MAX_FAILED = 0.05
GOODPUT_METRICS = ("ttft", "tpot", "e2el")
LONGEST = 1 << 24  # Tokens in a prompt or an output; beyond it a number is a typing mistake.
# The client's counts and checks rest on these fields of a request.
_OWN_FIELDS = ("prompt", "messages", "max_tokens", "max_completion_tokens", "stream")


class Load(Struct, frozen=True, kw_only=True):
    """A workload, and how to judge it. Each field is a flag of `tokendyno load`."""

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
    conc: int | None = None
    request_rate: float | None = None  # Arrivals a second. None: a closed loop.
    burstiness: float = 1.0
    trace: str | None = None
    trace_speed: float = 1.0
    duration_seconds: float | None = None  # A trace is replayed in laps for this long.
    seed: int = 0
    salt: int | None = None  # None: a new one, so that no cache has seen the prompts.
    ignore_eos: bool = True
    extra_body: dict[str, Any] = {}
    stall_timeout_seconds: float = 600.0
    max_failed: float = MAX_FAILED  # A share of the requests.
    percentiles: tuple[float, ...] = (90, 99, 99.9)
    goodput_ms: dict[str, float] = {}  # Limits on ttft, tpot and e2el.
    detailed: bool = False  # Add each request's times and text to the result.


def is_chat(load: Load) -> bool:
    return load.endpoint.partition("?")[0].rstrip("/").endswith("chat/completions")


def wants_whole_output(load: Load) -> bool:
    """Whether the server is told to write all the tokens that were asked for."""
    return bool(load.extra_body.get("ignore_eos", load.ignore_eos or load.trace))


def length_range(load: Load, length: int) -> tuple[int, int]:
    return max(1, math.ceil(length * load.range_ratio - 1e-9)), length


def check(load: Load) -> None:
    if found := list(mistakes_in(load)):
        raise InputError(*found)


def mistakes_in(load: Load) -> Iterator[str]:
    yield from _out_of_range(load)
    if load.duration_seconds is not None and not load.trace:
        yield "--duration applies to a trace. Give --trace, or use --num-prompts."
    if load.trace and load.request_rate is not None:
        yield "--request-rate does not apply to a trace. Change its pace with --trace-speed."
    if load.trace and load.prefix_len:
        yield "--random-prefix-len does not apply to a trace, which has its own prefixes."
    for name in load.goodput_ms.keys() - set(GOODPUT_METRICS):
        yield f'--goodput has no metric "{name}". Use {", ".join(GOODPUT_METRICS)}.'
    for name in (name for name in _OWN_FIELDS if name in load.extra_body):
        yield f'--extra-body cannot set "{name}": the client sets it. Leave it out.'
    if load.extra_body.get("n", 1) != 1 or load.extra_body.get("echo"):
        yield '--extra-body cannot set "n" or "echo": a reply must be one sequence of output.'


def _out_of_range(load: Load) -> Iterator[str]:
    between = [
        ("--random-input-len", load.isl, 1, LONGEST),
        ("--random-output-len", load.osl, 1, LONGEST),
        ("--random-prefix-len", load.prefix_len, 0, LONGEST),
        ("--random-range-ratio", load.range_ratio, 0, 1),
        ("--num-prompts", load.requests, 1, 10**7),
        ("--num-warmups", load.warmup, 0, 10**7),
        ("--max-concurrency", load.conc, 1, 10**7),
        ("--max-failed", load.max_failed, 0, 1),
        *(("--metric-percentiles", value, 0, 100) for value in load.percentiles),
        *(("--goodput", value, 0, 10**9) for value in load.goodput_ms.values()),
    ]
    for flag, value, least, most in between:
        if value is not None and not least <= value <= most:
            yield f"{flag} is {value}. Give a number from {least} to {most:,}."
    positive = {
        "--request-rate": load.request_rate,
        "--burstiness": load.burstiness,
        "--trace-speed": load.trace_speed,
        "--duration": load.duration_seconds,
        "--stall-timeout": load.stall_timeout_seconds,
    }
    for flag, value in positive.items():
        if value is not None and not 0 < value < math.inf:
            yield f"{flag} is {value}. Give a finite number above 0."
