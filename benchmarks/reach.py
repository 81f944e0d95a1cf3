"""Counts the points that a clone's merges would have measured, beside those of its changelog.

The clone is InferenceX's or a fork. It is read through git, and nothing from it is run.
"""

import argparse
import re
import subprocess
from pathlib import Path

from tokendyno.base.errors import InputError
from tokendyno.gate.diff.change import change_between
from tokendyno.gate.diff.wording import sentence


def merges(clone, last, count):
    """The commits of the main line that name a pull request, newest first."""
    command = ["git", "-C", clone, "log", "--first-parent", "--format=%h %p|%s", last]
    lines = subprocess.check_output(command, text=True, errors="replace").splitlines()
    found = (line.partition("|") for line in lines)
    named = [commits.split()[:2] for commits, _, subject in found if re.search(r"#\d+", subject)]
    return named[:count]


def asked_for(change):
    """The timed points that its new entries make InferenceX measure."""
    added = {(p.config, p.point.coordinates.place()) for d in change.configs for p in d.added}
    return [
        planned
        for planned in change.head.plan.points
        if any(
            entry.covers(planned.config, planned.point.case.scenario)
            and not entry.options.get("evals-only")
            and (
                not entry.options.get("append-only")
                or (planned.config, planned.point.coordinates.place()) in added
            )
            for entry in change.history.new
        )
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path, help="the clone's folder")
    parser.add_argument("--last", default="843c6254f")
    parser.add_argument("--count", type=int, default=120)
    asked = parser.parse_args()
    ours = theirs = missed = unnamed = 0
    for head, base in merges(asked.clone, asked.last, asked.count):
        change = change_between(asked.clone, base, head)
        try:
            listed = len(asked_for(change))
        except InputError as error:
            print(f"{head} its changelog can't be read: {error}")
            listed = 0
        new = sum(len(diff.added) for diff in change.configs)
        ours, theirs = ours + new, theirs + listed
        print(f"{head} {new:5} points, and {listed:4} by its changelog", flush=True)
        untold = [d for d in change.configs if d.added and not change.entries_for(d.config)]
        missed, unnamed = missed + bool(untold), unnamed + sum(len(d.added) for d in untold)
        for text in list(dict.fromkeys(sentence(e) for d in untold for e in d.edits))[:3]:
            print(f"    with no entry, in {len(untold)} configs: {text[:200]}")
    print(f"{ours:,} points against {theirs:,}: {ours / max(theirs, 1):.2f} times as many.")
    print(f"{missed} merges change configs that their changelog leaves out: {unnamed:,} points.")
    print(f"In the configs that it names: {(ours - unnamed) / max(theirs, 1):.2f} times as many.")


if __name__ == "__main__":
    main()
