"""The timing loop: sends what the pacer offers, and reads what the sockets hold."""

import errno
import time
from collections.abc import Callable

from tokendyno.load.timing.acks import Acks
from tokendyno.load.timing.connection import READ_SIZE, STAMP_SPACE, Connection, read_stamp
from tokendyno.load.timing.entries import Writer
from tokendyno.load.timing.exchange import Exchange
from tokendyno.load.timing.pacing import Pacer
from tokendyno.load.timing.poller import READ, TICK, WRITE, Poller
from tokendyno.load.timing.pool import ConnectionPool
from tokendyno.load.timing.requests import Requests

CONNECT_SECONDS = 10.0
_SPARES_SECONDS = 1.0  # How long a phase's start waits for its connections.
_AFTER_DONE_SECONDS = 0.1  # How long a body may stay open after [DONE].
_REFUSAL_SECONDS = 1.0  # By then, a connection that was closed under a request has shown it.
_LOOK_SECONDS = 0.05
_TIDY_SECONDS_A_CONNECTION = 0.0004
_BURST_SECONDS = 0.001  # Of sending, between two looks at the sockets.


class Loop:
    def __init__(
        self,
        pool: ConnectionPool,
        poller: Poller,
        entries: Writer,
        beat: Callable[[], object],
        stall_timeout: float,
    ) -> None:
        """`beat` is called every so often for as long as tokens arrive."""
        self._pool, self._poller, self._entries = pool, poller, entries
        self._beat, self._stall_timeout = beat, stall_timeout
        self._tidied = 0.0
        self._acks = Acks()
        self._in_flight = 0
        self._ended: list[tuple[Exchange, float]] = []
        self._unsent: list[Exchange] = []

    def connect(self, count: int) -> None:
        """Open connections before the clock starts. A failure will show when requests go."""
        self._serve(0)
        for _ in range(count - self._pool.idle()):
            try:
                self._pool.open_spare(time.time())
            except OSError:
                break
        deadline = time.time() + _SPARES_SECONDS
        while not self._pool.spares_ready() and time.time() < deadline:
            self._serve(TICK)

    def run(self, pacer: Pacer, requests: Requests, stopped: Callable[[], bool]) -> None:
        self._serve(0)
        look_at = tidy_at = next_time = 0.0
        while self._in_flight or not pacer.exhausted():
            now = time.time()
            if now >= look_at:
                if stopped():
                    break
                if now >= tidy_at:
                    self._tidy()
                    tidy_at = now + _TIDY_SECONDS_A_CONNECTION * len(self._pool.connections)
                self._entries.flush()
                look_at, next_time = now + _LOOK_SECONDS, now
            if self._ended or self._unsent or now >= next_time:
                self._dispatch(pacer, requests)
                next_time, now = pacer.next_time(), time.time()
            self._serve(0 if self._ended else next_time - now)
        self._entries.flush()

    def _dispatch(self, pacer: Pacer, requests: Requests) -> None:
        ended, self._ended = self._ended, []
        for exchange, at in ended:
            requests.answered(exchange.call, exchange.reply)
            pacer.finished(exchange.call, at)
        self._in_flight -= len(ended)
        while self._unsent:
            self._start(self._unsent.pop())
        began = now = time.time()
        while now - began < _BURST_SECONDS and (call := pacer.take(now)):
            self._in_flight += 1
            self._start(Exchange(call, *requests.write(call), time.time(), self._poller.deaf))
            now = time.time()

    def _start(self, exchange: Exchange) -> None:
        try:
            connection = self._pool.take(time.time())
        except OSError as error:
            exchange.reply.end(*_connect_failure(error))
            return self._record(exchange, time.time())
        connection.exchange = exchange
        if connection.ready:
            self._advance(connection, 0)
        return None

    def _serve(self, timeout: float) -> None:
        connections = self._pool.connections
        for descriptor, events in self._poller.wait(timeout, len(connections)):
            connection = connections[descriptor]
            exchange = connection.exchange
            if events != READ or not exchange or connection.tls:
                self._advance(connection, events)
                continue
            # This is the path of nearly every token, so it is kept short.
            try:
                data, stamps, _, _ = connection.receive(READ_SIZE, STAMP_SPACE)
            except OSError as error:
                self._broken(connection, error)
                continue
            if stamps:
                seconds, nanoseconds = read_stamp(stamps[0][2])
                at = seconds + nanoseconds * 1e-9
                if not exchange.reply.repeat(data, at):
                    self._take(connection, data, at)
            else:
                self._take(connection, data, None)

    def _advance(self, connection: Connection, events: int) -> None:
        """Do whatever a connection is ready for: connecting, reading, or writing."""
        try:
            if not connection.connected:
                connection.finish_connecting()
            elif events & ~WRITE:
                self._read(connection)
            if connection.sock.fileno() >= 0:
                self._write(connection, polled=bool(events & WRITE))
        except OSError as error:
            self._broken(connection, error)

    def _read(self, connection: Connection) -> None:
        data, stamps, _, _ = connection.receive(READ_SIZE, STAMP_SPACE)
        at = None
        if stamps:
            seconds, nanoseconds = read_stamp(stamps[0][2])
            at = seconds + nanoseconds * 1e-9
        if data and connection.tls and not (data := connection.decrypt(data)):
            return
        if not (at and connection.exchange and connection.exchange.reply.repeat(data, at)):
            self._take(connection, data, at)

    def _write(self, connection: Connection, polled: bool) -> None:
        exchange, deaf = connection.exchange, self._poller.deaf
        if exchange and connection.ready and not exchange.sent:
            connection.queue(exchange.request)
            exchange.sent = time.time()
            # Of a wait for the connection, the part in which the loop was away is the client's.
            away = deaf - exchange.deaf + max(0.0, exchange.sent - self._poller.woke)
            exchange.late += min(exchange.sent - exchange.claimed, away)
            connection.flush()
            exchange.sent_doubt, exchange.deaf = time.time() - exchange.sent, deaf
        elif connection.outbox:
            connection.flush()
            if exchange and exchange.sent:
                exchange.sent_doubt += deaf - exchange.deaf
                exchange.deaf = deaf
        if polled != bool(connection.outbox):
            self._poller.modify(connection.sock, READ | WRITE if connection.outbox else READ)

    def _take(self, connection: Connection, data: bytes, stamp: float | None) -> None:
        exchange, now = connection.exchange, time.time()
        if not exchange:
            self._pool.dropped(connection)
        elif data:
            exchange.feed(data, stamp or now, self._poller.heard, now, stamped=bool(stamp))
            if exchange.reply.complete:
                self._finish(connection, exchange.latest)
        elif not exchange.sent:
            self._broken(connection, OSError("the server closed the connection before any request"))
        elif (
            connection.used
            and exchange.request
            and exchange.reply.untouched
            and connection.refused_data()
        ):
            # It closed before the request reached it, so sending it now is not sending it again.
            exchange.sent = 0.0
            self._unsent.append(exchange)
            self._pool.dropped(connection)
        else:
            ended = max(exchange.latest, exchange.last_sign(), self._poller.heard)
            self._finish(connection, ended, "cut", "the server closed the connection")

    def _broken(self, connection: Connection, error: OSError) -> None:
        if isinstance(error, BlockingIOError):
            return
        if not connection.exchange:
            self._pool.dropped(connection)
        elif connection.exchange.sent:
            self._finish(connection, time.time(), "cut", str(error.strerror or error))
        else:
            self._finish(connection, time.time(), *_connect_failure(error))

    def _finish(self, connection: Connection, ended: float, *cause: str) -> None:
        exchange, connection.exchange = connection.exchange, None
        assert exchange
        reply = exchange.reply
        reply.end(*cause)
        if reply.complete and reply.keep_alive and not connection.outbox:
            self._pool.give_back(connection, ended)
        elif reply.untouched:
            self._pool.dropped(connection)
        else:
            self._pool.close(connection)
        self._record(exchange, ended)

    def _record(self, exchange: Exchange, ended: float) -> None:
        self._entries.add(exchange.entry(ended), exchange.reply)
        self._ended.append((exchange, ended))

    def _tidy(self) -> None:
        heard, paces, flowing = self._poller.heard, {}, False
        for connection in list(self._pool.connections.values()):
            if exchange := connection.exchange:
                flowing = flowing or exchange.last_sign() > self._tidied
                self._end_if_overdue(connection, exchange, heard)
                if connection.exchange and (pace := exchange.pace()):
                    paces[connection] = pace
        if flowing:
            self._beat()
        self._tidied = heard
        self._poller.expect(list(paces.values()))
        self._acks.thin(paces)
        self._pool.tidy(heard)

    def _end_if_overdue(self, connection: Connection, exchange: Exchange, heard: float) -> None:
        """Time in which the client was away is not held against the server."""
        reply = exchange.reply
        if exchange.sent and (not reply.untouched or heard - exchange.sent > _REFUSAL_SECONDS):
            exchange.request = b""  # It may be large, and can no longer be needed.
        if not exchange.sent:
            if heard - exchange.claimed > CONNECT_SECONDS:
                self._finish(connection, heard, "connect", f"no answer in {CONNECT_SECONDS:g} s")
        elif reply.running_away() or (reply.done and heard - exchange.latest > _AFTER_DONE_SECONDS):
            self._finish(connection, max(exchange.latest, exchange.last_sign()))
        elif heard - exchange.last_sign() > self._stall_timeout:
            ended = reply.finished_at or heard
            self._finish(connection, ended, "stall", f"no token for {self._stall_timeout:g} s")


def _connect_failure(error: OSError) -> tuple[str, str]:
    if error.errno == errno.EMFILE:
        return "open-files", str(error.strerror)
    if type(error).__module__ == "ssl":
        return "tls", str(getattr(error, "verify_message", None) or error)
    return "connect", str(error.strerror or error)
