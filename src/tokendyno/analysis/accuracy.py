"""Says whether accuracy moved, from the questions that two evals share."""

import math
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from tokendyno.analysis.student import critical
from tokendyno.analysis.verdicts import INCONCLUSIVE, verdict_of

Scores = Mapping[str, float]  # By question.


def paired_change(base: Scores, new: Scores, alpha: float, margin: float) -> dict[str, Any]:
    """The fields of a MetricChange. Questions that both get right, or both wrong, add no noise."""
    shared = [question for question in new if question in base]
    if len(shared) < 2:
        reason = "the two evals share too few scored questions"
        unknown = {"base": None, "new": None, "comparable": False}
        return unknown | {"verdict": INCONCLUSIVE, "reason": reason}
    before, after = (fmean(side[question] for question in shared) for side in (base, new))
    steps = [new[question] - base[question] for question in shared]
    # Bonett and Price's interval: one more gain and one more loss, so few questions stay unsure.
    padded = [*steps, 1.0, -1.0]
    centre = fmean(padded)
    error = math.sqrt(fmean((step - centre) ** 2 for step in padded) / len(padded))
    half = critical(alpha, len(shared) - 1) * error
    gained, lost = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
    found = {
        "base": before,
        "new": after,
        "samples": (len(shared), len(shared)),
        "noise": "questions",
        "reason": f"of {len(shared)} questions, {gained} gained and {lost} lost",
    }
    if before <= 0:  # No ratio exists, but the difference still has a sign.
        return found | {"verdict": verdict_of(centre - half, centre + half, 0)}
    low, high = (centre - half) / before, (centre + half) / before
    verdict = verdict_of(low, high, margin)
    return found | {"change": after / before - 1, "low": low, "high": high, "verdict": verdict}
