"""Waits for sockets, and keeps account of the time in which the client was not listening."""

import select
import time

READ, WRITE = select.POLLIN, select.POLLOUT
TICK = 0.002  # No wait is longer, so a longer absence shows.
_LONGEST_NAP = 0.001
_NAPS_IN_A_GAP = 12


class Poller:
    def __init__(self) -> None:
        self._has_epoll = hasattr(select, "epoll")
        self._kernel = select.epoll() if self._has_epoll else select.poll()
        self.register, self.modify = self._kernel.register, self._kernel.modify
        self.unregister = self._kernel.unregister
        # What the latest wait reports would have been seen at once, had it come before this.
        self.heard = self.woke = time.time()
        self._nap = 0.0
        self.deaf = 0.0  # Seconds of not listening, in all.

    def expect(self, gaps: list[float]) -> None:
        """Take the seconds between chunks of each stream that is flowing.

        Waking costs more than reading. So where chunks come thick, the loop naps between looks and
        reads many at once. The kernel's stamps keep their times, provided that no stream sends
        twice within a nap.
        """
        nap = min(_LONGEST_NAP, min(gaps, default=0.0) / _NAPS_IN_A_GAP)
        chunks_in_nap = nap and nap * sum(1 / gap for gap in gaps)
        self._nap = nap if chunks_in_nap >= 2 else 0.0

    def wait(self, timeout: float, sockets: int) -> list[tuple[int, int]]:
        began = time.time()
        if self._nap and (rest := self.woke + self._nap - began) > 0 and timeout > rest:
            time.sleep(rest)
            began, timeout = time.time(), timeout - rest
        timeout = min(max(timeout, 0.0), TICK)
        if not isinstance(self._kernel, select.epoll if self._has_epoll else ()):
            events = self._kernel.poll(timeout * 1000)
        elif timeout == TICK:
            events = self._kernel.poll(TICK - 1e-6, sockets + 1)
        else:
            select.select([self._kernel], [], [], timeout)  # epoll waits whole milliseconds.
            events = self._kernel.poll(0, sockets + 1)
        # Waking late, for want of a core or for a signal, counts as not listening.
        woke = min(time.time(), began + timeout)
        away = began - self.woke
        self.heard, self.woke = woke - away, woke
        self.deaf += away
        return events
