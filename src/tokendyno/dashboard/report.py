"""Writes the dashboard as one file, by asking beforehand what the pages would ask a server."""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

import msgspec

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.files import write_whole
from tokendyno.base.masking import Masker
from tokendyno.dashboard import curves, details, evals, history, overlay, overview, runs
from tokendyno.dashboard.page import whole_page
from tokendyno.dashboard.workspace import Watcher, Workspace

# A report stays small enough to load, however large the store grows.
_MOST_DATES = 90
_MOST_RUNS = 30
_MOST_DETAILS = 3000
_POINTS_FOR_DATES = 15_000  # Of each chart.
_POINTS_FOR_RUNS = 3000

Question = tuple[str, ...]  # An endpoint's name, then its parameters as api.js lists them.


def write_report(root: Path, output: Path, keep: Collection[str] = ()) -> overview.Overview:
    """Write the report, and say what it holds. It holds the runs in `keep`, however old."""
    workspace = Watcher(root).workspace()
    about = overview.overview(workspace)
    answers = dict(_answers(workspace, about, keep))
    for id_ in islice(dict.fromkeys(_ids(answers)), _MOST_DETAILS):
        answers["measurement", id_] = details.measurement(workspace, id_)
    page = whole_page(Masker().json(_packed(answers))).encode()
    try:
        write_whole(output, page)
    except (FileExistsError, FileNotFoundError, NotADirectoryError, PermissionError) as error:
        message = f"cannot be written: {error.strerror}. Name another place with -o."
        raise InputError(Problem(message, str(output))) from None
    return about


def _answers(
    workspace: Workspace, about: overview.Overview, keep: Collection[str]
) -> Iterator[tuple[Question, object]]:
    summaries = runs.runs(workspace)
    yield ("overview",), about
    yield ("evals",), evals.evals(workspace)
    yield ("runs",), summaries
    points = 0
    for age, summary in enumerate(summaries):
        if summary.run in keep or (age < _MOST_RUNS and points < _POINTS_FOR_RUNS):
            yield from _run_answers(workspace, summary.run)
        points += (
            summary.measured + summary.reused + summary.failed + summary.skipped + summary.pending
        )
    for chart in about.charts:
        yield from _chart_answers(workspace, chart.model, chart.workload)


def _run_answers(workspace: Workspace, id_: str) -> Iterator[tuple[Question, object]]:
    laid = overlay.overlay(workspace, id_)
    yield ("run", id_), runs.run(workspace, id_)
    yield ("overlay", id_), laid
    for each in laid.charts:
        chart = each.model, each.workload
        yield ("overlay/curves", id_, *chart), overlay.overlay_curves(workspace, id_, *chart)


def _chart_answers(
    workspace: Workspace, model: str, workload: str
) -> Iterator[tuple[Question, object]]:
    chart = model, workload
    now = curves.curves(workspace, *chart)
    points = sum(len(curve.points) for curve in now.curves)
    dates = now.dates[-min(_MOST_DATES, 1 + _POINTS_FOR_DATES // max(points, 1)) :]
    yield ("curves", *chart, ""), curves.Curves(dates, now.curves)
    for date in dates:
        drawn = curves.curves(workspace, *chart, date).curves
        yield ("curves", *chart, date), curves.Curves(dates, drawn)
    usual = history.history(workspace, model, workload)
    yield ("history", *chart, ""), usual
    for key in (series.key for series in usual.all_series):
        yield ("history", *chart, key), history.history(workspace, model, workload, key)


def _ids(answers: dict[Question, object]) -> Iterator[str]:
    """The measurements that can be clicked, those that matter most first."""
    for question, answer in answers.items():
        if isinstance(answer, curves.Curves) and (question[0] != "curves" or not question[-1]):
            yield from (point.id for curve in answer.curves for point in curve.points)
    for answer in answers.values():
        if isinstance(answer, runs.RunDetails):
            yield from (id_ for point in answer.points for id_ in point.measurements)
    scores = answers["evals",]
    assert isinstance(scores, list)
    yield from (score.id for score in scores)
    pasts = (answer for answer in answers.values() if isinstance(answer, history.SeriesHistory))
    samples = [point for past in pasts for line in past.lines for point in line.points]
    yield from (point.id for point in sorted(samples, key=lambda p: p.timestamp, reverse=True))


def _packed(answers: dict[Question, object]) -> bytes:
    """The answers as JSON. A curve is the same on most dates, so each is held once, by number."""
    numbers: dict[bytes, int] = {}
    packed = {}
    for question, answer in answers.items():
        if isinstance(answer, curves.Curves):
            each = map(msgspec.json.encode, answer.curves)
            held = [numbers.setdefault(curve, len(numbers)) for curve in each]
            answer = {"dates": answer.dates, "curves": held}
        packed["\n".join(question)] = answer
    return msgspec.json.encode({"answers": packed, "curves": list(map(msgspec.Raw, numbers))})
