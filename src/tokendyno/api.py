"""The public Python API. These names are promised, and no others; see docs/python.md."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from tokendyno.analysis.verdicts import MARGIN
from tokendyno.base.errors import Failure, InputError, Problem
from tokendyno.catalog.filters import Filters
from tokendyno.exchange.exporting import exported_rows
from tokendyno.load import client
from tokendyno.load.records import Outcome, Progress
from tokendyno.load.spec import Load
from tokendyno.model.summary import summary_of
from tokendyno.plan.display import plan_rows
from tokendyno.plan.overrides import Overrides
from tokendyno.results.sides import compare_in
from tokendyno.store.store import open_store
from tokendyno.sweep.control.controller import open_sweep
from tokendyno.sweep.control.forecast import forecast
from tokendyno.sweep.control.options import Options
from tokendyno.workspace import select

__all__ = ["Failure", "InputError", "Load", "Outcome", "compare", "measure", "plan", "rows", "run"]

_Folder = str | os.PathLike[str]
_Json = dict[str, Any]


def plan(
    workspace: _Folder,
    *keys: str,
    since: str | None = None,
    conc: Sequence[int] = (),
    image: str | None = None,
    args: Mapping[str, Any] | None = None,
    env: Mapping[str, str] | None = None,
) -> list[_Json]:
    """The rows of `tokendyno plan --json`. `args` and `env` are as a recipe's."""
    root, overrides = _root(workspace), Overrides(image, args or {}, env or {})
    points = select(root, keys, Filters(conc=tuple(conc)), since, overrides, _warn)
    return list(map(_plain, plan_rows(points, forecast(root, points))))


def run(
    workspace: _Folder,
    *keys: str,
    since: str | None = None,
    conc: Sequence[int] = (),
    image: str | None = None,
    args: Mapping[str, Any] | None = None,
    env: Mapping[str, str] | None = None,
    force: bool = False,
    repeats: int = 1,
    official: bool = False,
) -> _Json:
    """Measure as `tokendyno run --json` does. Points that fail are counted, and raise nothing."""
    if repeats < 1:
        raise InputError(f"repeats is {repeats}. Give 1 or more.")
    root, overrides = _root(workspace), Overrides(image, args or {}, env or {})
    points = select(root, keys, Filters(conc=tuple(conc)), since, overrides, _warn)
    options = Options(force=force, repeats=repeats, official=official)
    with open_sweep(root, options) as opened:
        opened.measure(points)
    return _plain(summary_of(opened.run))


def rows(
    workspace: _Folder,
    *,
    run: str | None = None,
    kind: Literal["load", "eval"] | None = None,
    valid: bool = False,
    official: bool = False,
) -> list[_Json]:
    """The rows of `tokendyno export`."""
    store = open_store(_root(workspace))
    _warn(store.damaged())
    return list(map(_plain, exported_rows(store, run, kind, valid=valid, official=official)))


def compare(
    workspace: _Folder, base: str, new: str | None = None, *, margin: float = MARGIN
) -> _Json:
    """The verdicts of `tokendyno compare --json`. A side is a run, an import or "official".

    A run of `tokendyno ab` has both sides itself.
    """
    if not 0 <= margin < 1:
        raise InputError(f"margin is {margin}. Give a fraction such as 0.02.")
    return _plain(compare_in(_root(workspace), base, new, margin))


def measure(
    url: str,
    load: Load,
    *,
    headers: Mapping[str, str] | None = None,
    workers: int | None = None,
    progress: Callable[[Progress], None] | None = None,
    stop: Callable[[], str | None] | None = None,
) -> Outcome:
    """Warm a running server up and measure it, as `tokendyno load` does.

    What the server does wrong, and Ctrl-C, give an outcome that is not valid. `stop` is asked
    often, and ends the load by giving a reason.
    """
    return client.measure(url, load, headers=headers, workers=workers, progress=progress, stop=stop)


def _root(workspace: _Folder) -> Path:
    if not os.path.isdir(workspace):
        raise InputError(f"{workspace} is no folder. Name a workspace's folder.")
    return Path(workspace).resolve()


def _warn(problems: Sequence[Problem]) -> None:
    for problem in problems:
        warnings.warn(str(problem), stacklevel=2)


def _plain(value: object) -> _Json:
    """What a reader of the command's JSON gets: lists for tuples, and None for NaN."""
    return msgspec.json.decode(msgspec.json.encode(value), type=_Json)
