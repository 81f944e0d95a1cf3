"""Follows a phase from the caller's process: reports its progress, and halts it when need be."""

import time
from collections.abc import Callable

from tokendyno.load.crew import Halt
from tokendyno.load.exchange import Entry
from tokendyno.load.failures import Streak
from tokendyno.load.records import Progress
from tokendyno.load.script import Phase
from tokendyno.load.spec import Load

WARM_UP, MEASURING = "warm-up", "measuring"
_PROGRESS_SECONDS = 0.2
_CLOCK_STEP = 0.005


class Lookout:
    def __init__(
        self,
        name: str,
        phase: Phase,
        load: Load,
        progress: Callable[[Progress], None] | None,
        stop: Callable[[], str | None] | None,
    ) -> None:
        self._state = Progress(name, 0, 0, phase.requests)
        self._progress, self._stop = progress, stop
        self._told = 0.0
        self._streak = Streak(load, phase, time.monotonic())
        self._offset = _clock_offset()

    def __call__(self, entries: list[Entry]) -> None:
        now, state = time.monotonic(), self._state
        failed = state.failed + sum(entry.failure is not None for entry in entries)
        self._state = state = state._replace(done=state.done + len(entries), failed=failed)
        ended, measuring = state.done == state.total, state.phase == MEASURING
        if self._progress and (ended or now - self._told >= _PROGRESS_SECONDS):
            self._told = now
            self._progress(state)
        if self._stop and (why := self._stop()):
            raise Halt("interrupted", why)
        if self._streak.hopeless(entries, now) and not (ended and measuring):
            when = "before its end" if measuring else "in its warm-up"
            raise Halt("gave-up", f"The load was given up {when}, as every request was failing.")
        # The kernel stamps arrivals by the wall clock, so it must run evenly.
        if measuring and abs(step := _clock_offset() - self._offset) > _CLOCK_STEP:
            raise Halt(
                "clock-step",
                f"The system clock jumped by {step * 1000:,.0f} ms. It was set, or the machine "
                "slept. Measure again.",
            )


def _clock_offset() -> float:
    """A pause between the two readings can only lower it, so the highest of a few is true."""
    return max(time.time() - time.monotonic() for _ in range(5))
