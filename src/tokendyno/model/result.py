"""A result: one try at one point, whether tokendyno measured it or another tool did.

Charts, comparisons, histories and costs read nothing else. `result_of` makes one from a stored
measurement, and `inferencex.results` from an imported row.
"""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, Literal

from msgspec.structs import asdict, replace

from tokendyno.base.data import grouped
from tokendyno.base.words import first_line
from tokendyno.model.coordinates import Coordinates
from tokendyno.model.metrics import figures_in, is_number
from tokendyno.model.point import Point
from tokendyno.model.records import Measurement
from tokendyno.model.resultfile import mean_lengths
from tokendyno.model.value import Value, timestamp_of

Kind = Literal["load", "eval", "profile"]
LOAD: Kind = "load"
EVAL: Kind = "eval"
PROFILE: Kind = "profile"  # It has the engine's trace, and no figures.


class Subject(Value, frozen=True, kw_only=True):
    """Which point a result is of, or will be of: all that decides what it is compared with."""

    at: Coordinates
    kind: Kind = LOAD
    config: str | None = None
    fingerprint: str | None = None
    # The lengths that its server was started for. They may be all that tells two evals apart.
    launched_for: tuple[int | None, int | None] | None = None
    client: str | None = None
    method: int | None = None


class Conditions(Value, frozen=True, kw_only=True):
    """What can explain a change without forbidding a comparison. None where it is unknown."""

    driver: str | None = None
    cluster: str | None = None
    gpu_name: str | None = None
    cpu_name: str | None = None
    model_revision: str | None = None
    shared_node: bool | None = None
    input_len_range: Any = None
    output_len_range: Any = None
    num_prompts: int | None = None
    burstiness: float | None = None
    seed: Any = None
    chat_template: bool | None = None


class Result(Subject, frozen=True, kw_only=True):
    id: str  # Empty for a point that has failed with no measurement.
    figures: dict[str, float] = {}  # By their names in `METRICS`; only those that exist.
    questions: int | None = None  # Of an eval.
    valid: bool = True
    reasons: tuple[str, ...] = ()  # Why it is invalid.
    failure: str | None = None  # The first of those, as a sentence.
    official: bool = False
    retraction: str | None = None  # Why it was withdrawn. It is then neither valid nor official.
    imported: bool = False
    run: str | None = None
    image: str | None = None
    engine: str | None = None  # What the image's name stood for.
    time: float | None = None  # When it ended.
    date: str | None = None  # The day that charts file it under.
    seconds: float = 0  # Of warm-up and load.
    boot_seconds: float = 0
    conditions: Conditions = Conditions()


class Repeats(Subject, frozen=True, kw_only=True):
    """The tries at one point, oldest first. Its value is the mean of the valid ones."""

    tries: tuple[Result, ...]

    @classmethod
    def of(cls, tries: Sequence[Result]) -> "Repeats":
        subject = {name: getattr(tries[0], name) for name in Subject.__struct_fields__}
        return cls(**subject, tries=tuple(tries))

    @property
    def valid(self) -> list[Result]:
        return [each for each in self.tries if each.valid]

    @property
    def latest(self) -> Result:
        """The last valid try, or else the last."""
        return (self.valid or self.tries)[-1]

    def values(self, metric: str) -> list[float]:
        return [each.figures[metric] for each in self.valid if metric in each.figures]

    def mean(self, metric: str) -> float | None:
        values = self.values(metric)
        return fmean(values) if values else None

    def means(self, metrics: Iterable[str]) -> dict[str, float]:
        return {name: mean for name in metrics if (mean := self.mean(name)) is not None}


def points_of(results: Iterable[Result]) -> list[Repeats]:
    """Results of other tools have no fingerprint, and nothing says that two of them are repeats."""
    # An imported row may have been edited, and still carry the fingerprint of another point.
    points = grouped(results, lambda each: (each.fingerprint or each.id, each.at.place()))
    return [Repeats.of(tries) for tries in points.values()]


def kind_of_point(point: Point) -> Kind:
    return EVAL if point.eval else PROFILE if point.profile else LOAD


def subject_of(point: Point, config: str, fingerprint: str) -> Subject:
    return Subject(
        at=point.coordinates,
        kind=kind_of_point(point),
        config=config,
        fingerprint=fingerprint,
        launched_for=(point.case.isl, point.case.osl),
        client=point.client,
        method=point.method,
    )


def result_of(measurement: Measurement) -> Result:
    """As yet neither official nor retracted: other records decide that."""
    point, reported = measurement.point, measurement.reported
    subject = subject_of(point, measurement.config, measurement.fingerprint)
    workload = subject.at.workload
    if measurement.valid:  # A script's client may send other lengths than it was told to.
        workload = workload.as_measured(*mean_lengths(reported))
    if point.eval:  # A script chooses its task itself.
        workload = replace(workload, name=reported.get("task") or workload.name)
    subject = replace(subject, at=replace(subject.at, workload=workload), client=measurement.client)
    return Result(
        **asdict(subject),
        id=measurement.id,
        figures=figures_in(reported),
        questions=reported.get("n_eff"),
        valid=measurement.valid,
        reasons=tuple(reason.code for reason in measurement.reasons),
        failure=next((first_line(reason.message) for reason in measurement.reasons), None),
        run=measurement.run,
        image=point.case.image,
        engine=measurement.resolved.engine,
        time=measurement.finished,
        date=timestamp_of(measurement.finished)[:10],
        seconds=measurement.finished - measurement.started,
        boot_seconds=measurement.boot_seconds or 0,
        conditions=_conditions(measurement),
    )


def _conditions(measurement: Measurement) -> Conditions:
    provenance, resolved, result = measurement.provenance, measurement.resolved, measurement.result
    settings = measurement.point.workload
    # A script's client writes what it likes.
    requests, burstiness = result.get("num_prompts"), result.get("burstiness")
    return Conditions(
        driver=provenance.driver,
        cluster=provenance.cluster,
        gpu_name=resolved.gpu,
        cpu_name=provenance.cpu,
        model_revision=resolved.model_revision,
        shared_node=resolved.shared,
        input_len_range=result.get("input_len_range"),
        output_len_range=result.get("output_len_range"),
        num_prompts=requests if type(requests) is int else None,
        burstiness=burstiness if is_number(burstiness) else None,
        seed=result.get("seed"),
        chat_template=settings.chat_template if settings else None,
    )
