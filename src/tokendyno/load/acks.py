"""Halves the acknowledgements that the client sends, where that cannot hold a token up.

Acknowledging each chunk as it is read is a quarter of the cost of reading it. But a server that
leaves Nagle's algorithm on sends nothing until its last chunk is acknowledged. So one stream goes
first, and the rest follow only if its chunks keep coming.
"""

from tokendyno.load.link import Link

_SLOWEST_PACE = 0.03  # The kernel puts an acknowledgement off for 40 ms, and then stops doing so.
_FEWEST_STREAMS = 64  # With fewer there is little to save, and one late chunk could show.
_TRIALS = 3
_PROOF_CHUNKS = 6


class Acks:
    def __init__(self) -> None:
        self._safe = False
        self._trials_left = _TRIALS
        self._trial: tuple[Link, object, int] | None = None  # Its exchange, and its chunks by then.

    def thin(self, paces: dict[Link, float]) -> None:
        """Take the seconds between chunks of each stream that is flowing."""
        quick = [link for link, pace in paces.items() if pace < _SLOWEST_PACE]
        if self._trial:
            self._judge(*self._trial)
        if self._safe:
            for link in quick:
                link.delay_acks()
        elif not self._trial and self._trials_left and len(quick) >= _FEWEST_STREAMS:
            link = min(quick, key=_chunks)  # The furthest from its last token.
            link.delay_acks()
            self._trial, self._trials_left = (
                (link, link.exchange, _chunks(link)),
                self._trials_left - 1,
            )

    def _judge(self, link: Link, exchange: object, chunks: int) -> None:
        if link.exchange is not exchange:
            self._trial = None
        elif _chunks(link) >= chunks + _PROOF_CHUNKS:
            # Had the server waited even once, the kernel would have gone back to acknowledging all.
            self._safe, self._trial = link.delays_acks(), None


def _chunks(link: Link) -> int:
    return len(link.exchange.reply.times) if link.exchange else 0
