"""Decides which request goes next, and when. It knows no socket and no clock."""

import heapq
import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from tokendyno.load.phases import Phase

# The first wave leaves one request at a time, which is the ramp. Only a pause this long is lag.
_RAMP_PAUSE = 0.02


class Call(NamedTuple):
    """One request to send."""

    ready: float  # From when nothing but the client held it back.
    ticket: int
    turn: int
    due: float | None  # When the schedule wanted it. None in a closed loop.


class Pacer:
    """One process's share of a phase. `draw` gives the next ticket of the queue that all share."""

    def __init__(
        self, phase: Phase, conc: int | None, origin: float, draw: Callable[[], int]
    ) -> None:
        self._phase, self._origin, self._draw = phase, origin, draw
        self._deadline = origin + (phase.duration or math.inf)
        self._unused = math.inf if conc is None else conc
        self._freed: deque[float] = deque()
        self._calls: list[Call] = []
        self._turns_left: dict[int, int] = {}
        self._next_arrival = self._ramp_seen = origin
        self._ramp_lag = 0.0
        self._drained = conc == 0

    def take(self, now: float) -> Call | None:
        """A request that is ready to go."""
        if now >= self._deadline:
            self._drained = True
            self._calls.clear()
        while not self._calls or self._calls[0].ready > now:
            if not self._may_open() or now < self._next_arrival:
                return None
            self._open(now)
        return heapq.heappop(self._calls)

    def next_time(self) -> float:
        """When `take` will next have something, unless a reply ends first."""
        opening = self._next_arrival if self._may_open() else math.inf
        return min(opening, self._calls[0].ready if self._calls else math.inf)

    def exhausted(self) -> bool:
        return self._drained and not self._calls

    def finished(self, call: Call, at: float) -> None:
        self._turns_left[call.ticket] -= 1
        if self._turns_left[call.ticket]:
            self._follow(call.ticket, call.turn, at, None)
        else:
            del self._turns_left[call.ticket]
            self._freed.append(at)

    def _may_open(self) -> bool:
        return not self._drained and bool(self._unused or self._freed)

    def _open(self, now: float) -> None:
        ticket = self._draw()
        due = self._phase.due(ticket)
        last = math.inf if self._phase.tickets is None else self._phase.tickets - 1
        if ticket > last or (due is not None and self._origin + due >= self._deadline):
            self._drained = True
            return
        self._drained = ticket == last
        self._turns_left[ticket] = len(self._phase.conversation(ticket).turns)
        free = self._take_place(now, closed_loop=due is None)
        if due is not None:
            due = self._next_arrival = self._origin + due
        self._follow(ticket, None, max(free, due or free), due)

    def _take_place(self, now: float, closed_loop: bool) -> float:
        """Take one of the `conc` places, and say since when it was free."""
        if not self._unused:
            return self._freed.popleft()
        self._unused -= 1
        if not closed_loop:
            return self._origin
        if now - self._ramp_seen > _RAMP_PAUSE:
            self._ramp_lag += now - self._ramp_seen
        self._ramp_seen = now
        return now - self._ramp_lag

    def _follow(self, ticket: int, after: int | None, at: float, due: float | None) -> None:
        for index, turn in enumerate(self._phase.conversation(ticket).turns):
            if turn.after == after:
                heapq.heappush(self._calls, Call(at + turn.wait, ticket, index, due))
