"""Halves the acknowledgements that the client sends, where that cannot hold a token up.

Acknowledging each chunk as it is read is a quarter of the cost of reading it. But a server that
leaves Nagle's algorithm on sends nothing until its last chunk is acknowledged. So one stream goes
first, and the rest follow only if its chunks keep coming.
"""

from tokendyno.load.timing.connection import Connection

_SLOWEST_PACE = 0.03  # The kernel puts an acknowledgement off for 40 ms, and then stops doing so.
_FEWEST_STREAMS = 64  # With fewer there is little to save, and one late chunk could show.
_TRIALS = 3
_PROOF_CHUNKS = 6


class Acks:
    def __init__(self) -> None:
        self._safe = False
        self._trials_left = _TRIALS
        self._trial: tuple[Connection, object, int] | None = (
            None  # Its exchange, and its chunks by then.
        )

    def thin(self, paces: dict[Connection, float]) -> None:
        """Take the seconds between chunks of each stream that is flowing."""
        quick = [connection for connection, pace in paces.items() if pace < _SLOWEST_PACE]
        if self._trial:
            self._judge(*self._trial)
        if self._safe:
            for connection in quick:
                connection.delay_acks()
        elif not self._trial and self._trials_left and len(quick) >= _FEWEST_STREAMS:
            connection = min(quick, key=_chunks)  # The furthest from its last token.
            connection.delay_acks()
            self._trial, self._trials_left = (
                (connection, connection.exchange, _chunks(connection)),
                self._trials_left - 1,
            )

    def _judge(self, connection: Connection, exchange: object, chunks: int) -> None:
        if connection.exchange is not exchange:
            self._trial = None
        elif _chunks(connection) >= chunks + _PROOF_CHUNKS:
            # Had the server waited even once, the kernel would have gone back to acknowledging all.
            self._safe, self._trial = connection.delays_acks(), None


def _chunks(connection: Connection) -> int:
    return len(connection.exchange.reply.times) if connection.exchange else 0
