"""Follows a load from the caller's process: tells its progress, and halts it when need be."""

import math
import re
import time
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from tokendyno.load.failures import cause_of
from tokendyno.load.phases import Phase
from tokendyno.load.records import Progress
from tokendyno.load.spec import Load
from tokendyno.load.timing.entries import RequestEntry
from tokendyno.load.timing.processes import Halt

WARM_UP, MEASURING = "warm-up", "measuring"
INTERRUPTED, HANG = "interrupted", "hang"
_PROGRESS_SECONDS = 0.2
_CLOCK_STEP = 0.005
_PATIENCE = 2.0  # Seconds of nothing but failures.
_TIMES_THE_LONGEST = 10
# What fails the very first request in one of these ways will fail the rest.
_LASTING = re.compile(r"connect|tls|unknown-model|max-tokens|not-streamed|http-(3..|40[1345])")


class Monitor:
    def __init__(
        self,
        load: Load,
        progress: Callable[[Progress], None] | None,
        stop: Callable[[], str | None] | None,
        hang_seconds: float | None,
    ) -> None:
        self._load, self._progress, self._stop = load, progress, stop
        self._hang_seconds = hang_seconds
        steady = not (load.data or load.request_rate)
        self._silence = Silence(hang_seconds if hang_seconds and steady else math.inf)

    def begin(self, name: str, phase: Phase) -> None:
        now = time.monotonic()
        self._state = Progress(phase=name, done=0, failed=0, total=phase.requests)
        self._told = 0.0
        self._streak = _Streak(self._load, phase, now, ends_on_stall=bool(self._hang_seconds))
        self._silence.begin(now)
        self._offset = _clock_offset()

    def look(self, entries: list[RequestEntry], pulse: int) -> None:
        now, state = time.monotonic(), self._state
        failed = sum(entry.failure is not None for entry in entries)
        state = replace(state, done=state.done + len(entries), failed=state.failed + failed)
        self._state = state
        ended, measuring = state.done == state.total, state.phase == MEASURING
        if self._progress and (ended or now - self._told >= _PROGRESS_SECONDS):
            self._told = now
            self._progress(state)
        if self._stop and (why := self._stop()):
            raise Halt(INTERRUPTED, why)
        if self._streak.hopeless(entries, now) and not (ended and measuring):
            when = "before its end" if measuring else "in its warm-up"
            raise Halt("gave-up", f"The load was given up {when}, as every request was failing.")
        if why := self._silence.hang(now, pulse, replied=failed < len(entries)):
            raise Halt(HANG, why)
        # The kernel stamps arrivals by the wall clock, so it must run evenly.
        if measuring and abs(step := _clock_offset() - self._offset) > _CLOCK_STEP:
            raise Halt(
                "clock-step",
                f"The system clock jumped by {step * 1000:,.0f} ms. It was set, or the machine "
                "slept. Measure again.",
            )


class _Streak:
    """The failures since the last success."""

    def __init__(self, load: Load, phase: Phase, now: float, *, ends_on_stall: bool) -> None:
        self._enough = max(2 * (phase.conc or 0), 32, load.max_failed * (phase.requests or 0))
        self._stall_seconds = 0.9 * load.stall_timeout_seconds if ends_on_stall else math.inf
        self._since = now
        self._length = 0
        self._stalled = self._doomed = False

    def hopeless(self, entries: Iterable[RequestEntry], now: float) -> bool:
        for entry in entries:
            cause = cause_of(entry)
            if cause is None:
                self._since, self._length = now, 0
                self._stalled = self._doomed = False
            elif cause != "too-long":  # The next prompt may be shorter.
                self._length += 1
                self._stalled |= cause == "stall"
                self._doomed |= entry.ticket == entry.turn == 0 and bool(_LASTING.match(cause))
        enough = self._doomed or self._length > self._enough
        hung = self._stalled and now - self._since > self._stall_seconds
        return hung or (enough and now - self._since > _PATIENCE)


class Silence:
    """Tells a hung server from a slow one, sooner than the stall timeout can.

    That timeout must allow for an engine that compiles kernels on its first requests. But once a
    closed loop has had replies, the waits for them show how long a silence can be.
    """

    def __init__(self, shortest: float) -> None:
        self._shortest = shortest
        self._longest_wait: float | None = None
        self._replied = self._heard = 0.0
        self._pulse = 0

    def begin(self, now: float) -> None:
        self._replied = self._heard = now

    def hang(self, now: float, pulse: int, *, replied: bool) -> str | None:
        """Why the server is taken for hung, if it is. `pulse` changes while tokens arrive."""
        if replied:
            self._longest_wait = max(self._longest_wait or 0, now - self._replied)
            self._replied = now
        if replied or pulse != self._pulse:
            self._heard, self._pulse = now, pulse
        silence, wait = now - self._heard, self._longest_wait
        if wait is None or silence < max(self._shortest, _TIMES_THE_LONGEST * wait):
            return None
        return (
            f"The server hangs: no token has come for {silence:,.0f} s, and the longest wait for "
            f"a reply before was {wait:.1f} s. If it is only slow, set --stall-timeout."
        )


def _clock_offset() -> float:
    """A pause between the two readings can only lower it, so the highest of a few is true."""
    return max(time.time() - time.monotonic() for _ in range(5))
