"""Measures a search's loads as ordinary points of one run, within its bounds."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from tokendyno.analysis import slo
from tokendyno.analysis.slo import Objective
from tokendyno.base.errors import InputError
from tokendyno.experiments.tune.aims import Rung, RungResult
from tokendyno.experiments.tune.points import SettingPlanner
from tokendyno.experiments.tune.proof import ROUNDS
from tokendyno.experiments.tune.space import Setting
from tokendyno.model.metrics import THROUGHPUT
from tokendyno.model.records import OVER_BUDGET, Answer, Tuning
from tokendyno.model.result import Result
from tokendyno.plan.planned import Planned
from tokendyno.results.percentiles import with_percentiles
from tokendyno.store.store import Store
from tokendyno.sweep.control.controller import Sweep

_BELIEVED_S = 7 * 86_400  # For which an earlier tuning's failed start is not tried again.


class Bounds(NamedTuple):
    gpu_hours: float | None = None  # Of the search and the proof together.
    launches: int | None = None  # Of the search. Reused ones count, so a resumed search ends alike.


class SweepBench:
    def __init__(
        self,
        sweep: Sweep,
        planner: SettingPlanner,
        objectives: Sequence[Objective],
        bounds: Bounds,
        earlier: Sequence[Tuning],
    ) -> None:
        self._sweep, self._planner = sweep, planner
        self._objectives, self._bounds = objectives, bounds
        self._launched: set[str] = set()
        self._results: dict[Setting, list[Result]] = {}
        self._failed = {
            id_
            for tuning in earlier
            for trial in tuning.trials[1:]
            for id_ in trial.measurements
            if trial.status == "failed"
        }
        self.bound_reached: str | None = None

    def rungs(self, setting: Setting) -> Sequence[Rung]:
        return list(self._planner.points(setting))

    def affords(self, settings: Sequence[Setting]) -> bool:
        launches, hours = self._bounds.launches, self._bounds.gpu_hours
        wanted = sum(map(self._launches_of, settings))
        if launches and self._launches_used + wanted > launches:
            self.bound_reached = f"--max-launches {launches}"
        # Both sides of the proof, in each round, cost about a trial of today's settings.
        elif (
            hours
            and self._sweep.spent[1] + self._cost * (len(settings) + 2 * ROUNDS) > 3600 * hours
        ):
            self.bound_reached = f"--budget {hours:g}, which must also pay for the proof,"
        else:
            return True
        return False

    def measure(self, asked: Sequence[tuple[Setting, Rung]]) -> list[RungResult | None]:
        points = [replace(self._planner.points(s)[rung], eval=None) for s, rung in asked]
        found: dict[str, RungResult | None] = {}
        for planned in points:
            launch = _launch_of(planned)
            is_over = self._bounds.launches and self._launches_used >= self._bounds.launches
            if is_over and launch not in self._launched:
                found[planned.fingerprint] = None
                continue
            self._launched.add(launch)
            if failure := self._known_failure(planned):
                found[planned.fingerprint] = failure
        due = [planned for planned in points if planned.fingerprint not in found]
        for answer in self._sweep.measure(due) if due else ():
            found[answer.fingerprint] = self._result_of(answer)
        results = [found[planned.fingerprint] for planned in points]
        for (setting, _), result in zip(asked, results, strict=True):
            stored = self._sweep.store.results(id=result.measurements[-1:] if result else ())
            self._results.setdefault(setting, []).extend(stored)
        return results

    @property
    def _launches_used(self) -> int:
        return max(len(self._launched), self._sweep.spent[0])

    def _launches_of(self, setting: Setting) -> int:
        """A ladder is climbed only in part, about as far as today's was."""
        with suppress(InputError):
            launches = set(map(_launch_of, self._planner.points(setting).values()))
            return min(len(launches - self._launched), len(self._todays))
        return 0

    @property
    def _todays(self) -> list[Result]:
        return self._results[self._planner.space.today]

    @property
    def _cost(self) -> float:
        """The GPU seconds of one trial."""
        boots = {each.boot_seconds: each.at.topology.gpus for each in self._todays}
        booting = sum(seconds * gpus for seconds, gpus in boots.items())
        return booting + sum(each.seconds * each.at.topology.gpus for each in self._todays)

    def _known_failure(self, planned: Planned) -> RungResult | None:
        """That it did not start in a recent tuning."""
        store = self._sweep.store
        last = store.results(fingerprint=planned.fingerprint, imported=False)[-1:]
        for each in (each for each in last if each.id in self._failed and not each.boot_seconds):
            measurement = store.measurement(each.id)
            is_recent = time.time() - (each.time or 0) < _BELIEVED_S
            if measurement and is_recent and each.retraction is None:
                return RungResult(None, False, measurement.reasons[0].message, False, (each.id,))
        return None

    def _result_of(self, answer: Answer) -> RungResult | None:
        reason = answer.reason or answer.status
        if reason.startswith(OVER_BUDGET):
            self.bound_reached = f"--budget {self._bounds.gpu_hours:g}"
            return None
        stored = self._sweep.store.results(id=answer.measurements, imported=False)
        if valid := [each for each in stored if each.valid]:
            return rung_result(self._sweep.store, valid, self._objectives)
        has_started = any(each.boot_seconds for each in stored)
        return RungResult(None, False, reason, has_started, answer.measurements)


def rung_result(
    store: Store, valid: Sequence[Result], objectives: Sequence[Objective]
) -> RungResult:
    metrics = [objective.metric for objective in objectives]
    judged = slo.judge(
        0, [with_percentiles(store, each, metrics) for each in valid], (), objectives
    )
    ids = tuple(each.id for each in valid)
    return RungResult(judged.figures.get(THROUGHPUT), judged.meets, judged.failure, True, ids)


def _launch_of(planned: Planned) -> str:
    assert planned.point.launch
    return planned.point.launch.id
