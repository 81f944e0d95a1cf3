"""One connection that never blocks, plain or TLS, whose reads carry the kernel's arrival time."""

import errno
import os
import socket
import struct
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tokendyno.load.timing.exchange import Exchange
    from tokendyno.load.timing.tls import Tls

LINUX = sys.platform == "linux"
READ_SIZE = 64 << 10
STAMP_SPACE = socket.CMSG_SPACE(16)
read_stamp = struct.Struct("@ll").unpack
_SO_TIMESTAMPNS = 35

Address = tuple[socket.AddressFamily, Any]


class Connection:
    __slots__ = ("connected", "exchange", "outbox", "receive", "since", "sock", "tls", "used")

    def __init__(self, address: Address, tls: "Tls | None", now: float) -> None:
        self.sock = socket.socket(address[0], socket.SOCK_STREAM)
        self.sock.setblocking(False)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._try_option(socket.SOL_SOCKET, _SO_TIMESTAMPNS)
        if (code := self.sock.connect_ex(address[1])) not in (0, errno.EINPROGRESS):
            self.sock.close()
            raise OSError(code, os.strerror(code))
        self.receive = self.sock.recvmsg
        self.tls = tls
        self.connected = False
        self.used = False  # It has carried a whole reply.
        self.since = now  # When it was opened, or last fell idle.
        self.exchange: Exchange | None = None
        self.outbox = memoryview(b"")

    @property
    def ready(self) -> bool:
        return self.connected and (self.tls is None or self.tls.established)

    def finish_connecting(self) -> None:
        if code := self.sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))
        self.connected = True
        if self.tls:
            self.decrypt(b"")

    def decrypt(self, data: bytes) -> bytes:
        assert self.tls
        plain = self.tls.read(data)
        if answer := self.tls.output():
            self.queue(answer, sealed=True)
        return plain

    def queue(self, data: bytes, sealed: bool = False) -> None:
        if self.tls and not sealed:
            data = self.tls.seal(data)
        self.outbox = memoryview(bytes(self.outbox) + data if self.outbox else data)

    def flush(self) -> None:
        try:
            sent = self.sock.send(self.outbox)
        except BlockingIOError:
            return
        self.outbox = self.outbox[sent:] or memoryview(b"")
        if LINUX and not self.outbox:
            # A server that leaves Nagle's algorithm on holds its first token until we acknowledge
            # its headers, which the kernel would put off for 40 ms.
            self._try_option(socket.IPPROTO_TCP, socket.TCP_QUICKACK)

    def delay_acks(self) -> None:
        """Acknowledge every other chunk, until the next request or a pause in the chunks."""
        if LINUX:
            self._try_option(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 0)

    def delays_acks(self) -> bool:
        try:
            return LINUX and not self.sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK)
        except OSError:
            return False

    def refused_data(self) -> bool:
        """After the peer's orderly close: whether it closed before our request reached it."""
        if not LINUX:
            return False
        import fcntl
        import termios

        try:
            return any(fcntl.ioctl(self.sock, termios.TIOCOUTQ, bytes(4)))
        except OSError:
            return False

    def _try_option(self, level: int, option: int, value: int = 1) -> None:
        try:
            if LINUX:
                self.sock.setsockopt(level, option, value)
        except OSError:
            pass  # Some sandboxes lack it. A read with no stamp gets the clock's time instead.
