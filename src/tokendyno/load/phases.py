"""One shape for every workload: phases of conversations. A lone request is one of one turn."""

from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec import Struct

IdRanges = tuple[tuple[int, int], ...]  # As (first, past the last): most ids are consecutive.


class Turn(Struct, frozen=True, gc=False):
    prompt_tokens: int  # 0 for real text, which only the server counts.
    output_tokens: int
    id_ranges: IdRanges = ()  # The blocks that its prompt opens with. The rest is its own.
    after: int | None = None  # The turn whose end it waits for. None: the conversation's start.
    wait: float = 0.0  # And then this many seconds.
    name: str | None = None
    number: int | None = None

    def hash_ids(self) -> Iterator[int]:
        return chain.from_iterable(range(*ends) for ends in self.id_ranges)


class Conversation(Struct, frozen=True, gc=False):
    turns: tuple[Turn, ...]
    at: float | None = None  # When it is due. None: as soon as there is room.
    block: int = 0  # Tokens in the block of one hash id.
    shared: bool = True  # Whether its hash ids mean the same in other conversations.
    wording: int | None = None  # Where a spool holds its text. None: it gets random words.


class Phase(Struct, frozen=True, kw_only=True):
    """The warm-up or the measurement. Ticket N is the Nth conversation to start, over all laps."""

    conversations: Sequence[Conversation]
    tickets: int | None  # None: as many as the duration allows.
    conc: int | None  # Conversations at once. None: no limit.
    salt: int
    block_salt: int
    duration: float | None = None
    arrivals: Sequence[float] = ()  # When those of one lap are due. None are in a closed loop.
    lap_seconds: float = 0.0
    shares_laps: bool = False  # Whether its hash ids mean the same in every lap.

    @property
    def scheduled(self) -> bool:
        return bool(self.arrivals)

    @property
    def requests(self) -> int | None:
        if self.tickets is None or self.duration:
            return None
        return sum(len(self.conversation(ticket).turns) for ticket in range(self.tickets))

    def conversation(self, ticket: int) -> Conversation:
        return self.conversations[ticket % len(self.conversations)]

    def due(self, ticket: int) -> float | None:
        if not self.arrivals:
            return None
        lap, place = divmod(ticket, len(self.arrivals))
        return self.arrivals[place] + lap * self.lap_seconds

    def scope(self, ticket: int) -> int:
        """Equal hash ids give equal text exactly where this is equal too."""
        if self.conversation(ticket).shared:
            return hash((self.block_salt, 0 if self.shares_laps else self.lap(ticket)))
        return hash((self.block_salt, ticket, 0))

    def lap(self, ticket: int) -> int:
        return ticket // len(self.conversations)

    def mark(self, ticket: int) -> bytes:
        """What real text opens with, so that no cache has seen it. A salt of 0 spares one lap."""
        lap = self.lap(ticket)
        return b"[%08d] " % (hash((self.salt, lap)) % 10**8) if self.salt or lap else b""


def as_ranges(hash_ids: list[int]) -> IdRanges:
    ranges = []
    first = end = 0
    for hash_id in hash_ids:
        if hash_id != end:
            ranges.append((first, end))
            first = hash_id
        end = hash_id + 1
    return tuple(ends for ends in (*ranges, (first, end)) if ends[0] != ends[1])
