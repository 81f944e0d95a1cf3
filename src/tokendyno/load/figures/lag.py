"""Bounds how far the client's own lag could have moved the figures, and judges that.

A busy client reads late and sends late, and both look like a slow server. The timing loop notes
two things for each request:

- Doubt: how much earlier than its timestamp a token may have arrived. The kernel stamps the last
  packet of a read, so a token that is read together with later ones has their time.
- Lateness: how long after it could have been sent the request was sent.

Each figure is worked out again with all doubt and lateness in the server's favour. The gap to the
figure as measured bounds the client's effect. Where the gap is past a threshold below, the
measurement is `client-limited`, and so invalid. Figures are never corrected by it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from tokendyno.load.figures.metrics import Figures, Raw, floats, percentile, percentiles
from tokendyno.load.figures.samples import Sample, in_ms
from tokendyno.load.timing.entries import RequestEntry
from tokendyno.model.records import Notice

TTFT_SECONDS, TTFT_SHARE, RATE_SHARE = 0.005, 0.05, 0.02
_RESOLUTION = 0.0015  # A doubt below this is the price of reading at all, not lag.
_OFF_SCHEDULE_SECONDS, _OFF_SCHEDULE_SHARE = 0.05, 0.05
_FIX = "Give the client cores of its own, or spread the load with --workers."


class Lag(NamedTuple):
    ttft: float  # Seconds.
    ttft_share: float
    tpot_share: float
    idle_share: float  # Of the measurement's time, by which the client drew it out.
    off_schedule_share: float  # Of requests, in an open loop.
    blurred_share: float  # Of chunks.
    cpu_share: float | None  # Of a core, in the busiest timing process.

    def figures(self) -> Figures:
        return {
            "client_ttft_lag_ms": in_ms(self.ttft),
            "client_tpot_lag_share": self.tpot_share,
            "client_throughput_lag_share": self.idle_share,
            "client_cpu_share": self.cpu_share,
        }


def lag_of(raw: Raw) -> Lag:
    done, scheduled = raw.completed, raw.phase.scheduled
    ttft = percentile(sample.ttft for sample in done) or 0.0
    soonest = percentile(_soonest_ttft(sample, scheduled) for sample in done) or 0.0
    off_schedule = sum(sample.entry.late > _OFF_SCHEDULE_SECONDS for sample in raw.samples)
    chunks = sum(sample.entry.chunks for sample in done)
    return Lag(
        ttft=ttft - soonest,
        ttft_share=(ttft - soonest) / max(soonest, 1e-9),
        tpot_share=_tpot_share([s for s in done if s.entry.chunks > 1 and s.output_tokens > 1]),
        idle_share=_idle_seconds(raw) / raw.duration if done else 0.0,
        off_schedule_share=off_schedule / len(raw.samples) if scheduled and done else 0.0,
        blurred_share=sum(sample.entry.blurred for sample in done) / chunks if done else 0.0,
        cpu_share=max(raw.cpu_seconds) / raw.duration if raw.cpu_seconds and done else None,
    )


def _soonest_ttft(sample: Sample, scheduled: bool) -> float:
    entry = sample.entry
    # In an open loop a late request spoils the latency from when it was due.
    return sample.ttft - entry.first_doubt - entry.sent_doubt - scheduled * entry.late


def _tpot_share(samples: list[Sample]) -> float:
    """How far median TPOT moves if first tokens, or last ones, came as early as they may have."""
    if not samples:
        return 0.0
    spans = floats(sample.last - sample.first for sample in samples)
    steps = floats(sample.timed_tokens - 1 for sample in samples)
    longer = floats(_beyond(sample.entry.first_doubt) for sample in samples)
    tail = _longest_tail(samples)
    shorter = floats(_beyond(max(min(s.entry.last_doubt, tail), s.entry.backlog)) for s in samples)
    seen, most, least = (
        percentiles(seconds.clip(0) / steps, [50])[0]
        for seconds in (spans, spans + longer, spans - shorter)
    )
    return max(1 - seen / most if most else 0.0, min(1.0, (seen - least) / max(least, 1e-9)))


def _longest_tail(samples: list[Sample]) -> float:
    """How long after its last token this server ends a reply, going by those read on time.

    A last token that was read late has the stamp of the reply's end, so it is off by no more.
    """
    on_time = [s for s in samples if s.entry.last_doubt <= _RESOLUTION]
    if len(on_time) < max(3, len(samples) / 10):
        return math.inf
    return percentile((s.entry.ended - s.last + s.entry.last_doubt for s in on_time), 90) or 0.0


def _beyond(doubt: float) -> float:
    return doubt if doubt > _RESOLUTION else 0.0


def _idle_seconds(raw: Raw) -> float:
    """How much longer the measurement took for the client."""
    entries, phase = [sample.entry for sample in raw.samples], raw.phase

    def late(entry: RequestEntry) -> float:
        return max(0.0, min(entry.late, entry.sent - raw.started))

    at_the_end = max(e.ended for e in entries) - max(e.ended - late(e) for e in entries)
    # With a schedule, a late request costs the next nothing, unless that one waits for room.
    queued = [e for e in entries if e.due is None or e.sent - e.late - e.connecting > e.due + 1e-5]
    per_stream = sum(map(late, queued)) / (phase.conc or len(entries))
    return max(at_the_end if phase.scheduled else 0.0, per_stream)


def lag_reasons(lag: Lag) -> Iterator[Notice]:
    moved = []
    if lag.ttft > TTFT_SECONDS and lag.ttft_share > TTFT_SHARE:
        moved.append(f"could have moved median TTFT by {lag.ttft * 1000:.1f} ms")
    if lag.tpot_share > RATE_SHARE:
        moved.append(f"could have moved median TPOT by {lag.tpot_share:.1%}")
    if lag.idle_share > RATE_SHARE:
        moved.append(f"could have moved throughput by {lag.idle_share:.1%}")
    if lag.off_schedule_share > _OFF_SCHEDULE_SHARE:
        moved.append(f"put {lag.off_schedule_share:.0%} of requests over 50 ms behind schedule")
    if moved:
        message = f"The client's own lag {', and '.join(moved)}. {_FIX}"
        short = " If the load is brief, ask for longer outputs or more requests."
        yield Notice("client-limited", message + short * (lag.idle_share > RATE_SHARE))


def lag_warnings(lag: Lag) -> Iterator[Notice]:
    if lag.cpu_share and lag.cpu_share > 0.8:
        yield Notice(
            "client-cpu",
            f"A timing process used {lag.cpu_share:.0%} of a core, so it is near its limit. {_FIX}",
        )
    if lag.blurred_share > 0.01:
        yield Notice(
            "client-lag",
            f"{lag.blurred_share:.0%} of chunks were read late and together, which blurs ITL and "
            f"the tails of other figures. The client was kept from its core at times. {_FIX}",
        )
