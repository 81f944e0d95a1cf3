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
_HICCUP = 0.025  # Any machine pauses for this long, so a short measurement is not lost for it.
# Replies that end together are followed up one at a time, which spreads them out for good. Like
# the ramp, that is part of any closed loop. These are the most seconds that it may take a stream.
_STAGGER = 80e-6
_OFF_SCHEDULE_SECONDS, _OFF_SCHEDULE_SHARE = 0.05, 0.05
_FIX = "Give the client cores of its own, or spread the load with --workers."


class Lag(NamedTuple):
    ttft: float  # Seconds.
    ttft_share: float
    tpot_share: float
    idle: float  # Seconds by which the measurement was drawn out.
    stagger: float  # Those of them that are part of any closed loop.
    cpu_wait: float  # Those lost because the client was waiting for a CPU.
    duration: float
    off_schedule_share: float  # Of requests, in an open loop.
    blurred_share: float  # Of chunks.
    cpu_share: float | None  # Of a core, in the busiest timing process.

    def costly(self, seconds: float, share: float = RATE_SHARE) -> bool:
        return seconds > max(share * self.duration, _HICCUP)

    @property
    def limiting(self) -> bool:
        """The price of reading counts towards the bound, provided that much of the cost is not."""
        return self.costly(self.idle - self.stagger) and self.costly(self.cpu_wait, RATE_SHARE / 2)

    def figures(self) -> Figures:
        return {
            "client_ttft_lag_ms": in_ms(self.ttft),
            "client_tpot_lag_share": self.tpot_share,
            "client_throughput_lag_share": self.idle / self.duration if self.idle else 0.0,
            "client_cpu_share": self.cpu_share,
        }


def lag_of(raw: Raw) -> Lag:
    done, scheduled = raw.completed, raw.phase.scheduled
    ttft = percentile(sample.ttft for sample in done) or 0.0
    soonest = percentile(_soonest_ttft(sample, scheduled) for sample in done) or 0.0
    off_schedule = sum(sample.entry.late > _OFF_SCHEDULE_SECONDS for sample in raw.samples)
    chunks = sum(sample.entry.chunks for sample in done)
    stagger = _stagger_seconds(raw)
    return Lag(
        ttft=ttft - soonest,
        ttft_share=(ttft - soonest) / max(soonest, 1e-9),
        tpot_share=_tpot_share([s for s in done if s.entry.chunks > 1 and s.output_tokens > 1]),
        idle=_idle_seconds(raw, 0.0),
        stagger=stagger,
        cpu_wait=_idle_seconds(raw, _RESOLUTION) - stagger,
        duration=raw.duration,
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
    steps = floats(sample.output_tokens - 1 for sample in samples)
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


def _stagger_seconds(raw: Raw) -> float:
    """Only the second wave of a closed loop has it, so lag in any other cannot pass for it."""
    conc = raw.phase.conc
    if raw.phase.scheduled or not conc:
        return 0.0
    entries = (sample.entry for sample in raw.samples)
    late = sum(entry.late for entry in entries if entry.ticket // conc == 1 and entry.turn == 0)
    return min(late / conc, _STAGGER * conc / max(len(raw.cpu_seconds), 1))


def _idle_seconds(raw: Raw, excused: float) -> float:
    """How much longer the measurement took for the client, beyond `excused` for each request."""
    entries, phase = [sample.entry for sample in raw.samples], raw.phase
    if not raw.completed:
        return 0.0

    def late(entry: RequestEntry) -> float:
        return max(0.0, min(entry.late, entry.sent - raw.started) - excused)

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
    if lag.limiting:
        moved.append(f"could have moved throughput by {lag.idle / lag.duration:.1%}")
    if lag.off_schedule_share > _OFF_SCHEDULE_SHARE:
        moved.append(f"put {lag.off_schedule_share:.0%} of requests over 50 ms behind schedule")
    if moved:
        message = f"The client's own lag {', and '.join(moved)}. It was short of CPU. {_FIX}"
        yield Notice("client-limited", message)


def lag_warnings(lag: Lag) -> Iterator[Notice]:
    if lag.cpu_share and lag.cpu_share > 0.8:
        yield Notice(
            "client-cpu",
            f"A timing process used {lag.cpu_share:.0%} of a core, so it is near its limit. {_FIX}",
        )
    if lag.costly(lag.idle) and not lag.limiting:
        yield Notice(
            "client-turnaround",
            f"{lag.idle / lag.duration:.1%} of the time passed between replies and the next "
            "requests, which lowers throughput. Replies are very short, or few for the "
            "concurrency: ask for longer outputs or more requests.",
        )
    if lag.blurred_share > 0.01:
        yield Notice(
            "client-lag",
            f"{lag.blurred_share:.0%} of chunks were read late and together, which blurs ITL and "
            f"the tails of other figures. The client was kept from its core at times. {_FIX}",
        )
