"""Tells a hung server from a slow one, sooner than the stall timeout can. Pure.

That timeout must allow for the slowest first token of any engine. But in a closed loop of fixed
lengths, the waits between replies so far show how long the next can take.
"""

from dataclasses import dataclass

_SHORTEST_S = 60
_TIMES_THE_LONGEST = 10


@dataclass(slots=True)
class Pulse:
    last: float  # When a reply last ended, or else when the load began.
    _longest: float | None = None
    _seen: tuple[str, int] = ("", 0)

    def note(self, phase: str, done: int, now: float) -> None:
        if (phase, done) != self._seen:
            if done:
                self._longest = max(self._longest or 0, now - self.last)
            self.last, self._seen = now, (phase, done)

    def has_stopped(self, now: float) -> str | None:
        """Why the server is taken for hung, if it is."""
        silence = now - self.last
        if self._longest is None or silence < max(_SHORTEST_S, _TIMES_THE_LONGEST * self._longest):
            return None
        return (
            f"The server hangs: no reply has ended for {silence:,.0f} s, and the longest wait "
            f"before was {self._longest:.1f} s. If it is only slow, set --stall-timeout."
        )
