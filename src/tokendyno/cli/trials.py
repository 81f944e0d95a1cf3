"""Prints a tuning's trials, and which settings mattered."""

from itertools import starmap

from tokendyno.cli.tables import print_table
from tokendyno.model.records import TrialRecord, Tuning
from tokendyno.plan.options import word


def print_trials(tuning: Tuning) -> None:
    names = list(dict.fromkeys(name for trial in tuning.trials for name in trial.settings))

    def cells(number: int, trial: TrialRecord) -> list[object]:
        values = (word(trial.settings[name]) if name in trial.settings else None for name in names)
        change = None if trial.change is None else f"{trial.change:+.1%}"
        return [number or "today", *values, change, trial.status]

    print_table(["trial", *names, "change", "status"], starmap(cells, enumerate(tuning.trials)))
    if tuning.effects:
        losses = ", ".join(f"{name} {loss:.1%}" for name, loss in tuning.effects.items())
        print(f"\nWhat each setting's worst value would lose, by the search's model: {losses}.")
