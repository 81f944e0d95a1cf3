"""Times the dashboard's answers, over HTTP, on a store of 100,000 made-up measurements.

All of them are on one chart, which is the worst case: 20 series of 25 points, swept nightly.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest.mock import patch
from urllib.request import ProxyHandler, build_opener

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.harness import TOKENDYNO, write
from support.results import measurement, store_run
from tokendyno.base.tree import DiskTree
from tokendyno.store.store import open_store
from tokendyno.workspace import plan

CONFIG = """
tiny-{precision}-{hw}-{framework}:
  image: acme/{framework}:v1
  model: acme/tiny
  model-prefix: tiny
  runner: {hw}
  precision: {precision}
  framework: {framework}
  multinode: false
  scenarios:
    fixed-seq-len:
      - isl: 1024
        osl: 1024
        search-space:
          - {{tp: 1, conc-start: 4, conc-end: 64}}
          - {{tp: 2, conc-start: 4, conc-end: 64}}
          - {{tp: 4, conc-start: 4, conc-end: 64}}
          - {{tp: 8, conc-start: 4, conc-end: 64}}
          - {{tp: 8, ep: 8, conc-start: 4, conc-end: 64}}
"""
RECIPES = """
vllm-tiny: {extends: vllm, configs: ["*-vllm"]}
sglang-tiny: {extends: sglang, configs: ["*-sglang"]}
"""
FIRST_NIGHT = 1_767_225_600  # 2026-01-01
CHART = "model=tiny&workload=1024/1024"
TRIES = 7


def fill(root, size):
    configs = [
        CONFIG.format(hw=hw, precision=precision, framework=framework)
        for hw in ("h200", "b200", "b300", "mi325x", "mi355x")
        for precision in ("fp4", "fp8")
        for framework in ("vllm", "sglang")
    ]
    write(root, {"configs/tiny-master.yaml": "".join(configs), "recipes/tiny.yaml": RECIPES})
    points = plan(DiskTree(root)).checked()
    noise = random.Random(0)

    def measured(planned, at):
        conc = planned.point.case.conc
        rate = noise.gauss(1, 0.01) * 4000 * conc / (conc + 24)
        return measurement(planned, at=at, tput_per_gpu=rate, median_intvty=2 * rate / conc)

    with patch.object(os, "fsync", lambda _: None):  # Nothing here needs to survive a crash.
        for night in range(max(1, size // len(points))):
            at = FIRST_NIGHT + 86_400 * night
            store_run(root, [measured(planned, at) for planned in points], official=True)


def timed(url):
    start = time.perf_counter()
    with build_opener(ProxyHandler({})).open(url) as reply:
        size = len(reply.read())
    return 1000 * (time.perf_counter() - start), size


def figures(url, pid):
    """The server's CPU time is the steadier figure on a busy machine."""
    before = sum(psutil.Process(pid).cpu_times()[:2])
    times, sizes = zip(*(timed(url) for _ in range(TRIES)), strict=True)
    cpu = 1000 * (sum(psutil.Process(pid).cpu_times()[:2]) - before) / TRIES
    return f"{times[0]:10.0f}{median(times):11.0f}{cpu:8.0f}{sizes[0] / 1000:7.0f}"


def time_answers(root):
    store = open_store(root)
    run = store.runs()[0].id
    print(f"{len(store.outline(['id'])):,} measurements")
    questions = {
        "overview": "overview",
        "chart": f"curves?{CHART}",
        "chart, as of a date": f"curves?{CHART}&date=2026-02-01",
        "calculator": f"calculator?{CHART}&interactivity=150",
        "history of a series": f"history?{CHART}",
        "a run's curves": f"overlay/curves?{CHART}&run={run}",
        "a run's verdicts": f"overlay?run={run}",
        "runs": "runs",
    }
    command = [*TOKENDYNO, "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            timed(url)
            print(f"{'answer':22}{'first ms':>10}{'median ms':>11}{'CPU ms':>8}{'kB':>7}")
            for name, question in questions.items():
                print(f"{name:22}{figures(f'{url}api/{question}', server.pid)}", flush=True)
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000, help="how many measurements")
    parser.add_argument("--keep", type=Path, help="a folder to fill once and to use again")
    options = parser.parse_args()
    os.environ.pop("TOKENDYNO_RESULTS", None)
    with tempfile.TemporaryDirectory() as scratch:
        root = options.keep or Path(scratch)
        if not (root / ".tokendyno").exists():
            fill(root, options.size)
        time_answers(root)


if __name__ == "__main__":
    main()
