"""What a comparison says. Encoded, these values are the JSON of `tokendyno compare`."""

from typing import Any

from msgspec import Struct

from tokendyno.analysis.causes import SettingChange
from tokendyno.model.metrics import INTERACTIVITY
from tokendyno.model.result import Subject

BETTER, WORSE, SAME, INCONCLUSIVE = "better", "worse", "same", "inconclusive"
ASSUMED = "assumed"  # Noise that was never measured, so its interval has no known confidence.
MARGIN = 0.02
COMPARED = ("tput_per_gpu", "median_intvty", "median_ttft", "p99_ttft")


class PointFields(Struct, frozen=True, kw_only=True):
    """Which point a line is about."""

    config: str | None
    model_prefix: str
    series: str
    workload: str
    topology: str
    tp: int | None
    ep: int | None
    dp_attn: bool
    conc: int | None
    request_rate: float | None
    isl: int | None
    osl: int | None
    fingerprint: str | None


class MetricChange(PointFields, frozen=True, kw_only=True):
    """One metric at one pair of points. `change`, `low` and `high` are new / base - 1."""

    metric: str
    base: float | None
    new: float | None
    verdict: str
    change: float | None = None
    low: float | None = None
    high: float | None = None
    samples: tuple[int, int] = (0, 0)  # Measurements on each side, or an eval's questions.
    noise: str | None = None  # repeats, history, floor, assumed or questions.
    comparable: bool = True  # Not if a side lacks the figure, or was measured in another way.
    reason: str | None = None
    also_moved: dict[str, tuple[float, float]] = {}  # Where it is worse: base and new, by metric.


class UncomparedPoint(PointFields, frozen=True, kw_only=True):
    """A point that has failed, or has nothing valid to be compared with."""

    side: str  # base or new.
    reason: str


class FrontierChange(Struct, frozen=True, kw_only=True):
    """Throughput per GPU at one interactivity that both curves reach."""

    model_prefix: str
    series: str
    workload: str
    median_intvty: float  # The value of `axis`.
    axis: str = INTERACTIVITY
    base: float
    new: float
    change: float
    low: float | None
    high: float | None
    verdict: str
    comparable: bool = True
    reason: str | None = None


class Comparison(Struct, frozen=True, kw_only=True):
    margin: float
    points: list[MetricChange]
    unpaired: list[UncomparedPoint]
    newly_failing: list[UncomparedPoint]
    accuracy: list[MetricChange]  # Of the evals.
    frontiers: list[FrontierChange]
    notes: list[str]
    settings: list[SettingChange] = []  # Those in which paired points differ.

    @property
    def regressed(self) -> bool:
        """Frontiers don't count: a run of a few arms lies under a whole curve, and is no worse."""
        changes = (*self.points, *self.accuracy)
        return bool(self.newly_failing) or any(change.verdict == WORSE for change in changes)

    @property
    def is_empty(self) -> bool:
        """Whether nothing was compared that could have been found worse."""
        return not any(change.comparable for change in (*self.points, *self.accuracy))


def verdict_of(low: float, high: float, margin: float, higher_is_better: bool = True) -> str:
    if -margin <= low and high <= margin:
        return SAME
    if low > 0 or high < 0:
        return BETTER if (low > 0) == higher_is_better else WORSE
    return INCONCLUSIVE


def point_fields(subject: Subject) -> dict[str, Any]:
    """The fields of a PointFields."""
    at, topology = subject.at, subject.at.topology
    return {
        "config": subject.config,
        "model_prefix": at.model,
        "series": at.series.key,
        "workload": at.workload.name,
        "topology": at.arm,
        "tp": topology.tp or (0 if topology.prefill else None),
        "ep": topology.ep or None,
        "dp_attn": topology.dp_attn,
        "isl": at.workload.isl,
        "osl": at.workload.osl,
        "fingerprint": subject.fingerprint,
        **at.load._asdict(),
    }
