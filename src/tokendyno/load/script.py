"""One shape for every workload: sessions of turns. A lone request is a session of one turn."""

from collections.abc import Iterator
from itertools import chain

from msgspec import Struct

Runs = tuple[tuple[int, int], ...]  # Hash ids, as (first, past the last): most are consecutive.


class Turn(Struct, frozen=True, gc=False):
    prompt_tokens: int
    output_tokens: int
    runs: Runs = ()  # The blocks that its prompt opens with. The rest is its own.
    after: int | None = None  # The turn whose end it waits for. None: the session's start.
    wait: float = 0.0  # And then this many seconds.
    name: str | None = None
    number: int | None = None

    def hash_ids(self) -> Iterator[int]:
        return chain.from_iterable(range(*run) for run in self.runs)


class Session(Struct, frozen=True, gc=False):
    turns: tuple[Turn, ...]
    at: float | None = None  # When it is due. None: as soon as a slot is free.
    block: int = 0  # Tokens in the block of one hash id.
    shared: bool = True  # Whether its hash ids mean the same in other sessions.


class Phase(Struct, frozen=True, kw_only=True):
    """The warm-up or the measurement. Ticket N is the Nth session to start, counted over laps."""

    sessions: tuple[Session, ...]
    tickets: int | None  # None: as many as the duration allows.
    slots: int | None  # Sessions at once. None: no limit.
    salt: int
    block_salt: int
    duration: float | None = None
    lap_seconds: float = 0.0

    @property
    def scheduled(self) -> bool:
        return self.sessions[0].at is not None

    @property
    def requests(self) -> int | None:
        if self.tickets is None or self.duration:
            return None
        return sum(len(self.session(ticket).turns) for ticket in range(self.tickets))

    def session(self, ticket: int) -> Session:
        return self.sessions[ticket % len(self.sessions)]

    def due(self, ticket: int) -> float | None:
        at = self.session(ticket).at
        return None if at is None else at + ticket // len(self.sessions) * self.lap_seconds

    def scope(self, ticket: int) -> int:
        """Equal hash ids give equal text exactly where this is equal too."""
        if self.session(ticket).shared:
            return hash((self.block_salt, ticket // len(self.sessions)))
        return hash((self.block_salt, ticket, 0))


def as_runs(hash_ids: list[int]) -> Runs:
    runs = []
    first = end = 0
    for hash_id in hash_ids:
        if hash_id != end:
            runs.append((first, end))
            first = hash_id
        end = hash_id + 1
    return tuple(run for run in (*runs, (first, end)) if run[0] != run[1])
