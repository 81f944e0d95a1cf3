"""Judges what the server did: the reasons that make a measurement invalid, and the warnings."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from tokendyno.load.failures import advice
from tokendyno.load.figures.freezes import freeze_warning
from tokendyno.load.figures.metrics import Figures, Raw, percentile
from tokendyno.load.figures.samples import Sample
from tokendyno.load.records import Request
from tokendyno.load.spec import wants_whole_output
from tokendyno.model.records import Notice

OUTPUT_SHARE, PROMPT_SHARE, PROMPT_TOKENS = 0.01, 0.02, 3
_UNKNOWN_TEMPLATE = 100  # The most tokens that a server's own template is taken to add.
_TOGETHER = 50e-6  # Chunks this close were sent, or passed on, at once.
_WORTH_STREAMING = 8  # Tokens. An engine may bundle fewer in one chunk.
_PROMPT_FIX = (
    "The tokenizer or the chat template may not be the server's, or the server cuts prompts. "
    "Check --tokenizer and the server's context length."
)


def reasons(raw: Raw, requests: list[Request], url: str) -> Iterator[Notice]:
    failed = [request for request in requests if request.failure]
    if failed and (len(failed) > raw.load.max_failed * len(requests) or not raw.completed):
        yield Notice("failed-requests", _failure_message(failed, len(requests), url))
    elif (share := _stalled_share(raw)) > raw.load.max_failed:
        lost = f"Stalled ones took {share:.0%} of the streams' time, so the load was lighter."
        yield Notice("failed-requests", f"{_failure_message(failed, len(requests), url)} {lost}")
    yield from _output_reasons(raw)
    yield from _buffering(raw)
    yield from _uncounted(raw)
    if (counted := _counted_prompts(raw)) and _prompt_error(counted) > _prompt_margin(counted):
        yield Notice("prompt-length", f"{_prompt_difference(counted)} {_PROMPT_FIX}")


def warnings(raw: Raw, requests: list[Request], url: str, found: Figures) -> Iterator[Notice]:
    if failed := [request for request in requests if request.failure]:
        yield Notice("failed-requests", _failure_message(failed, len(requests), url))
    if (counted := _counted_prompts(raw)) and _prompt_error(counted):
        yield Notice("prompt-length", f"{_prompt_difference(counted)} {_PROMPT_FIX}")
    if unknown := sum(sample.entry.output_tokens is None for sample in raw.completed):
        yield Notice(
            "estimated-tokens",
            f"{unknown} replies had no usage, so their tokens are estimated with the tokenizer. "
            "The server or a proxy ignores stream_options.include_usage: turn it on there.",
        )
    yield from _first_chunk_warning(found)
    yield from _hidden_warning(raw)
    yield from freeze_warning(raw)
    yield from _pacing_warnings(raw)


def _failure_message(failed: list[Request], total: int, url: str) -> str:
    lines = [f"{len(failed)} of {total} requests to {url} failed."]
    examples = {request.failure: request.error for request in reversed(failed)}
    for cause, count in Counter(str(request.failure) for request in failed).most_common(4):
        lines.append(f"{count} with {cause}: {str(examples[cause]).rstrip('.')}. {advice(cause)}")
    return " ".join(lines)


def _stalled_share(raw: Raw) -> float:
    """In a closed loop, one stalled request can take a stream away for the whole measurement."""
    stalled = [sample.entry for sample in raw.samples if sample.failure == "stall"]
    if not (stalled and raw.phase.conc) or raw.phase.scheduled:
        return 0.0
    seconds = sum(min(entry.ended, raw.finished) - entry.sent for entry in stalled)
    return seconds / (raw.phase.conc * raw.duration)


def _output_reasons(raw: Raw) -> Iterator[Notice]:
    done = raw.completed
    asked = sum(sample.turn.output_tokens for sample in done)
    excess = [sample.output_tokens - sample.turn.output_tokens for sample in done]
    short, over = -sum(min(tokens, 0) for tokens in excess), sum(max(t, 0) for t in excess)
    if wants_whole_output(raw.load) and short > OUTPUT_SHARE * asked:
        cut = any(
            s.entry.finish == "length" and s.output_tokens < s.turn.output_tokens for s in done
        )
        cause = (
            "The server's context may be too small for prompt and output: give it a longer one."
            if cut
            else "The server may not honour ignore_eos: check that it and any proxy support it."
        )
        yield Notice(
            "short-output",
            f"Outputs fell {short / asked:.1%} short of the {asked:,} tokens asked for. {cause}",
        )
    fix = "The server may ignore max_tokens: check it and any proxy before it."
    if runaways := sum(sample.failure == "runaway" for sample in raw.samples):
        yield Notice("long-output", f"{runaways} replies ran on until they were cut off. {fix}")
    elif over > OUTPUT_SHARE * asked:
        message = f"Outputs ran {over / asked:.1%} over the {asked:,} tokens asked for. {fix}"
        yield Notice("long-output", message)


def _counted_prompts(raw: Raw) -> list[Sample]:
    """Those that both sides have counted. What only the server adds is no difference."""
    counted = [s for s in raw.completed if s.entry.prompt_tokens and s.turn.prompt_tokens]
    most = math.inf if raw.load.images else 0 if raw.sent.is_exact else _UNKNOWN_TEMPLATE
    return [s for s in counted if not 0 < s.input_tokens - s.turn.prompt_tokens <= most]


def _uncounted(raw: Raw) -> Iterator[Notice]:
    unknown = (s for s in raw.completed if raw.load.images or not s.turn.prompt_tokens)
    if lacking := sum(not (s.entry.prompt_tokens and s.entry.output_tokens) for s in unknown):
        yield Notice(
            "no-usage",
            f"{lacking} replies had no usage, and only the server can count real text and images. "
            "It or a proxy ignores stream_options.include_usage: turn it on there.",
        )


def _prompt_error(samples: list[Sample]) -> int:
    return sum(abs(sample.input_tokens - sample.turn.prompt_tokens) for sample in samples)


def _prompt_margin(samples: list[Sample]) -> float:
    meant = sum(sample.turn.prompt_tokens for sample in samples)
    return max(PROMPT_SHARE * meant, PROMPT_TOKENS * len(samples))


def _prompt_difference(samples: list[Sample]) -> str:
    counted = sum(sample.input_tokens for sample in samples) / len(samples)
    meant = sum(sample.turn.prompt_tokens for sample in samples) / len(samples)
    return f"The server counted {counted:,.1f} tokens in a mean prompt, for {meant:,.1f} meant."


def _first_chunk_warning(found: Figures) -> Iterator[Notice]:
    tpot, later = found["median_tpot_ms"], found.get("median_tpot_after_first_chunk_ms")
    if tpot and later and later > tpot * 1.01:
        yield Notice(
            "first-chunk",
            f"First chunks hold several tokens, so median TPOT reads {tpot:.2f} ms, and "
            f"{later:.2f} ms without them. The server bundles tokens: lower its stream interval, "
            "or compare median_tpot_after_first_chunk_ms.",
        )


def _hidden_warning(raw: Raw) -> Iterator[Notice]:
    if hidden := sum(sample.hidden_tokens for sample in raw.completed):
        share = hidden / sum(sample.output_tokens for sample in raw.completed)
        yield Notice(
            "hidden-tokens",
            f"{share:.0%} of the tokens that the server counted were never streamed, as with "
            "hidden reasoning. They count towards throughput, and TPOT is that of the others.",
        )


def _buffering(raw: Raw) -> Iterator[Notice]:
    done = raw.completed
    gaps = sum(len(sample.gaps) for sample in done)
    together = sum(int(np.count_nonzero(s.gaps < _TOGETHER)) - s.entry.blurred for s in done)
    # A whole reply in one chunk is the same thing.
    whole = sum(
        s.timed_tokens for s in done if not len(s.gaps) and s.timed_tokens >= _WORTH_STREAMING
    )
    if (share := (together + whole) / max(gaps + whole, 1)) > 0.8:
        yield Notice(
            "buffered",
            f"{share:.0%} of tokens arrived together with the one before, so TTFT, TPOT "
            "and ITL are not the engine's. A proxy may be buffering the stream: measure the "
            "engine's own port, or turn buffering off (nginx: proxy_buffering off).",
        )


def _pacing_warnings(raw: Raw) -> Iterator[Notice]:
    entries = [sample.entry for sample in raw.completed]
    delay = percentile((entry.due and entry.sent - entry.due for entry in entries), 95)
    if delay and delay > 0.02:
        held = percentile((e.due and e.sent - e.due - e.late - e.connecting for e in entries), 95)
        cause = (
            "They waited for earlier ones to end: raise --max-concurrency, or lower the rate."
            if held and held > delay / 2
            else "They waited for the client or for a connection: give it a free core nearby."
        )
        yield Notice(
            "behind-schedule",
            f"Arrivals did not keep their schedule: 5% left over {delay * 1000:,.0f} ms late. "
            f"{cause} The figures named from_due include the wait.",
        )
    conc, connecting = raw.phase.conc, sum(entry.connecting for entry in entries)
    if conc and not raw.phase.scheduled and connecting > 0.02 * conc * raw.duration:
        yield Notice(
            "slow-connections",
            f"Opening connections took {connecting / conc / raw.duration:.0%} of the time, "
            "which lowers throughput. The server is far or slow to accept: measure from nearer.",
        )
