"""Turns a load into its phases: lengths and arrivals from the seed, or from a trace."""

import random
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, cycle, islice
from pathlib import Path

from msgspec.structs import replace

from tokendyno.base.errors import InputError
from tokendyno.load.phases import Conversation, Phase, Turn
from tokendyno.load.spec import Load, length_range
from tokendyno.load.traces import read_trace, trace_files

DEFAULT_REQUESTS = 1000


def phases_of(load: Load, salt: int) -> tuple[Phase | None, Phase]:
    """The warm-up, if there is one, and the measurement."""
    measured = _trace_phase(load, load.trace, salt) if load.trace else _random_phase(load, salt)
    if not load.warmup:
        return None, measured
    turns = (
        (conversation, turn)
        for conversation in measured.conversations
        for turn in conversation.turns
    )
    conversations = tuple(
        # A trace's warm-up must share nothing with it. A prefix that was asked for is shared.
        Conversation(
            (Turn(t.prompt_tokens, t.output_tokens, () if load.trace else t.id_ranges),),
            None,
            s.block,
        )
        for s, t in islice(cycle(turns), load.warmup)
    )
    warmup = Phase(
        conversations=conversations,
        tickets=load.warmup,
        conc=min(load.conc or load.warmup, load.warmup),
        salt=salt + 1,
        block_salt=salt,
    )
    return warmup, measured


def check_room(load: Load, phase: Phase, overhead: int) -> None:
    """Every prompt needs a word of its own beside the tokens that the server adds."""
    turns = (turn for conversation in phase.conversations for turn in conversation.turns)
    if load.trace:
        shortest = min(turns, key=lambda turn: turn.prompt_tokens)
        length, what = shortest.prompt_tokens, f"The prompt of {shortest.name}"
        fix = "Remove it from the trace, or measure without the chat template."
    else:
        length, what = length_range(load, load.isl)[0], "The shortest prompt"
        fix = "Raise --random-input-len or --random-range-ratio."
    if length <= overhead:
        raise InputError(
            f"{what} has {length} tokens, which leaves no room beside the {overhead} that special "
            f"tokens and the chat template take. {fix}"
        )


def _random_phase(load: Load, salt: int) -> Phase:
    count = load.requests or DEFAULT_REQUESTS
    prefix = ((0, 1),) if load.prefix_len else ()
    drawn = zip(
        _lengths(load, "input", load.isl),
        _lengths(load, "output", load.osl),
        _arrivals(load, count),
        strict=False,
    )
    conversations = tuple(
        Conversation((Turn(load.prefix_len + prompt, output, prefix),), at, load.prefix_len)
        for prompt, output, at in drawn
    )
    unlimited = load.request_rate and not load.conc
    conc = None if unlimited else min(load.conc or count, count)
    return Phase(conversations=conversations, tickets=count, conc=conc, salt=salt, block_salt=salt)


def _lengths(load: Load, stream: str, length: int) -> Iterator[int]:
    """Each stream has a generator of its own, so that one setting never moves another's draws."""
    chance = random.Random(f"{load.seed} {stream}")
    least, most = length_range(load, length)
    while True:
        yield least + int(chance.random() * (most - least + 1))


def _arrivals(load: Load, count: int) -> list[float | None]:
    """Random gaps, stretched so that their mean is exact: else the seed would move the rate."""
    if load.request_rate is None:
        return [None] * count
    chance = random.Random(f"{load.seed} arrivals")
    gaps = [chance.gammavariate(load.burstiness, 1) for _ in range(count - 1)]
    scale = len(gaps) / load.request_rate / (sum(gaps) or 1)
    return [scale * at for at in accumulate(gaps, initial=0.0)]


def _trace_phase(load: Load, trace: str, salt: int) -> Phase:
    path = Path(trace)
    changed = tuple(file.stat().st_mtime_ns for file in trace_files(path) if file.exists())
    recorded = _read(path, path.absolute(), changed)[: load.requests]
    conversations = tuple(_faster(conversation, load.trace_speed) for conversation in recorded)
    count, span = len(conversations), conversations[-1].at
    if span is None:
        tickets = load.requests or (None if load.duration_seconds else count)
        conc: int | None = min(load.conc or count, tickets or load.conc or count)
    else:
        tickets = None if load.duration_seconds and not load.requests else count
        conc = load.conc and min(load.conc, tickets or load.conc)
    return Phase(
        conversations=conversations,
        tickets=tickets,
        conc=conc,
        salt=salt,
        block_salt=salt,
        duration=load.duration_seconds,
        # The next lap follows after a mean gap, or a second later for a trace of one instant.
        lap_seconds=span * count / (count - 1) if span else 1.0,
    )


@lru_cache(maxsize=1)
def _read(path: Path, *_identity: object) -> tuple[Conversation, ...]:
    return read_trace(path)


def _faster(conversation: Conversation, speed: float) -> Conversation:
    turns = tuple(replace(turn, wait=turn.wait / speed) for turn in conversation.turns)
    return replace(conversation, turns=turns, at=conversation.at and conversation.at / speed)
