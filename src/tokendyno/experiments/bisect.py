"""Finds the first image in a list at which one point got worse."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tokendyno.analysis.verdicts import ASSUMED, INCONCLUSIVE, WORSE, MetricChange
from tokendyno.base.errors import Failure, InputError, did_you_mean
from tokendyno.model.metrics import METRICS
from tokendyno.model.result import Result
from tokendyno.plan.planned import Planned
from tokendyno.results.reproduce import steps_of
from tokendyno.results.sides import compare_results
from tokendyno.sweep.control.controller import Sweep

_SURE_REPEATS = 3
# How far an image lies on the way from the good end to the bad one. Between these it is unsure.
_NEAR_GOOD, _NEAR_BAD = 0.25, 0.75


class Bisection(NamedTuple):
    last_good: str
    first_bad: str | None  # None where the list's end is no worse than its start.
    change: MetricChange  # From the last good image to the first bad one, or to the list's end.
    untested_images: list[str]  # Those between the two that would not run, and may be the cause.
    skipped_images: dict[str, str]  # Every image that would not run, and why.
    reproduction: str | None = None


def check_metric(metric: str) -> None:
    known = [name for name, each in METRICS.items() if not each.may_be_zero]  # It takes ratios.
    if metric not in known:
        fix = did_you_mean(metric, known) or f" Use one of {', '.join(known)}."
        raise InputError(f'--metric: "{metric}" is no metric.{fix}')


@dataclass
class Bisector:
    sweep: Sweep
    images: Sequence[str]  # Oldest first.
    point_at: Callable[[str], Planned]
    metric: str
    margin: float
    results: dict[str, list[Result]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)

    def run(self) -> Bisection:
        images = self.images
        start = next(filter(self._runs, images), None)
        end = next(filter(self._runs, reversed(images)), None)
        if start is None or end is None or start == end:
            whys = "".join(f"\n  {image}: {why}" for image, why in self.skipped.items())
            raise Failure(f"Fewer than two of the images gave a result.{whys}")
        if self._change(start, end).verdict == INCONCLUSIVE:
            self._top_up(start, end)
        if (change := self._change(start, end)).verdict != WORSE:
            return Bisection(end, None, change, [], self.skipped)
        good, bad = start, end
        while left := [each for each in _between(images, good, bad) if each not in self.skipped]:
            middle = left[len(left) // 2]
            if self._runs(middle):
                good, bad = (good, middle) if self._is_bad(middle, start, end) else (middle, bad)
        if self._change(good, bad).verdict != WORSE:
            self._top_up(good, bad)
        found = Bisection(
            good, bad, self._change(good, bad), _between(images, good, bad), self.skipped
        )
        return found._replace(reproduction=self._reproduction(found, bad))

    def _runs(self, image: str, repeats: int | None = None) -> bool:
        if image not in self.skipped and (repeats or image not in self.results):
            (answer,) = self.sweep.measure([self.point_at(image)], repeats=repeats)
            stored = self.sweep.store.results(id=answer.measurements, imported=False)
            if usable := [each for each in stored if each.valid and self.metric in each.figures]:
                self.results[image] = usable
            elif image not in self.results:
                self.skipped[image] = (answer.reason or f"no {self.metric}").splitlines()[0]
        return image in self.results

    def _top_up(self, *images: str) -> None:
        for image in images:
            if len(self.results[image]) < _SURE_REPEATS:
                self._runs(image, _SURE_REPEATS)

    def _change(self, base: str, new: str) -> MetricChange:
        sides = self.results[base], self.results[new]
        return compare_results(self.sweep.store, *sides, self.margin, [self.metric]).points[0]

    def _is_bad(self, image: str, start: str, end: str) -> bool:
        def way() -> float:
            here, there = (self._change(start, each).change or 0 for each in (image, end))
            return math.log1p(here) / math.log1p(there)

        if way() >= _NEAR_BAD:
            return True
        if way() <= _NEAR_GOOD and self._change(start, image).verdict != WORSE:
            return False
        # One wrong turn would blame an innocent image, so an unsure one is measured again.
        self._top_up(start, image)
        return way() > 0.5 or self._change(start, image).verdict == WORSE

    def _reproduction(self, found: Bisection, bad: str) -> str:
        measurement = self.sweep.store.measurement(self.results[bad][-1].id)
        assert measurement
        case, change = measurement.point.case, found.change
        machine = (measurement.resolved.gpu or measurement.provenance.cpu or case.hw).strip()
        driver = (
            f", driver {measurement.provenance.driver}" if measurement.provenance.driver else ""
        )
        interval = "interval, from assumed noise," if change.noise == ASSUMED else "95% interval"
        lines = [
            f"## {self.metric} changes by {change.change:+.1%} at {bad}",
            "",
            f"{case.model} ({case.precision}) on {case.gpus} x {machine}{driver}; "
            f"{change.topology}, {change.workload} tokens in/out, concurrency {case.conc}.",
            "",
            f"| | Image | {self.metric} | Measurements |",
            "|---|---|---|---|",
            f"| Last good | `{found.last_good}` | {change.base:.5g} | {change.samples[0]} |",
            f"| First bad | `{bad}` | {change.new:.5g} | {change.samples[1]} |",
            "",
            f"The change's {interval} is {change.low:+.1%} to {change.high:+.1%}.",
        ]
        if change.verdict != WORSE:
            lines.append("That step alone is within the noise, so the loss may be gradual.")
        if found.untested_images:
            names = ", ".join(f"`{image}`" for image in found.untested_images)
            lines.append(f"Images between the two did not run, and may hold the cause: {names}.")
        steps = ["```sh", *steps_of(measurement), "```"]
        return "\n".join([*lines, "", "Run this in each of the two images:", "", *steps])


def _between(images: Sequence[str], first: str, last: str) -> list[str]:
    return list(images[images.index(first) + 1 : images.index(last)])
