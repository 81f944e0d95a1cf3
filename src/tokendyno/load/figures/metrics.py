"""The figures of a measurement, from its samples. A figure that does not exist is None."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tokendyno.load.figures.samples import Floats, Sample, in_ms
from tokendyno.load.phases import Phase
from tokendyno.load.spec import Load
from tokendyno.load.spool import Spool

Figures = dict[str, Any]
_PART = 1 << 16  # Values worked on at once, which spares a copy of all.


class Sent(NamedTuple):
    """What is known of the prompts."""

    digest: str | None = None  # Of the trace or the data set.
    warmup: Phase | None = None
    spool: Spool | None = None
    template_tokens: int = 0  # Before a user's first words.
    is_exact: bool = True  # Whether the client knows all that the server counts in a prompt.


class Raw(NamedTuple):
    """A measurement before it is summed up."""

    load: Load
    phase: Phase
    samples: list[Sample]  # In the workload's order.
    completed: list[Sample]
    started: float
    finished: float
    cpu_seconds: list[float]  # Of each timing process.
    sent: Sent = Sent()

    @property
    def duration(self) -> float:
        return self.finished - self.started


def floats(values: Iterable[float | None]) -> Floats:
    return np.array([value for value in values if value is not None], dtype=float)


def percentiles(values: Floats, ranks: Sequence[float]) -> list[float]:
    """It reorders the values in place, as there may be millions."""
    return list(map(float, np.percentile(values, ranks, overwrite_input=True)))


def percentile(values: Iterable[float | None], rank: float = 50) -> float | None:
    found = floats(values)
    return percentiles(found, [rank])[0] if len(found) else None


def figures(raw: Raw) -> Figures:
    return _counts(raw) | _throughput(raw) | _latency(raw) | _schedule(raw)


def _spread(name: str, seconds: Floats, ranks: Sequence[float]) -> Figures:
    names = ["mean", "std", "median", *(f"p{rank:g}" for rank in ranks)]
    values: Sequence[float | None] = [None] * len(names)
    if len(seconds):
        mean = float(seconds.mean(dtype=float))
        parts = np.array_split(seconds, len(seconds) // _PART + 1)
        squares = sum(float(np.square(part.astype(float) - mean).sum()) for part in parts)
        values = [mean, (squares / len(seconds)) ** 0.5, *percentiles(seconds, [50, *ranks])]
    return {f"{stat}_{name}_ms": in_ms(value) for stat, value in zip(names, values, strict=True)}


def _counts(raw: Raw) -> Figures:
    done = raw.completed
    inputs, outputs = sum(s.input_tokens for s in done), sum(s.output_tokens for s in done)
    cached = [s.entry.cached_tokens for s in done if s.entry.cached_tokens is not None]
    return {
        "duration": raw.duration,
        "benchmark_start_time_unix": raw.started,
        "benchmark_end_time_unix": raw.finished,
        "completed": len(done),
        "failed": len(raw.samples) - len(done),
        "failures": dict(Counter(s.failure for s in raw.samples if s.failure).most_common()),
        "rate_limited": sum(sample.failure == "http-429" for sample in raw.samples),
        "total_input_tokens": inputs,
        "total_output_tokens": outputs,
        "total_cached_tokens": sum(cached) if cached else None,
        "prefix_hit_rate": sum(cached) / inputs if cached and inputs else None,
        "tokens_estimated": any(s.entry.output_tokens is None for s in done),
        "tokens_per_chunk": outputs / sum(s.entry.chunks for s in done) if done else None,
        "peak_concurrency": _peak(raw.samples),
    }


def _peak(samples: list[Sample]) -> int:
    changes = [(s.entry.sent, 1) for s in samples] + [(s.entry.ended, -1) for s in samples]
    return int(np.cumsum([0, *(step for _, step in sorted(changes))]).max())


def _throughput(raw: Raw) -> Figures:
    done = raw.completed

    def rate(count: float) -> float | None:
        return count / raw.duration if done and raw.duration > 0 else None

    inputs, outputs = sum(s.input_tokens for s in done), sum(s.output_tokens for s in done)
    limits = raw.load.goodput_ms.items()
    good = sum(all((getattr(s, name) or 0) * 1000 <= ms for name, ms in limits) for s in done)
    goodput = rate(good) if limits else None
    return {
        "request_throughput": rate(len(done)),
        "request_goodput:": goodput,  # The colon is in benchmark_serving.py's key.
        "request_goodput": goodput,
        "input_throughput": rate(inputs),
        "output_throughput": rate(outputs),
        "total_token_throughput": rate(inputs + outputs),
        "steady_output_throughput": _steady_rate(raw),
    }


def _steady_rate(raw: Raw) -> float | None:
    """Output tokens a second, from the end of the first reply to the start of the last request."""
    if not raw.completed:
        return None
    start = min(sample.entry.ended for sample in raw.completed)
    end = max(sample.entry.sent for sample in raw.samples)
    if end - start < raw.duration / 5:
        return None
    tokens = 0.0
    for sample in raw.completed:
        if start < sample.first and sample.last <= end:
            tokens += sample.output_tokens
        elif start < sample.last and sample.first <= end:
            times = sample.first + np.cumsum(sample.gaps, dtype=float)
            later = np.count_nonzero((times > start) & (times <= end)) / len(times)
            tokens += later * (sample.output_tokens - sample.first_chunk_tokens)
            tokens += sample.first_chunk_tokens * (start < sample.first)
    return float(tokens / (end - start))


def _latency(raw: Raw) -> Figures:
    done, ranks = raw.completed, raw.load.percentiles
    tpots = floats(sample.tpot for sample in done)
    gaps = np.concatenate([np.empty(0, np.float32), *(sample.gaps for sample in done)])
    tpot = _spread("tpot", tpots, ranks)
    rates = {
        key.replace("tpot_ms", "intvty"): 1000 / ms if ms else None for key, ms in tpot.items()
    }
    rates["std_intvty"] = float((1 / tpots).std()) if len(tpots) else None
    found = _spread("ttft", floats(sample.ttft for sample in done), ranks) | tpot
    found |= _spread("itl", gaps, ranks)
    found |= _spread("e2el", floats(sample.e2el for sample in done), ranks) | rates
    if any(sample.first_chunk_tokens > 1 for sample in done):
        later = floats(sample.tpot_after_first_chunk for sample in done)
        found |= _spread("tpot_after_first_chunk", later, ranks)
    return found


def _schedule(raw: Raw) -> Figures:
    """In an open loop, latency as a user who arrived on time would feel it."""
    if not raw.phase.scheduled:
        return {}
    ranks = raw.load.percentiles
    timed = [(s, s.entry.due) for s in raw.completed if s.entry.due is not None]
    delays = floats(s.entry.due and s.entry.sent - s.entry.due for s in raw.samples)
    return (
        _spread("send_delay", delays, ranks)
        | _spread("ttft_from_due", floats(s.first - due for s, due in timed), ranks)
        | _spread("e2el_from_due", floats(s.last - due for s, due in timed), ranks)
    )


def gap_quantiles(raw: Raw) -> tuple[float, ...]:
    """ITL in milliseconds at each tenth of a percentile, from which any other can be read."""
    gaps = np.concatenate([np.empty(0, np.float32), *(sample.gaps for sample in raw.completed)])
    found = percentiles(gaps, [rank / 10 for rank in range(1001)]) if len(gaps) else []
    return tuple(round(1000 * seconds, 4) for seconds in found)
