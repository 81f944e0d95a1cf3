"""Times `tokendyno --help` from start to exit, beside a Python that does nothing.

Usage: python benchmarks/startup.py
"""

import statistics
import subprocess
import sys
import time

ROUNDS = 21
COMMANDS = {
    "python -c pass": ["-c", "pass"],
    "tokendyno --help": ["-m", "tokendyno", "--help"],
    "tokendyno run --help": ["-m", "tokendyno", "run", "--help"],
}


def seconds(words: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *words], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    rounds = [list(map(seconds, COMMANDS.values())) for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print(f"Medians of {ROUNDS} runs, and their ratios to the first.")
    for name, median in zip(COMMANDS, medians, strict=True):
        print(f"{name:22} {median:6.3f} s {median / medians[0]:6.1f}")


if __name__ == "__main__":
    main()
