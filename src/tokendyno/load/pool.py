"""Keeps the open connections, and reuses one only where that cannot lose a request.

llama.cpp offers keep-alive and then closes. A request written in that instant is lost, and nobody
can tell whether the server took it. So reuse waits until a used connection is seen to stay open.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from tokendyno.load.link import Address, Link
from tokendyno.load.watch import READ, WRITE, Watch

if TYPE_CHECKING:
    from tokendyno.load.tls import Tunnel

_ON_TRIAL = 2  # Few, since an idle connection holds one of some servers' threads.
_TRIAL_SECONDS = 0.25
_IDLE_SECONDS = 1.5  # Servers close idle connections after 2 s at the soonest.


class Pool:
    def __init__(
        self, address: Address, tunnel: "Callable[[], Tunnel | None]", watch: Watch
    ) -> None:
        self.links: dict[int, Link] = {}
        self._address, self._tunnel, self._watch = address, tunnel, watch
        self._fresh: dict[Link, None] = {}
        self._used: dict[Link, None] = {}
        self._reusable: bool | None = None

    def open_spare(self, now: float) -> None:
        self._fresh[self._open(now)] = None

    def spares_ready(self) -> bool:
        return all(link.ready for link in self._fresh)

    def idle(self) -> int:
        return len(self._fresh) + (len(self._used) if self._reusable else 0)

    def take(self, now: float) -> Link:
        for idle in (self._fresh, self._used) if self._reusable else (self._fresh,):
            while idle:
                link, _ = idle.popitem()
                if not link.ready or now - link.since < _IDLE_SECONDS:
                    return link
                self.close(link)
        return self._open(now)

    def give_back(self, link: Link, now: float) -> None:
        on_trial = self._reusable is None and len(self._used) < _ON_TRIAL
        if self._reusable or on_trial:
            link.used, link.since = True, now
            self._used[link] = None
        else:
            self.close(link)

    def dropped(self, link: Link) -> None:
        """The server closed a connection, or sent bytes on it, when it had no reason to."""
        if link.used:
            self._reusable = False
        self.close(link)

    def close(self, link: Link) -> None:
        self._fresh.pop(link, None)
        self._used.pop(link, None)
        del self.links[link.sock.fileno()]
        self._watch.unregister(link.sock)
        link.sock.close()

    def tidy(self, heard: float) -> None:
        for link in list(self._used):
            if self._reusable is None and heard - link.since > _TRIAL_SECONDS:
                self._reusable = True
            if heard - link.since > _IDLE_SECONDS:
                self.close(link)

    def _open(self, now: float) -> Link:
        link = Link(self._address, self._tunnel(), now)
        self.links[link.sock.fileno()] = link
        self._watch.register(link.sock, READ | WRITE)
        return link
