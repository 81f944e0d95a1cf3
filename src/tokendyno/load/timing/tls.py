"""TLS over buffers in memory, so that the socket's reads keep their arrival times."""

import ssl
from functools import cache


@cache
def trusting(verify: bool) -> ssl.SSLContext:
    context = ssl.create_default_context()  # It obeys SSL_CERT_FILE and SSL_CERT_DIR.
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class Tls:
    def __init__(self, host: str, verify: bool) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = trusting(verify).wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self.established = False

    def read(self, data: bytes) -> bytes:
        """Take bytes from the socket, and give the plain text that they complete."""
        self._incoming.write(data)
        parts = []
        try:
            if not self.established:
                self._tls.do_handshake()
                self.established = True
            while self._incoming.pending and (part := self._tls.read(1 << 14)):
                parts.append(part)
        except (ssl.SSLWantReadError, ssl.SSLZeroReturnError):
            pass
        return b"".join(parts)

    def seal(self, data: bytes) -> bytes:
        self._tls.write(data)
        return self.output()

    def output(self) -> bytes:
        return self._outgoing.read()
