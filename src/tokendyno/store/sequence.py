"""Says which of two runs or measurements came later, without comparing two machines' clocks.

Each has a sequence number. A controller starts from its own time or, if that is not later, from
just after the highest number in the store. From there it counts seconds on its monotonic clock, and
a worker counts on from its job's number. So whatever a run could have seen comes before it.
"""

import time

from tokendyno.store.store import Store, reading

_STEP = 0.001


class Sequencer:
    def __init__(self, store: Store) -> None:
        self._offset = max(time.time(), _highest(store) + _STEP) - time.monotonic()

    def now(self) -> float:
        return self._offset + time.monotonic()


@reading
def _highest(store: Store) -> float:
    of_results = "SELECT max(sequence) FROM results WHERE NOT imported"
    found = store.index.query(f"{of_results} UNION ALL SELECT max(sequence) FROM runs")
    return max(float(highest or 0) for (highest,) in found)
