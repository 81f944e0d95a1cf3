"""Edits single lines of a clone's scripts, and checks that no change of what bash runs is missed.

Each edit is run in the sandbox of sandbox.py, up to the start of its engine or its cluster job.
Wherever the stand-ins are then called otherwise, the point's fingerprint must differ too.
"""

import argparse
import random
import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import sandbox
from msgspec.structs import replace

from tokendyno.base.tree import DiskTree
from tokendyno.catalog.fleet import Fleet
from tokendyno.inferencex.behaviour import Behaviours
from tokendyno.model.point import launcher_of

EDITS = [
    (r"(?s)^.+", ":"),
    (r"\b\d+\b", lambda found: str(int(found[0]) + 1)),
    (r"==", "!="),
    (r"-(eq|gt|ge)\b", "-lt"),
    (r"-n\b", "-z"),
    (r"\btrue\b", "false"),
    (r"&&", "||"),
    (r"\bexport ", ""),
    (r"(?<=[-/_=])[a-z]{3,}", "other"),
    (r"\$\{?[A-Z]", r"\g<0>X"),
]


def mutated(text, chance):
    lines = text.split("\n")
    while True:
        at, (old, new) = chance.randrange(len(lines)), chance.choice(EDITS)
        if not lines[at].lstrip().startswith("#") and re.search(old, lines[at]):
            lines[at] = re.sub(old, new, lines[at], count=1)
            return at + 1, "\n".join(lines)


def digest_of(copy, planned, script):
    return Behaviours(DiskTree(copy)).of(planned.point.case, script, Fleet()).digest


def differs(one, other):
    """Calls in the background have no order."""
    return set(one.calls.splitlines()) != set(other.calls.splitlines())


def trials(copy, planned, chance, count):
    """Whether bash and the fingerprint each saw an edit, and where that was."""
    case, script = planned.point.case, planned.point.launch.script
    runner = chance.choice(script.runners)
    start = launcher_of(runner) if case.multinode or chance.random() < 0.3 else script.path
    script = script if start.startswith("runners/") else replace(script, runners=())
    env = script.env | {"RUNNER_NAME": runner, "CONC_LIST": str(case.conc)}
    before, digest = sandbox.run(copy, start, env), digest_of(copy, planned, script)
    if not before.reached or differs(before, sandbox.run(copy, start, env)):
        return
    for _ in range(count):
        is_own = start.startswith("runners/") or chance.random() < 0.7
        file = copy / (start if is_own else "benchmarks/benchmark_lib.sh")
        text = file.read_text()
        line, edited = mutated(text, chance)
        file.write_text(edited)
        after = sandbox.run(copy, start, env)
        if after.reached:  # An edit that breaks a script gives no wrong number.
            is_seen = digest_of(copy, planned, script) != digest
            # A busy machine can cut a background call short, so a miss must show again.
            again = (sandbox.run(copy, start, env) for _ in range(0 if is_seen else 2))
            yield (
                differs(before, after) and all(differs(before, each) for each in again),
                is_seen,
                f"{file.relative_to(copy)}:{line}",
            )
        file.write_text(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path, help="the clone's folder")
    parser.add_argument("--points", type=int, default=30)
    parser.add_argument("--edits", type=int, default=10, help="for each point")
    parser.add_argument("--seed", type=int, default=0)
    asked, counts = parser.parse_args(), Counter()
    clone, chance = asked.clone.resolve(), random.Random(asked.seed)
    points = [p for p in sandbox.points_of(clone, sandbox.scripts_of(clone)) if not p.skip]
    with tempfile.TemporaryDirectory() as name:
        for folder in (each for each in sandbox.FOLDERS if (clone / each).is_dir()):
            shutil.copytree(clone / folder, Path(name, folder), symlinks=True)
        for planned in chance.sample(points, asked.points):
            for ran_otherwise, is_seen, place in trials(Path(name), planned, chance, asked.edits):
                counts[ran_otherwise, is_seen] += 1
                if ran_otherwise and not is_seen:
                    print(f"Missed: {place}, for {planned.config}", flush=True)
    missed, idle = counts[True, False], counts[False, False]
    print(f"Of {counts.total()} edits, {missed + counts[True, True]} changed what bash ran.")
    print(f"The fingerprint missed {missed} of those, and left {idle} of the others alone.")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
