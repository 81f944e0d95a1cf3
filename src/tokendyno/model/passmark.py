"""Which pass mark an eval has, and whether its score reaches it.

A mark is no part of a fingerprint, so a score is judged anew each time that it is used.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tokendyno.base.words import counted
from tokendyno.model.point import Eval, Point
from tokendyno.model.result import Result


class PassMarks(NamedTuple):
    own: Mapping[str, float] = {}  # The workspace's, by model.
    by_task: Mapping[str, float] = {}  # InferenceX's, for a model that has none of its own.
    by_model: Mapping[str, Mapping[str, float]] = {}

    def of_tasks(self, model: str) -> dict[str, float]:
        """The workspace's own mark is for the usual task."""
        own = {Eval().task: self.own[model]} if model in self.own else {}
        return {
            Eval().task: Eval().pass_mark,
            **self.by_task,
            **self.by_model.get(model, {}),
            **own,
        }

    def of_recipe(self, model: str, task: str) -> float:
        """For an eval whose recipe gives no mark."""
        return self.own.get(model, self.of_tasks(model).get(task, Eval().pass_mark))


def passes(score: float, pass_mark: float) -> bool:
    return score >= pass_mark


def shortfall(repeats: Iterable[Result], point: Point) -> str | None:
    """Why an eval does not pass, if it does not. Each of its repeats must."""
    assert point.eval
    scored = (each for each in repeats if "score" in each.figures)
    lowest = min(scored, key=lambda each: each.figures["score"], default=None)
    if lowest is None:
        return f"it has no valid {point.eval.task} eval."
    task = lowest.at.workload.name
    mark = point.eval.mark_of(task)
    score, error = lowest.figures["score"], lowest.figures.get("score_se")
    if passes(score, mark):
        return None
    detail = f" ± {error:.3f}" if error else ""
    detail += f" on {counted(lowest.questions, 'question')}" if lowest.questions else ""
    return (
        f"{task} scored {score:.3f}{detail}, under the pass mark of {mark:g}. "
        "Its samples.jsonl has the answers."
    )
