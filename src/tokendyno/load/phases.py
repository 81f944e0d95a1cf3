"""One shape for every workload: phases of conversations. A lone request is one of one turn."""

from collections.abc import Iterator
from itertools import chain

from msgspec import Struct

IdRanges = tuple[tuple[int, int], ...]  # As (first, past the last): most ids are consecutive.


class Turn(Struct, frozen=True, gc=False):
    prompt_tokens: int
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


class Phase(Struct, frozen=True, kw_only=True):
    """The warm-up or the measurement. Ticket N is the Nth conversation to start, over all laps."""

    conversations: tuple[Conversation, ...]
    tickets: int | None  # None: as many as the duration allows.
    conc: int | None  # Conversations at once. None: no limit.
    salt: int
    block_salt: int
    duration: float | None = None
    lap_seconds: float = 0.0

    @property
    def scheduled(self) -> bool:
        return self.conversations[0].at is not None

    @property
    def requests(self) -> int | None:
        if self.tickets is None or self.duration:
            return None
        return sum(len(self.conversation(ticket).turns) for ticket in range(self.tickets))

    def conversation(self, ticket: int) -> Conversation:
        return self.conversations[ticket % len(self.conversations)]

    def due(self, ticket: int) -> float | None:
        at = self.conversation(ticket).at
        return None if at is None else at + ticket // len(self.conversations) * self.lap_seconds

    def scope(self, ticket: int) -> int:
        """Equal hash ids give equal text exactly where this is equal too."""
        if self.conversation(ticket).shared:
            return hash((self.block_salt, ticket // len(self.conversations)))
        return hash((self.block_salt, ticket, 0))


def as_ranges(hash_ids: list[int]) -> IdRanges:
    ranges = []
    first = end = 0
    for hash_id in hash_ids:
        if hash_id != end:
            ranges.append((first, end))
            first = hash_id
        end = hash_id + 1
    return tuple(ends for ends in (*ranges, (first, end)) if ends[0] != ends[1])
