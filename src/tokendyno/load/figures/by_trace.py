"""The figures of a trace or a data set: latency by turn and by context, and what did not fit."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from tokendyno.base.words import counted, listed
from tokendyno.load.figures.metrics import Figures, Raw, percentile
from tokendyno.load.figures.samples import Sample, in_ms
from tokendyno.load.figures.verdict import PROMPT_SHARE, PROMPT_TOKENS
from tokendyno.model.records import Notice


def trace_figures(raw: Raw) -> Figures:
    done = raw.completed
    too_long = [sample.turn.name for sample in raw.samples if _too_long(sample)]
    return {
        "too_long": len(too_long),
        "too_long_turns": list(dict.fromkeys(too_long)),
        "by_turn": _grouped([s for s in done if s.turn.number], _turn_group),
        "by_context": _grouped(
            done, lambda s: _doubling(s.turn.prompt_tokens or s.input_tokens, 1024)
        ),
    }


def trace_warnings(found: Figures) -> Iterator[Notice]:
    if names := found["too_long_turns"]:
        yield Notice(
            "too-long",
            f"{counted(found['too_long'], 'request')} did not fit the server's context, and it "
            f"refused or cut: {listed(names)}. Give it a longer context.",
        )


def _too_long(sample: Sample) -> bool:
    """Servers refuse such a turn, or cut its output or its prompt and answer 200."""
    if sample.failure:
        return sample.failure == "too-long"
    turn, told = sample.turn, sample.entry.output_tokens
    lost = turn.prompt_tokens - sample.input_tokens
    output_cut = sample.entry.finish == "length" and told is not None and told < turn.output_tokens
    return output_cut or lost > max(PROMPT_SHARE * turn.prompt_tokens, PROMPT_TOKENS)


def _doubling(value: int, first: int) -> tuple[int, int]:
    """The range that holds a value, among ranges whose ends double from `first`."""
    top = max(first, 1 << (value - 1).bit_length())
    return (1 if top == first else top // 2 + 1), top


def _turn_group(sample: Sample) -> tuple[int, int]:
    number = sample.turn.number or 0
    return (number, number) if number <= 8 else _doubling(number, 8)


def _grouped(samples: list[Sample], group: Callable[[Sample], tuple[int, int]]) -> list[Figures]:
    groups = defaultdict(list)
    for sample in samples:
        groups[group(sample)].append(sample)
    return [
        {
            "from": first,
            "to": last,
            "requests": len(members),
            "median_ttft_ms": in_ms(percentile(s.ttft for s in members)),
            "p90_ttft_ms": in_ms(percentile((s.ttft for s in members), 90)),
            "median_tpot_ms": in_ms(percentile(s.tpot for s in members)),
            "median_e2el_ms": in_ms(percentile(s.e2el for s in members)),
        }
        for (first, last), members in sorted(groups.items())
    ]
