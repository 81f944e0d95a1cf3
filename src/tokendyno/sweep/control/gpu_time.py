"""Says where GPU time went, from a job's journal, and what reuse has saved. Pure."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

from tokendyno.model.records import Measurement
from tokendyno.sweep.jobs.events import Began, Booting, Event, Progressed, Tried

KINDS = ("booting", "measuring", "wasted", "saved")


def gpu_seconds(events: Sequence[Event], gpus: int) -> dict[str, float]:
    """Starting and stopping a server count as booting if it gave a valid measurement."""
    events = [event for event in events[:-1] if not isinstance(event, Progressed)] + [*events[-1:]]
    spent = dict.fromkeys(KINDS, 0.0)
    overhead, fruitful = 0.0, False
    for event, following in pairwise(events):
        seconds = (following.at - event.at) * gpus
        if not isinstance(event, Began):
            overhead += seconds
        elif isinstance(following, Tried) and following.failure is None:
            spent["measuring"] += seconds
            fruitful = True
        else:
            spent["wasted"] += seconds
        if isinstance(following, Booting) or following is events[-1]:
            spent["booting" if fruitful else "wasted"] += overhead
            overhead, fruitful = 0.0, False
    return spent


def gpu_seconds_saved(reused: list[Measurement]) -> float:
    """What measuring them again would cost, with each server's boot counted once."""
    boots = {m.provenance.boot: (m.boot_seconds or 0) * m.point.case.gpus for m in reused}
    return sum(boots.values()) + sum((m.finished - m.started) * m.point.case.gpus for m in reused)


def total(parts: Iterable[dict[str, float]]) -> dict[str, float]:
    sums: Counter[str] = Counter()
    for part in parts:
        sums.update(part)
    return {kind: round(float(sums[kind]), 3) for kind in KINDS}
