"""Decides whether a stored measurement may answer a point, and says why not.

All the rules of reuse are in this file. A measurement is reused only when all that could move it is
known to be the same:

1. It is valid, has the point's fingerprint, and is official if the run is.
2. No run has been forced on the point since, and it is within `--max-age`.
3. Nothing that its launch fetches is unpinned. That is excused while a run is being resumed, and
   for a week in InferenceX's scripts, which pin little. Nothing of an endpoint is pinned.
4. It had its nodes to itself, if the run wants that.
5. Its surroundings are today's: see `artifacts.surroundings`.

What was measured since this run began is as new as the run could make it, so 2 and 3 don't apply.
"""

import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from tokendyno.artifacts.prepared import IN_POD, Prepared
from tokendyno.artifacts.surroundings import Surroundings, difference, facts_of
from tokendyno.base.data import grouped
from tokendyno.base.outputs import Outputs
from tokendyno.catalog.fleet import Fleet
from tokendyno.model.images import is_contained, is_endpoint
from tokendyno.model.records import OVER_BUDGET, Measurement, Run
from tokendyno.shell.pins import Unpinned
from tokendyno.store.answers import last_forced, last_run_of, repeats_of, start_of
from tokendyno.store.store import Store
from tokendyno.sweep.control.options import Options

EARLIER_RELEASE = "an earlier release measured it, and kept too little to compare"

_DAY_S = 86_400
_UNPINNED_DAYS = 7
_CUT_SHORT = ("interrupted", "cancelled", "unfinished")


class Candidates(NamedTuple):
    usable: list[Measurement]  # Newest first.
    why_not: str | None = None  # Why the newest of the others is not.


class Reuse:
    def __init__(self, store: Store, options: Options, run: Run | None = None) -> None:
        """Without a run, it tells what one would do."""
        self._store = store
        self._options = options
        self._run = run
        # If not, as when it tries settings out, a point's want of a result needs no explaining.
        self.expects_results = not (options.force or options.keep_servers)
        self._outputs = Outputs(store.root)
        self._was_cut_short = cache(self._is_cut_short)
        self._start_of = cache(lambda run: start_of(store, run))
        self.watched: set[str] = set()  # Measurements that were made under this run's eyes.

    def stored(self, fingerprint: str) -> list[Measurement]:
        """Rule 1."""
        found = self._store.valid_measurements(fingerprint, official=self._options.official)
        return [each for each in found if self._is_fresh(each) or not self._options.force]

    def allowed(
        self, stored: Sequence[Measurement], fleet: Fleet, unpinned: Sequence[Unpinned]
    ) -> Candidates:
        """Rules 2 to 4, for the measurements of one point."""
        forced = last_forced(self._store, stored[0].fingerprint)
        wants_whole = self._options.wants_whole_nodes(fleet)

        def objection(each: Measurement) -> str | None:
            if each.resolved.surroundings is None:
                return EARLIER_RELEASE
            # A node to itself is never worse, and a neighbour can't move an eval's score.
            if wants_whole and each.resolved.shared and not each.point.eval:
                return "it shared its node, and this run wants whole ones"
            if self._is_fresh(each):
                return None
            if is_endpoint(each.point.case.image):
                return "an endpoint can change unseen"
            if forced and each.order < forced[1]:
                return f"it is from before run {forced[0]}, which was forced"
            return self._too_old(each) or self._unknown(each, unpinned)

        return _sifted(Candidates(list(stored)), objection)

    def matching(self, found: Candidates, now: Surroundings) -> Candidates:
        """Rule 5, for the kinds of facts that are known."""

        def objection(each: Measurement) -> str | None:
            if self.is_own(each) or not (launch := each.point.launch):
                return None
            is_output = partial(self._outputs.is_untouched, writer=launch.shape)
            return difference(facts_of(each.resolved), now, is_output)

        return _sifted(found, objection)

    def chosen(self, usable: list[Measurement], wanted: int) -> list[Measurement]:
        """All repeats of the latest run, and older ones as far as more are wanted. Oldest first."""
        if not self._options.keep_servers:  # Two from one start hide the noise between starts.
            usable = [same[0] for same in grouped(usable, _boot_of).values()]
        if len(usable) > wanted:
            repeats = repeats_of(self._store, usable[0])
            usable = sorted(usable, key=lambda each: each.id not in repeats)
            del usable[max(wanted, sum(each.id in repeats for each in usable)) :]
        return usable[::-1]

    def is_own(self, measurement: Measurement) -> bool:
        return self._run is not None and measurement.run == self._run.id

    def was_watched(self, measurement: Measurement) -> bool:
        return self.is_own(measurement) or measurement.id in self.watched

    def _is_fresh(self, measurement: Measurement) -> bool:
        is_later = self._run is not None and measurement.order > self._run.order
        return is_later or measurement.id in self.watched

    def _too_old(self, measurement: Measurement) -> str | None:
        days = self._options.max_age_days
        if days is not None and not self._is_within(measurement, days):
            return f"it is older than --max-age {days:g}"
        return None

    def _unknown(self, measurement: Measurement, unpinned: Sequence[Unpinned]) -> str | None:
        if measurement.point.launch and measurement.point.launch.script:
            is_recent = self._is_within(measurement, _UNPINNED_DAYS)
            return None if is_recent else "a script's result is reused for a week at most"
        if not unpinned:
            return None
        resumes = self._was_cut_short(last_run_of(self._store, measurement))
        if resumes and self._is_within(measurement, _UNPINNED_DAYS):
            return None
        return str(unpinned[0]).removesuffix(".")

    def _is_within(self, measurement: Measurement, days: float) -> bool:
        """A node's clock may be wrong, so its run's start counts. A later time is no known age."""
        made = self._start_of(measurement.run) or measurement.finished
        return 0 <= time.time() - made < days * _DAY_S

    def _is_cut_short(self, run_id: str) -> bool:
        return any(
            run.state in _CUT_SHORT
            or any(
                a.status == "pending" or str(a.reason).startswith(OVER_BUDGET) for a in run.points
            )
            for run in self._store.runs(run_id)
        )


def unknown_images(prepared: Prepared) -> list[Unpinned]:
    """A tag whose registry does not answer may stand for anything."""
    # A pod tells which image it got, so a look at a node settles that.
    pulled_here = {n: image for n, image in prepared.images.items() if image.runtime != IN_POD}
    unknown = (n for n, image in pulled_here.items() if is_contained(n) and not image.digest)
    return [
        Unpinned(f"image: {name}", "Give its digest, as in NAME@sha256:...") for name in unknown
    ]


def _boot_of(measurement: Measurement) -> str:
    return measurement.provenance.boot or measurement.id


def _sifted(found: Candidates, objection: Callable[[Measurement], str | None]) -> Candidates:
    judged = [(each, objection(each)) for each in found.usable]
    reasons = (why for _, why in judged if why)
    return Candidates([each for each, why in judged if not why], next(reasons, found.why_not))
