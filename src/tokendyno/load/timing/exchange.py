"""One request in flight: its reply, its times, and how far the client's lag may have moved them."""

from tokendyno.load.stream.reply import Reply
from tokendyno.load.timing.entries import RequestEntry
from tokendyno.load.timing.pacing import Call

_BACKLOG = 16 << 10  # A read this large may mean that the socket was full and held the server up.
_BLURRED = 0.005


class Exchange:
    __slots__ = (
        "_backlog", "_blurred", "_first_doubt", "_last_doubt", "_last_doubted", "_stamped",
        "call", "claimed", "deaf", "late", "latest", "reply", "request", "sent", "sent_doubt",
    )  # fmt: skip

    def __init__(self, call: Call, request: bytes, asked: int, now: float, deaf: float) -> None:
        self.call, self.request, self.reply = call, request, Reply(asked)
        self.claimed = now
        self.late = max(0.0, now - call.ready)
        self.deaf = deaf  # The poller's total when this last waited for the loop.
        self.sent = self.latest = self.sent_doubt = 0.0
        self._first_doubt = self._last_doubt = self._last_doubted = self._backlog = 0.0
        self._blurred = 0
        self._stamped = False

    def feed(self, data: bytes, at: float, heard: float, now: float, stamped: bool) -> None:
        """Take a read. Its time is that of its last bytes: the ones before may have come earlier.

        They came no earlier than `heard`, or the client would have read them by then.
        """
        reply, doubt = self.reply, max(0.0, at - heard)
        # Empty chunks may prove to be no tokens, so the first is sure only once there is text.
        before, opening = len(reply.times), not reply.text
        reply.feed(data, at)
        self.latest, self._stamped = at, stamped
        if len(data) >= _BACKLOG:
            self._backlog += max(0.0, now - heard)
        if not (new := len(reply.times) - before):
            return
        last_is_exact = stamped and not reply.trailed
        if opening and (reply.text or not before) and not (last_is_exact and new == 1):
            self._first_doubt = max(doubt, self._first_doubt)
        if not last_is_exact:
            self._last_doubt, self._last_doubted = doubt, at
        if doubt > _BLURRED:
            self._blurred += new - last_is_exact

    def last_sign(self) -> float:
        """When the server last showed that it was working on this."""
        return self.reply.times[-1] if self.reply.times else self.sent

    def pace(self) -> float | None:
        """The mean seconds between its chunks, where they are flowing and carry stamps."""
        times = self.reply.times
        if len(times) < 4 or not self._stamped:
            return None
        return (times[-1] - times[0]) / (len(times) - 1)

    def entry(self, ended: float) -> RequestEntry:
        reply, sent = self.reply, self.sent or ended
        return RequestEntry(
            ticket=self.call.ticket,
            turn=self.call.turn,
            due=self.call.due,
            sent=sent,
            ended=ended,
            late=self.late,
            connecting=max(0.0, sent - self.call.ready - self.late),
            sent_doubt=self.sent_doubt,
            first_doubt=self._first_doubt,
            last_doubt=self._last_doubt if self._last_doubted == self.last_sign() else 0.0,
            backlog=self._backlog,
            blurred=self._blurred,
            chunks=len(reply.times),
            prompt_tokens=reply.prompt_tokens,
            output_tokens=reply.output_tokens,
            cached_tokens=reply.cached_tokens,
            finish=reply.finish,
            failure=reply.failure,
            error=reply.error,
            reasoning_tokens=reply.reasoning_tokens,
        )
