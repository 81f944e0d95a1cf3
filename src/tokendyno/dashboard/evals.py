"""Eval scores, each beside the mark that it must reach."""

from dataclasses import dataclass

from tokendyno.analysis.series import Row, model_of, series_of, topology_of
from tokendyno.dashboard.curves import NamedSeries, named
from tokendyno.dashboard.workspace import Workspace
from tokendyno.inferencex.rows import EVAL, is_number
from tokendyno.model.point import Eval


@dataclass(frozen=True)
class Score:
    id: str
    model: str
    task: str
    series: NamedSeries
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
    declared = workspace.declared
    marks = {e.fingerprint: e.eval.pass_mark for p in declared.points if (e := p.eval) and e.eval}
    rows = reversed(workspace.store.rows(kind=EVAL))
    return [
        _score(row, marks[key] if (key := row["fingerprint"]) in marks else _mark(workspace, row))
        for row in rows
        if row["valid"] and is_number(row.get("score"))
    ]


def _mark(workspace: Workspace, row: Row) -> float | None:
    """The mark of an eval that the catalog does not hold: its own, or else its model's."""
    measurement = workspace.store.measurement(row["id"])
    if measurement and measurement.point.eval:
        return measurement.point.eval.pass_mark
    usual = Eval()
    if row.get("task") != usual.task:
        return None
    return workspace.declared.settings.pass_marks.get(model_of(row), usual.pass_mark)


def _score(row: Row, mark: float | None) -> Score:
    return Score(
        id=row["id"],
        model=model_of(row),
        task=row.get("task") or "unknown",
        series=named(series_of(row)),
        topology=topology_of(row),
        conc=row.get("conc"),
        score=row["score"],
        score_se=row.get("score_se"),
        questions=row.get("n_eff"),
        pass_mark=mark,
        passed=None if mark is None else row["score"] >= mark,
        date=row.get("date"),
        official=row["official"],
        imported=bool(row.get("imported")),
    )
