"""Keeps the open connections, and reuses one only where that cannot lose a request.

llama.cpp offers keep-alive and then closes. A request written in that instant is lost, and nobody
can tell whether the server took it. So reuse waits until a used connection is seen to stay open.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from tokendyno.load.timing.connection import Address, Connection
from tokendyno.load.timing.poller import READ, WRITE, Poller

if TYPE_CHECKING:
    from tokendyno.load.timing.tls import Tls

_ON_TRIAL = 2  # Few, since an idle connection holds one of some servers' threads.
_TRIAL_SECONDS = 0.25
_IDLE_SECONDS = 1.5  # Servers close idle connections after 2 s at the soonest.


class ConnectionPool:
    def __init__(self, address: Address, tls: "Callable[[], Tls | None]", poller: Poller) -> None:
        self.connections: dict[int, Connection] = {}
        self._address, self._tls, self._poller = address, tls, poller
        self._fresh: dict[Connection, None] = {}
        self._used: dict[Connection, None] = {}
        self._reusable: bool | None = None

    def open_spare(self, now: float) -> None:
        self._fresh[self._open(now)] = None

    def spares_ready(self) -> bool:
        return all(connection.ready for connection in self._fresh)

    def idle(self) -> int:
        return len(self._fresh) + (len(self._used) if self._reusable else 0)

    def take(self, now: float) -> Connection:
        for idle in (self._fresh, self._used) if self._reusable else (self._fresh,):
            while idle:
                connection, _ = idle.popitem()
                if not connection.ready or now - connection.since < _IDLE_SECONDS:
                    return connection
                self.close(connection)
        return self._open(now)

    def give_back(self, connection: Connection, now: float) -> None:
        on_trial = self._reusable is None and len(self._used) < _ON_TRIAL
        if self._reusable or on_trial:
            connection.used, connection.since = True, now
            self._used[connection] = None
        else:
            self.close(connection)

    def dropped(self, connection: Connection) -> None:
        """The server closed a connection, or sent bytes on it, when it had no reason to."""
        if connection.used:
            self._reusable = False
        self.close(connection)

    def close(self, connection: Connection) -> None:
        self._fresh.pop(connection, None)
        self._used.pop(connection, None)
        del self.connections[connection.sock.fileno()]
        self._poller.unregister(connection.sock)
        connection.sock.close()

    def tidy(self, heard: float) -> None:
        for connection in list(self._used):
            if self._reusable is None and heard - connection.since > _TRIAL_SECONDS:
                self._reusable = True
            if heard - connection.since > _IDLE_SECONDS:
                self.close(connection)

    def _open(self, now: float) -> Connection:
        connection = Connection(self._address, self._tls(), now)
        self.connections[connection.sock.fileno()] = connection
        self._poller.register(connection.sock, READ | WRITE)
        return connection
