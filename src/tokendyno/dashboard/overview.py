"""What every page needs first: the charts there are, the assumptions, and what is wrong."""

import time
from dataclasses import dataclass
from typing import get_args

from tokendyno import __version__
from tokendyno.dashboard.workspace import Workspace
from tokendyno.model.hardware import Basis, priced_gpus, prices
from tokendyno.model.value import timestamp_of
from tokendyno.store.curves import Chart, charts, drawn_charts

_MOST_PROBLEMS = 8


@dataclass(frozen=True)
class ListedChart(Chart):
    has_curve: bool  # If not, all its results are history.
    is_declared: bool  # The catalog has points on it.


@dataclass(frozen=True)
class Overview:
    workspace: str
    version: str
    timestamp: str
    charts: list[ListedChart]
    prices: dict[str, dict[str, float]]
    own_prices: dict[str, float]  # Those of tokendyno.yaml, which are among the `prices`.
    kw_per_gpu: dict[str, float]
    has_catalog: bool
    problems: list[str]


def overview(workspace: Workspace) -> Overview:
    """The models and workloads with results, those with curves first, and prices and power."""
    declared = workspace.declared
    drawn = drawn_charts(workspace.store, workspace.current)
    found = [
        ListedChart(**vars(each), has_curve=name in drawn, is_declared=name in declared.by_chart)
        for each in charts(workspace.store)
        for name in [(each.model, each.workload)]
    ]
    found.sort(key=lambda c: (c.has_curve, c.last_date or "", c.measurements), reverse=True)
    return Overview(
        workspace=declared.root.resolve().name,
        version=__version__,
        timestamp=timestamp_of(time.time()),
        charts=found,
        own_prices=dict(declared.settings.prices),
        prices={basis: prices(basis, declared.settings.prices) for basis in get_args(Basis)},
        kw_per_gpu={hw: gpu.kw for hw, gpu in priced_gpus().items()},
        has_catalog=declared.has_catalog,
        problems=_problems(workspace),
    )


def _problems(workspace: Workspace) -> list[str]:
    problems = [str(each) for each in (*workspace.declared.problems, *workspace.store.damaged())]
    if (more := len(problems) - _MOST_PROBLEMS) > 0:
        return [*problems[:_MOST_PROBLEMS], f"And {more} more."]
    return problems
