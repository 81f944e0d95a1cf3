"""Turns a load into its phases: lengths and arrivals from the seed, or a trace's sessions."""

import random
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, cycle, islice
from pathlib import Path

from msgspec.structs import replace

from tokendyno.errors import InputError
from tokendyno.load.script import Phase, Session, Turn
from tokendyno.load.spec import Load
from tokendyno.load.traces import read_trace, trace_files

DEFAULT_REQUESTS = 1000


def phases_of(load: Load, salt: int) -> tuple[Phase | None, Phase]:
    """The warm-up, if there is one, and the measurement."""
    measured = _trace_phase(load, load.trace, salt) if load.trace else _random_phase(load, salt)
    if not load.warmup:
        return None, measured
    turns = ((session, turn) for session in measured.sessions for turn in session.turns)
    sessions = tuple(
        # A trace's warm-up must share nothing with it. A prefix that was asked for is shared.
        Session(
            (Turn(t.prompt_tokens, t.output_tokens, () if load.trace else t.runs),), None, s.block
        )
        for s, t in islice(cycle(turns), load.warmup)
    )
    warmup = Phase(
        sessions=sessions,
        tickets=load.warmup,
        slots=min(load.concurrency or load.warmup, load.warmup),
        salt=salt + 1,
        block_salt=salt,
    )
    return warmup, measured


def check_room(load: Load, phase: Phase, overhead: int) -> None:
    """Every prompt needs a word of its own beside the tokens that the server adds."""
    turns = (turn for session in phase.sessions for turn in session.turns)
    if load.trace:
        shortest = min(turns, key=lambda turn: turn.prompt_tokens)
        length, what = shortest.prompt_tokens, f"The prompt of {shortest.name}"
        fix = "Remove it from the trace, or measure without the chat template."
    else:
        length, what = load.length_range(load.isl)[0], "The shortest prompt"
        fix = "Raise --random-input-len or --random-range-ratio."
    if length <= overhead:
        raise InputError(
            f"{what} has {length} tokens, which leaves no room beside the {overhead} that special "
            f"tokens and the chat template take. {fix}"
        )


def _random_phase(load: Load, salt: int) -> Phase:
    count = load.requests or DEFAULT_REQUESTS
    runs = ((0, 1),) if load.prefix_len else ()
    drawn = zip(
        _lengths(load, "input", load.isl),
        _lengths(load, "output", load.osl),
        _arrivals(load, count),
        strict=False,
    )
    sessions = tuple(
        Session((Turn(load.prefix_len + prompt, output, runs),), at, load.prefix_len)
        for prompt, output, at in drawn
    )
    unlimited = load.request_rate and not load.concurrency
    slots = None if unlimited else min(load.concurrency or count, count)
    return Phase(sessions=sessions, tickets=count, slots=slots, salt=salt, block_salt=salt)


def _lengths(load: Load, stream: str, length: int) -> Iterator[int]:
    """Each stream has a generator of its own, so that one setting never moves another's draws."""
    chance = random.Random(f"{load.seed} {stream}")
    least, most = load.length_range(length)
    while True:
        yield least + int(chance.random() * (most - least + 1))


def _arrivals(load: Load, count: int) -> list[float | None]:
    if load.request_rate is None:
        return [None] * count
    chance = random.Random(f"{load.seed} arrivals")
    scale = 1 / (load.request_rate * load.burstiness)
    gaps = (chance.gammavariate(load.burstiness, scale) for _ in range(count - 1))
    return list(accumulate(gaps, initial=0.0))


def _trace_phase(load: Load, trace: str, salt: int) -> Phase:
    path = Path(trace)
    changed = tuple(file.stat().st_mtime_ns for file in trace_files(path) if file.exists())
    recorded = _read(path, path.absolute(), changed)[: load.requests]
    sessions = tuple(_faster(session, load.trace_speed) for session in recorded)
    count, span = len(sessions), sessions[-1].at
    if span is None:
        tickets = load.requests or (None if load.duration else count)
        slots: int | None = min(load.concurrency or count, tickets or load.concurrency or count)
    else:
        tickets = None if load.duration and not load.requests else count
        slots = load.concurrency and min(load.concurrency, tickets or load.concurrency)
    return Phase(
        sessions=sessions,
        tickets=tickets,
        slots=slots,
        salt=salt,
        block_salt=salt,
        duration=load.duration,
        # The next lap follows after a mean gap, or a second later for a trace of one instant.
        lap_seconds=span * count / (count - 1) if span else 1.0,
    )


@lru_cache(maxsize=1)
def _read(path: Path, *_identity: object) -> tuple[Session, ...]:
    return read_trace(path)


def _faster(session: Session, speed: float) -> Session:
    turns = tuple(replace(turn, wait=turn.wait / speed) for turn in session.turns)
    return replace(session, turns=turns, at=session.at and session.at / speed)
