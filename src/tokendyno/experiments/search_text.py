"""What a search found, in words and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from tokendyno.analysis.slo import Objective, Scale, Trial
from tokendyno.base.words import figure_text, first_line
from tokendyno.experiments.search import Found


def _named(load: float, scale: Scale) -> str:
    return f"concurrency {load}" if scale.whole else f"{load:g} requests/s"


def trial_verdict(trial: Trial) -> str:
    if trial.failure:
        return "failed"
    return f"misses {', '.join(trial.missed)}" if trial.missed else "meets"


def trial_line(trial: Trial, scale: Scale) -> str:
    figures = ", ".join(f"{name} {figure_text(value)}" for name, value in trial.figures.items())
    return f"  {_named(trial.load, scale)} {trial_verdict(trial)}{figures and f' ({figures})'}"


def conclusion_of(found: Found, scale: Scale) -> str:
    best, over = found.best, found.over
    sentences = [
        f"The most load that meets every objective is {_named(best.load, scale)}."
        if best
        else "No load meets every objective."
    ]
    if not over:
        sentences.append("That is the most that was allowed; raise --max to go on.")
    elif over.failure:
        failure = first_line(over.failure)
        sentences.append(f"But {_named(over.load, scale)} could not be judged: {failure}")
    else:
        missed = ", ".join(f"{name} is {figure_text(over.figures[name])}" for name in over.missed)
        sentences.append(f"At {_named(over.load, scale)}, {missed}.")
    if not found.settled:
        sentences.append("Noise kept moving the boundary, so it may lie a little to either side.")
    return " ".join(sentences)


def search_json(found: Found, objectives: Sequence[Objective], scale: Scale) -> dict[str, Any]:
    name = "conc" if scale.whole else "request_rate"

    def row(trial: Trial) -> dict[str, Any]:
        verdict = {"meets": trial.meets, "missed": trial.missed, "failure": trial.failure}
        return {name: trial.load, "tries": trial.tries} | verdict | trial.figures

    return {
        "conc": None,
        "request_rate": None,
        name: found.best and found.best.load,
        "settled": found.settled,
        "objectives": list(map(asdict, objectives)),
        "best": found.best and row(found.best),
        "over": found.over and row(found.over),
        "trials": list(map(row, found.trials)),
    }
