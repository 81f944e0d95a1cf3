"""What a measurement is asked to do, and the mistakes that such a request can hold."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from tokendyno.base.errors import InputError
from tokendyno.base.flags import Flag, flag_mistakes, flagged_fields
from tokendyno.model.point import Point
from tokendyno.model.workload import LONGEST, WorkloadFields

MAX_FAILED = 0.05
GOODPUT_METRICS = ("ttft", "tpot", "e2el")
# The client's counts and checks rest on these fields of a request.
_OWN_FIELDS = ("prompt", "messages", "max_tokens", "max_completion_tokens", "stream")


class Load(WorkloadFields, frozen=True, kw_only=True):
    """A workload, and how to judge it. Each field is a flag of `tokendyno load`.

    With no `requests` it sends 1,000, or a whole trace or data set.
    """

    model: str  # The name that the server knows.
    tokenizer: str | None = None  # A folder, a file or a hub name. None: the model's.
    engine: str | None = None  # None: it is asked of the server, where that matters.
    isl: Annotated[
        int, Flag("N", "The longest prompt.", ("--random-input-len", "--isl"), 1, LONGEST)
    ] = 1024
    osl: Annotated[
        int, Flag("N", "The longest output.", ("--random-output-len", "--osl"), 1, LONGEST)
    ] = 128
    conc: Annotated[
        int | None,
        Flag("N", "Requests or conversations at once.", ("--max-concurrency", "--conc"), 1, 10**7),
    ] = None
    duration_seconds: Annotated[
        float | None,
        Flag("SECONDS", "Send for this long, in laps if need be.", ("--duration",), positive=True),
    ] = None
    # None: a new one, so that no cache has seen the prompts.
    salt: Annotated[int | None, Flag("N", "Send an earlier result's very prompts again.")] = None
    stall_timeout_seconds: Annotated[
        float,
        Flag("SECONDS", "The longest wait for a token.", ("--stall-timeout",), positive=True),
    ] = 600.0
    max_failed: Annotated[
        float, Flag("SHARE", "The share of requests that may fail.", least=0, most=1)
    ] = MAX_FAILED
    insecure: Annotated[bool, Flag(None, "Take any certificate, whatever name it bears.")] = False
    ignore_eos: bool | None = None  # None: on, unless a data set is sent.
    percentiles: tuple[float, ...] = (90, 99, 99.9)
    goodput_ms: dict[str, float] = {}  # Limits on ttft, tpot and e2el.
    detailed: bool = False  # Add each request's times and text to the result.


def load_of(point: Point, **fields: Any) -> Load:
    """The load that measures a point, with some fields replaced."""
    case, settings = point.case, point.workload
    assert settings
    own = {name: getattr(settings, name) for name in WorkloadFields.__struct_fields__}
    own |= {"model": case.model, "tokenizer": settings.tokenizer, "conc": case.conc}
    servers = point.launch.servers if point.launch else ()
    own["engine"] = next((server.engine for server in servers if server.engine), None)
    if not settings.data:  # A file has lengths of its own.
        own["isl"] = case.isl
    if case.osl and not settings.trace:
        own["osl"] = case.osl
    if duration := settings.duration or case.duration:
        own |= {"requests": None, "duration_seconds": duration}
    return Load(**own | fields)


def flag_words(load: Load) -> list[str]:
    """The words that ask `tokendyno load` for a load's workload."""
    default, words = Load(model=load.model), list[str]()
    for name, field in flagged_fields(Load).items():
        value = getattr(load, name)
        is_length = (name == "isl" and not load.data) or (name == "osl" and not load.trace)
        if value != getattr(default, name) or is_length:
            text = msgspec.json.encode(value).decode() if field.is_mapping else str(value)
            words += [field.flag.names[-1]] if value is True else [field.flag.names[-1], text]
    return words


def wants_whole_output(load: Load) -> bool:
    """Whether the server is told to write all the tokens that were asked for."""
    asked = not load.dataset if load.ignore_eos is None else load.ignore_eos
    return bool(load.extra_body.get("ignore_eos", asked or load.trace))


def length_range(load: Load, length: int) -> tuple[int, int]:
    return max(1, math.ceil(length * load.range_ratio - 1e-9)), length


def check(load: Load) -> None:
    if found := list(mistakes_in(load)):
        raise InputError(*found)


def mistakes_in(load: Load) -> Iterator[str]:
    yield from flag_mistakes(load)
    for rank in (rank for rank in load.percentiles if not 0 <= rank <= 100):
        yield f"--metric-percentiles is {rank}. Give a number from 0 to 100."
    for limit in (limit for limit in load.goodput_ms.values() if not 0 <= limit < math.inf):
        yield f"--goodput is {limit}. Give a number of 0 or more."
    for name, wrong in load.conflicts(load.isl, load.osl):
        yield f"{flagged_fields(Load)[name].flag.names[0]} {wrong}"
    for name in load.goodput_ms.keys() - set(GOODPUT_METRICS):
        yield f'--goodput has no metric "{name}". Use {", ".join(GOODPUT_METRICS)}.'
    for name in (name for name in _OWN_FIELDS if name in load.extra_body):
        fix = "Use --osl and --max-completion-tokens." if "max" in name else "Leave it out."
        yield f'--extra-body cannot set "{name}": the client sets it. {fix}'
    if load.extra_body.get("n", 1) != 1 or load.extra_body.get("echo"):
        yield '--extra-body cannot set "n" or "echo": a reply must be one sequence of output.'
