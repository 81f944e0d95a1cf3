"""Finds a time in which the whole server stood still.

Silence alone shows nothing, since a long prefill stops every stream too. But a prefill comes
again with each wave of requests. So a freeze is a silence far longer than those that recur.
"""

from collections.abc import Iterator

import numpy as np

from tokendyno.load.figures.metrics import Raw, floats
from tokendyno.load.figures.samples import Floats
from tokendyno.load.records import FROZE
from tokendyno.model.records import Notice

_LEAST_SECONDS, _LEAST_SHARE = 1.0, 0.02
_TIMES_USUAL = 3
_TICK = 0.01  # Seconds. Times are sorted into ticks, so that millions of tokens take no room.


def freeze_warning(raw: Raw) -> Iterator[Notice]:
    if not raw.completed or len(raw.completed) < len(raw.samples):
        return  # What a failed request was sent is unknown, and its failure is named anyway.
    starts, lengths = _silences(raw)
    if not len(lengths):
        return
    prompts = floats(sample.input_tokens for sample in raw.completed)
    at_once = raw.phase.conc or len(prompts)
    waves = len(prompts) // at_once
    recurring = np.sort(lengths)[::-1][min(max(waves // 2, 1), len(lengths) - 1)]
    usual = _TIMES_USUAL * recurring * prompts.max() / max(float(np.median(prompts)), 1)
    # The first wave's prompts arrive together, so nothing may come until all are read.
    opening = raw.phase.conc or 1
    excused = np.where(starts < _TICK, usual * opening, usual)
    frozen = lengths > np.maximum(excused, max(_LEAST_SECONDS, _LEAST_SHARE * raw.duration))
    frozen &= (starts >= _TICK) | (waves > 1)  # With one wave, nothing shows what is usual.
    if frozen.any():
        yield Notice(
            FROZE,
            f"The server sent no token for {lengths[frozen].sum():.1f} s of {raw.duration:.1f} s, "
            f"from {starts[frozen][0]:.1f} s into the load. It may have been paused, or been "
            "compiling or collecting garbage: read its log.",
        )


def _silences(raw: Raw) -> tuple[Floats, Floats]:
    """The start and the length of each time in which a request waited and no token came."""

    def ticks(times: Floats) -> np.ndarray:
        return ((times - raw.started) / _TICK).astype(int).clip(0, size - 1)

    size = int(raw.duration / _TICK) + 2
    heard, waiting = np.zeros(size, bool), np.zeros(size, int)
    for sample in raw.completed:
        times = ticks(sample.first + np.cumsum(np.append(0.0, sample.gaps), dtype=float))
        heard[times] = True
        waiting[ticks(np.array([sample.entry.sent]))] += 1
        waiting[times[-1]] -= 1
    edges = np.diff(((waiting.cumsum() > 0) & ~heard).astype(np.int8), prepend=0, append=0)
    starts, ends = np.flatnonzero(edges > 0), np.flatnonzero(edges < 0)
    return starts * _TICK, (ends - starts) * _TICK
