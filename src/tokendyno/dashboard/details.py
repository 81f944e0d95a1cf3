"""Measurements: all of them as rows, and one with everything that was kept of it."""

import shlex
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from tokendyno.dashboard.curves import NamedSeries, named
from tokendyno.dashboard.workspace import Workspace
from tokendyno.exchange.exporting import exported_rows
from tokendyno.load.records import REQUESTS_FILE, read_requests
from tokendyno.model.coordinates import Coordinates
from tokendyno.model.records import Measurement
from tokendyno.model.result import EVAL, Kind, Result
from tokendyno.plan.display import launch_lines, shown_launch
from tokendyno.results.reproduce import steps_of
from tokendyno.store.answers import repeats_of
from tokendyno.store.store import Store

_LOG_BYTES = 8000
_MOST_BINS = 30


@dataclass(frozen=True)
class Histogram:
    """Completed requests by one latency. `edges` are in seconds."""

    metric: str
    edges: list[float]
    counts: list[int]


@dataclass(frozen=True)
class Log:
    name: str
    tail: str
    truncated: bool


@dataclass(frozen=True)
class Recorded:
    """What only tokendyno's own measurements have. `environment` is by role.

    `repeats` are the valid measurements of its point in its run, whose mean a chart shows.
    """

    repeats: list[str]
    command: list[str]
    environment: dict[str, dict[str, str]]
    reproduce: list[str]
    reasons: list[str]
    warnings: list[str]
    histograms: list[Histogram]
    logs: list[Log]


@dataclass(frozen=True)
class Nearest:
    """The config that comes closest to an imported row, and the command that measures it."""

    config: str
    is_exact: bool  # It has the row's very topology and concurrency.
    command: str


@dataclass(frozen=True)
class MeasurementDetails:
    series: NamedSeries
    model: str
    workload: str
    topology: str
    row: dict[str, Any]
    recorded: Recorded | None
    random_speculation: bool
    declared: Nearest | None  # For an imported row.


def measurements(
    workspace: Workspace,
    run: str = "",
    kind: Kind | None = None,
    valid: bool = False,
    official: bool = False,
) -> list[dict[str, Any]]:
    """The rows that `tokendyno export` prints, given the flags of the same names."""
    return exported_rows(workspace.store, run or None, kind, valid=valid, official=official)


def measurement(workspace: Workspace, id: str) -> MeasurementDetails:
    """One measurement or imported row, with its command, its log and its latencies."""
    store = workspace.store
    (result,) = store.results(id=store.named(id, "measurement", "row").id)
    (row,), own = store.rows(id=result.id), store.measurement(result.id)
    place = named(result.at.series), *result.at.chart, result.at.arm
    recorded, declared = (
        (_recorded(store, own), None) if own else (None, _nearest(workspace, result))
    )
    return MeasurementDetails(*place, row, recorded, result.at.speculates_on_random, declared)


def _nearest(workspace: Workspace, result: Result) -> Nearest | None:
    at, charts = result.at, workspace.declared.by_chart
    alike = [
        (config, own)
        for (model, _), points in charts.items()
        for config, own in (points if model == at.model else ())
        if own.series == at.series
    ]
    if not alike:
        return None

    def likeness(each: tuple[str, Coordinates]) -> tuple[bool, ...]:
        return each[1].chart == at.chart, each[1].arm == at.arm, each[1].load == at.load

    config, own = max(alike, key=likeness)
    words = ["tokendyno", "run", config, *["--evals-only"] * (result.kind == EVAL)]
    if own.chart == at.chart and own.workload.isl:
        words += ["--seq-lens", f"{own.workload.isl}/{own.workload.osl}"]
    if is_exact := all(likeness((config, own))):
        words += ["--conc", str(own.load.conc)]
    return Nearest(config, is_exact, shlex.join(words))


def _recorded(store: Store, own: Measurement) -> Recorded:
    launch = own.point.launch
    shown = shown_launch(launch) if launch else {"roles": []}
    roles = shown.get("roles", [shown | {"role": "script"}])
    return Recorded(
        repeats=[each.id for each in store.results(id=repeats_of(store, own)) if each.valid],
        command=launch_lines(launch) if launch else [],
        environment={role["role"]: role["env"] for role in roles if role["env"]},
        reproduce=steps_of(own),
        reasons=[each.message for each in own.reasons],
        warnings=[each.message for each in own.warnings],
        histograms=_histograms(store.attachment(own.id, REQUESTS_FILE)),
        logs=[_log(name, content) for name, content in store.logs(own.id).items()],
    )


def _log(name: str, content: bytes) -> Log:
    tail = content[-_LOG_BYTES:].decode(errors="replace")
    cut = len(content) > _LOG_BYTES
    return Log(name, tail.partition("\n")[2] or tail if cut else tail, cut)


def _histograms(records: bytes | None) -> list[Histogram]:
    completed = [each for each in read_requests(records) if not each.failure] if records else []
    found = []
    for metric in ("ttft", "tpot", "e2el"):
        if values := [ms / 1000 for ms in map(attrgetter(f"{metric}_ms"), completed) if ms]:
            bins = min(_MOST_BINS, max(5, len(values) // 2))
            # Left to itself, numpy spreads equal values over a whole second.
            span = 0.999 * min(values), 1.001 * max(values)
            counts, edges = np.histogram(values, bins, span)
            found.append(Histogram(metric, edges.tolist(), counts.tolist()))
    return found
