"""Which pass mark an eval has, and whether its score reaches it.

A mark is no part of a fingerprint, so a score is judged anew each time that it is used.
"""

from collections.abc import Iterable, Mapping

from tokendyno.base.words import counted
from tokendyno.model.point import Eval, Point
from tokendyno.model.result import Result


def pass_mark_for(model: str, marks: Mapping[str, float], own: float | None = None) -> float:
    """A recipe's own mark, or else the workspace's for the model, or else the usual one."""
    return marks.get(model, Eval().pass_mark) if own is None else own


def passes(score: float, pass_mark: float) -> bool:
    return score >= pass_mark


def shortfall(repeats: Iterable[Result], point: Point) -> str | None:
    """Why an eval does not pass, if it does not. Each of its repeats must."""
    assert point.eval
    task, mark = point.eval.task, point.eval.pass_mark
    scored = (each for each in repeats if "score" in each.figures)
    lowest = min(scored, key=lambda each: each.figures["score"], default=None)
    if lowest is None:
        return f"it has no valid {task} eval."
    score, error = lowest.figures["score"], lowest.figures.get("score_se")
    if passes(score, mark):
        return None
    detail = f" ± {error:.3f}" if error else ""
    detail += f" on {counted(lowest.questions, 'question')}" if lowest.questions else ""
    return (
        f"{task} scored {score:.3f}{detail}, under the pass mark of {mark:g}. "
        "Its samples.jsonl has the answers."
    )
