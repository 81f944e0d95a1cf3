"""What a user can ask of a sweep."""

from dataclasses import dataclass, replace

from tokendyno.catalog.filters import Filters
from tokendyno.catalog.fleet import Fleet

RETRIES = 2


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    repeats: int = 1
    force: bool = False
    max_age_days: float | None = None
    official: bool = False
    pull_request: int | None = None
    timed: bool = True
    evals: bool = True
    in_turns: bool = False  # One launch at a time, each alone on the same machine.
    keep_servers: bool = False  # A server stays for the points chosen later, and for repeats.
    canary: bool = True
    retries: int = RETRIES
    budget_gpu_hours: float | None = None
    stall_timeout: float | None = None  # None: the load client's own.
    detached: bool = False  # Local workers go on when the controller dies.
    is_part: bool = False  # Of a run whose start and end something else stores.

    def choosing(self, filters: Filters) -> "Options":
        """With the timed loads, the evals or both, as the filters ask."""
        timed = not filters.wants_only_evals
        return replace(self, timed=timed, evals=not filters.no_evals)

    def wants_whole_nodes(self, fleet: Fleet) -> bool:
        """By default, figures that may be published do. A pull request's get promoted."""
        if fleet.exclusive is not None:
            return fleet.exclusive or self.in_turns
        return self.in_turns or self.official or self.pull_request is not None
