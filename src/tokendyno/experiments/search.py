"""Searches one arm for the most load that meets a set of objectives, all in one run."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from tokendyno.analysis import slo
from tokendyno.analysis.slo import Objective, Scale, Trial
from tokendyno.base.data import grouped
from tokendyno.base.errors import Failure, InputError
from tokendyno.base.tree import Snapshot
from tokendyno.catalog.filters import Filters
from tokendyno.catalog.load import read_catalog
from tokendyno.experiments.choosing import one_arm
from tokendyno.model.result import LOAD
from tokendyno.plan.overrides import Overrides
from tokendyno.plan.planned import Planned
from tokendyno.results.percentiles import with_percentiles
from tokendyno.store.store import Store
from tokendyno.sweep.control.controller import Sweep
from tokendyno.sweep.control.order import arm_of
from tokendyno.workspace import plan

PointAt = Callable[[float], Planned]

_SECONDS = 60  # For which requests arrive at each rate.


@dataclass(frozen=True, slots=True)
class Found:
    best: Trial | None
    over: Trial | None
    trials: tuple[Trial, ...]
    settled: bool  # False if noise kept moving the boundary until the allowance was spent.


def check_request(
    objectives: Sequence[Objective], by_rate: bool, conc: int | None, duration: float | None
) -> None:
    if (conc or duration) and not by_rate:
        raise InputError(
            "--conc and --duration go with --by-rate. Bound a search with --min and --max."
        )
    if by_rate and not any(objective.sees_backlog for objective in objectives):
        raise InputError(
            "At a rate, only TTFT and end-to-end latency show that the server falls behind, so "
            "every rate could pass. Add an objective such as --slo p99_ttft=2."
        )


def chosen_arm(points: Sequence[Planned], number: int | None) -> Planned:
    """The arm's point of the highest concurrency."""
    arms = [max(arm, key=lambda p: p.point.case.conc) for arm in grouped(points, arm_of).values()]
    return arms[one_arm(arms, number)]


def by_concurrency(root: Path, arm: Planned, overrides: Overrides) -> PointAt:
    tree = Snapshot(root)  # Else an edit would put two servers into one answer.
    catalog = read_catalog(tree)

    def point_at(conc: float) -> Planned:
        at_conc = plan(tree, [arm.config], Filters(), replace(overrides, conc=int(conc)), catalog)
        own = [p for p in at_conc.points if arm_of(p) == arm_of(arm)]
        return replace(replace(at_conc, points=(own[0],)).checked()[0], eval=None)

    return point_at


def by_rate(
    root: Path, arm: Planned, overrides: Overrides, conc: int | None, seconds: float | None
) -> PointAt:
    """Open-loop points that each last about as long, whatever their rate."""
    planned = by_concurrency(root, arm, overrides)(conc or arm.point.case.conc)
    workload = planned.point.workload
    if not workload or workload.trace:
        raise InputError(
            f"{arm.config} sets its own pace, so only its concurrency can be searched."
        )

    def point_at(rate: float) -> Planned:
        requests = max(math.ceil(rate * (seconds or _SECONDS)), 10)
        paced = msgspec.structs.replace(
            workload, request_rate=float(rate), requests=requests, duration=None
        )
        point = msgspec.structs.replace(planned.point, workload=paced)
        return replace(planned, point=point, fingerprint=point.fingerprint)

    return point_at


def search(
    sweep: Sweep,
    point_at: PointAt,
    objectives: Sequence[Objective],
    scale: Scale,
    on_trial: Callable[[Trial], None],
) -> Found:
    tried = _Trials(sweep, point_at, objectives)
    stored = _stored_loads(sweep.store, point_at, scale)
    while (load := slo.next_load(tried.trials.values(), scale)) is not None:
        if tried.measured >= slo.allowance(tried.trials.values()):
            break
        free = _inside(stored, *slo.boundary(tried.trials.values()))
        spent = tried.measured
        on_trial(tried.take(free[len(free) // 2] if free else load))
        if free and tried.measured > spent:  # The sweep finds them stale, so they save nothing.
            stored = []
    trials = tuple(tried.trials[load] for load in sorted(tried.trials))
    return Found(*slo.boundary(trials), trials, load is None)


def _stored_loads(store: Store, point_at: PointAt, scale: Scale) -> list[float]:
    """The loads at which this very arm has a measurement, such as its catalog's."""
    results = store.latest_results(config=point_at(scale.first).config, kind=LOAD)
    fingerprints = {each.fingerprint for each in results}
    loads = {r.at.load.conc if scale.whole else r.at.load.request_rate for r in results}
    return sorted(
        load
        for load in loads
        if load
        and scale.lowest <= load <= scale.highest
        and point_at(load).fingerprint in fingerprints
    )


def _inside(loads: Sequence[float], best: Trial | None, over: Trial | None) -> list[float]:
    low, high = best.load if best else 0, over.load if over else math.inf
    return [load for load in loads if low < load < high]


class _Trials:
    """Takes measurements, and keeps what each load has shown so far."""

    def __init__(self, sweep: Sweep, point_at: PointAt, objectives: Sequence[Objective]) -> None:
        self._sweep, self._point_at, self._objectives = sweep, point_at, objectives
        self._valid: dict[float, int] = {}
        self._failures: dict[float, list[str]] = {}
        self.trials: dict[float, Trial] = {}
        self.measured = 0

    def take(self, load: float) -> Trial:
        """A load's stored or first measurement or, if it has been judged, one more."""
        planned = self._point_at(load)
        [answer] = self._sweep.measure([planned], repeats=self._valid.get(load, 0) + 1)
        if answer.status == "skipped":
            raise Failure(f"{planned.config} cannot be searched: {answer.reason}")
        failures = self._failures.setdefault(load, [])
        if answer.status == "failed":
            failures.append(answer.reason or "Its measurement failed.")
        self.measured += answer.status != "reused"
        stored = self._sweep.store.results(id=answer.measurements, imported=False)
        metrics = [objective.metric for objective in self._objectives]
        valid = [
            with_percentiles(self._sweep.store, each, metrics) for each in stored if each.valid
        ]
        self._valid[load] = len(valid)
        self.trials[load] = slo.judge(load, valid, failures, self._objectives)
        return self.trials[load]
