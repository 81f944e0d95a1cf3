"""Turns a load into its phases: lengths and arrivals from the seed, or from a file."""

import math
import random
from collections.abc import Iterator
from itertools import accumulate, islice

from tokendyno.base.errors import InputError
from tokendyno.load.phases import Conversation, IdRanges, Phase, Turn
from tokendyno.load.recorded import recorded_for
from tokendyno.load.spec import Load, length_range
from tokendyno.model.lengths import lengths_of

DEFAULT_REQUESTS = 1000


def phases_of(load: Load, salt: int, shortest: int = 1) -> tuple[Phase | None, Phase]:
    """The warm-up, if there is one, and the measurement. No drawn prompt is under `shortest`."""
    measured = _trace_phase(load, salt) if load.trace else _paced_phase(load, salt, shortest)
    if not load.warmup:
        return None, measured
    alone = (each for whole in measured.conversations for each in _openings(whole, load))
    warmup = Phase(
        conversations=tuple(islice(alone, load.warmup)),
        tickets=load.warmup,
        conc=min(load.conc or load.warmup, load.warmup),
        salt=salt + 1,
        block_salt=salt,
        shares_laps=True,
    )
    return warmup, measured


def _openings(whole: Conversation, load: Load) -> Iterator[Conversation]:
    """Requests that stand alone. They share a prefix that was asked for, and nothing recorded."""
    for turn in whole.turns if whole.wording is None else whole.turns[:1]:
        alone = Turn(turn.prompt_tokens, turn.output_tokens, () if load.data else turn.id_ranges)
        yield Conversation((alone,), block=whole.block, wording=whole.wording)


def check_room(load: Load, phase: Phase, overhead: int) -> None:
    """Every prompt needs a word of its own beside the tokens that the server adds."""
    turns = (turn for each in phase.conversations for turn in each.turns if turn.prompt_tokens)
    if load.trace:
        shortest = min(turns, key=lambda turn: turn.prompt_tokens)
        length, what = shortest.prompt_tokens, f"The prompt of {shortest.name}"
        fix = "Remove it from the trace, or measure without the chat template."
    elif load.input_lengths:
        length, what, fix = load.isl, "The longest prompt", "Raise --random-input-len."
    else:
        length, what = length_range(load, load.isl)[0], "The shortest prompt"
        fix = "Raise --random-input-len or --random-range-ratio."
    if length <= overhead:
        raise InputError(
            f"{what} has {length} tokens, which leaves no room beside the {overhead} that special "
            f"tokens and the chat template take. {fix}"
        )


def _paced_phase(load: Load, salt: int, shortest: int) -> Phase:
    """Random prompts or a data set, in a closed loop or at a rate."""
    rate, seconds = load.request_rate, load.duration_seconds
    arriving = max(math.ceil(rate * seconds), 2) if rate and seconds else None
    if load.dataset:
        conversations = recorded_for(load).conversations
    else:
        conversations = _drawn(load, load.requests or arriving or DEFAULT_REQUESTS, shortest)
    tickets = load.requests or (None if seconds else len(conversations))
    count = tickets or arriving or max(len(conversations), load.conc or 0)
    return Phase(
        conversations=conversations,
        tickets=tickets,
        conc=None if rate and not load.conc else min(load.conc or count, count),
        salt=salt,
        block_salt=salt,
        duration=seconds,
        arrivals=_arrivals(load, rate, count) if rate else (),
        lap_seconds=count / rate if rate else 0.0,
        shares_laps=not load.dataset,
    )


def _drawn(load: Load, count: int, shortest: int) -> list[Conversation]:
    drawn = zip(
        _lengths(load, "input", load.isl, load.input_lengths, shortest),
        _lengths(load, "output", load.osl, load.output_lengths, 1),
        _prefixes(load),
        strict=False,
    )
    return [
        Conversation((Turn(load.prefix_len + prompt, output, prefix),), block=load.prefix_len)
        for prompt, output, prefix in islice(drawn, count)
    ]


def _lengths(load: Load, stream: str, length: int, shape: str | None, floor: int) -> Iterator[int]:
    """Each stream has a generator of its own, so that one setting never moves another's draws."""
    chance = random.Random(f"{load.seed} {stream}")
    least, most = length_range(load, length)
    draw = lengths_of(shape).draw if shape else None
    while True:
        if draw:
            yield min(max(round(draw(chance)), floor), most)
        else:
            yield least + int(chance.random() * (most - least + 1))


def _prefixes(load: Load) -> Iterator[IdRanges]:
    """The whole pool in a new order, again and again, so that each is used as often."""
    chance = random.Random(f"{load.seed} prefixes")
    while True:
        for number in chance.sample(range(load.prefix_count), load.prefix_count):
            yield ((number, number + 1),) if load.prefix_len else ()


def _arrivals(load: Load, rate: float, count: int) -> list[float]:
    """Random gaps, stretched so that their mean is exact: else the seed would move the rate."""
    chance = random.Random(f"{load.seed} arrivals")
    gaps = [chance.gammavariate(load.burstiness, 1) for _ in range(count - 1)]
    scale = len(gaps) / rate / (sum(gaps) or 1)
    return [scale * at for at in accumulate(gaps, initial=0.0)]


def _trace_phase(load: Load, salt: int) -> Phase:
    conversations = recorded_for(load).conversations[: load.requests]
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
        arrivals=[each.at for each in conversations if each.at is not None],
        # The next lap follows after a mean gap, or a second later for a trace of one instant.
        lap_seconds=span * count / (count - 1) if span else 1.0,
    )
