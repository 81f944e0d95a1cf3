"""Times `tokendyno gate` on a sample of a clone's merges, such as SemiAnalysisAI/InferenceX's.

It reads the clone through git, and neither checks anything out nor runs anything from it. The exit
status is 1 if a command crashes or is over the limit.
"""

import argparse
import random
import re
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

LIMIT_SECONDS = 5
GIVE_UP_SECONDS = 60


class Merge(NamedTuple):
    base: str
    head: str
    pull: str


def merges(clone, since, until):
    """The commits of the main line that name a pull request, whether squashed or merged."""
    span = [f"--since={since}T00:00Z", f"--until={until}T23:59:59Z"]
    command = ["git", "-C", clone, "log", "--first-parent", "--format=%h %p|%s", *span]
    for line in subprocess.check_output(command, text=True, errors="replace").splitlines():
        commits, _, subject = line.partition("|")
        head, *parents = commits.split()
        if parents and (pulls := re.findall(r"#(\d+)", subject)):
            yield Merge(parents[0], head, pulls[-1])


def timed(clone, command, merge):
    """Its seconds, and what went wrong. A finding is an answer, and so is a named mistake."""
    words = [command, "--base", merge.base, "--head", merge.head]
    words += ["--pr", merge.pull] if command == "gate" else []
    started = time.perf_counter()
    try:
        done = subprocess.run(
            [sys.executable, "-m", "tokendyno", "-C", clone, *words],
            capture_output=True,
            text=True,
            timeout=GIVE_UP_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return GIVE_UP_SECONDS, "no answer"
    seconds = time.perf_counter() - started
    answers = (0, 1) if command == "gate" else (0, 2)
    if "Traceback" in done.stderr or done.returncode not in answers:
        return seconds, done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
    return seconds, "over the limit" if seconds > LIMIT_SECONDS else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", help="the clone's folder")
    parser.add_argument("--command", choices=["gate", "diff"], default="gate")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--since", default="2026-02-01")
    parser.add_argument("--until", default="2026-08-31")
    asked = parser.parse_args()
    found = list(merges(asked.clone, asked.since, asked.until))
    if not found:
        sys.exit("No merge lies in that span. Widen --since and --until.")
    sample = random.Random(asked.seed).sample(found, min(asked.count, len(found)))
    times, faults = [], 0
    for merge in sample:
        seconds, fault = timed(asked.clone, asked.command, merge)
        times.append(seconds)
        faults += fault is not None
        print(f"{merge.head} #{merge.pull:<5} {seconds:5.2f} s  {fault or ''}".rstrip(), flush=True)
    median, slowest = statistics.median(times), max(times)
    print(
        f"{asked.command} on {len(sample)} of {len(found)} merges: median {median:.2f} s, slowest "
        f"{slowest:.2f} s ({slowest / LIMIT_SECONDS:.0%} of the limit), {faults} at fault"
    )
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
