"""Eval scores, each beside the mark that it must reach."""

from dataclasses import dataclass

from tokendyno.dashboard.curves import NamedSeries, named
from tokendyno.dashboard.workspace import Workspace
from tokendyno.model.passmark import passes
from tokendyno.model.point import Eval
from tokendyno.model.result import EVAL, Result


@dataclass(frozen=True)
class Score:
    id: str
    model: str
    task: str
    series: NamedSeries
    config: str | None
    image: str | None
    topology: str
    conc: int | None
    score: float
    score_se: float | None
    questions: int | None
    pass_mark: float | None
    passed: bool | None
    date: str | None
    official: bool
    imported: bool


def evals(workspace: Workspace) -> list[Score]:
    """Every valid score, newest first."""
    planned = (each.eval for each in workspace.declared.points)
    declared = {point.fingerprint: point.eval for point in planned if point}
    return [
        _score(each, _mark(workspace, each, declared.get(each.fingerprint or "")))
        for each in reversed(workspace.store.results(kind=EVAL))
        if each.valid and "score" in each.figures
    ]


def _mark(workspace: Workspace, result: Result, declared: Eval | None) -> float | None:
    """Today's mark, or else the one that it was measured with, or else its model's."""
    task = result.at.workload.name
    if not declared and (measurement := workspace.store.measurement(result.id)):
        declared = measurement.point.eval
    if declared:
        return declared.mark_of(task)
    return workspace.declared.pass_marks.of_tasks(result.at.model).get(task)


def _score(result: Result, mark: float | None) -> Score:
    at, score = result.at, result.figures["score"]
    return Score(
        id=result.id,
        model=at.model,
        task=at.workload.name,
        series=named(at.series),
        config=result.config,
        image=result.image,
        topology=at.arm,
        conc=at.load.conc,
        score=score,
        score_se=result.figures.get("score_se"),
        questions=result.questions,
        pass_mark=mark,
        passed=None if mark is None else passes(score, mark),
        date=result.date,
        official=result.official,
        imported=result.imported,
    )
