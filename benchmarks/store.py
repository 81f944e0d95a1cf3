"""Times import, indexing and chart queries at 100,000 rows: python benchmarks/store.py

Everything is made up and lies in a temporary folder. The rows are all of one model and one
workload, which is the worst case for a chart.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.results import measurement, point, store_run
from tokendyno.inferencex.rows import FIGURES
from tokendyno.model.value import timestamp_of
from tokendyno.store.curves import charts, curves
from tokendyno.store.store import open_store

DAY = 86_400
START = 1_750_000_000
ARMS = [
    {"runner": hw, "precision": precision, "tp": tp, "conc": 2**power}
    for hw in ("h100", "h200", "b200", "b300", "mi355x")
    for precision in ("fp4", "fp8")
    for tp in (4, 8)
    for power in range(10)
]


def tell(label, seconds, note=""):
    print(f"{label:<42} {seconds:>8.3f} s  {note}".rstrip(), flush=True)


def command(label, root, *args):
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    argv = [sys.executable, "-m", "tokendyno", *args]
    subprocess.run(argv, cwd=root, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    tell(label, time.perf_counter() - start, f"(CPU {cpu:.2f} s)")


def query(label, function):
    walls, cpus = [], []
    for _ in range(5):
        wall, cpu = time.perf_counter(), time.process_time()
        function()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    note = f"(CPU {statistics.median(cpus):.3f} s; the first of five took {walls[0]:.3f} s)"
    tell(label, statistics.median(walls), note)


def time_queries(root, current):
    store = open_store(root)
    chart = {"model": "tiny", "workload": "1024/1024"}
    assert len(curves(store, current, **chart)) == len(ARMS)
    store = open_store(root)
    query("look for new files", store.refresh)
    query("list the charts", lambda: charts(store))
    query("a chart's curves", lambda: curves(store, current, **chart))
    query(
        "its curves as of an earlier day",
        lambda: curves(store, current, **chart, until="2025-07-01"),
    )
    query(
        "one series' history",
        lambda: store.outline(
            ["date", "conc", "tput_per_gpu"], **chart, series="b200/vllm/fp8/none"
        ),
    )
    query(
        "what is measured, from a new process",
        lambda: open_store(root, read_only=True).measured(current),
    )


def imported(root, count):
    rows = []
    for n in range(count):
        arm = dict(ARMS[n % len(ARMS)])
        about = {
            "hw": arm.pop("runner"),
            "model": "tiny",
            "framework": "vllm",
            "isl": 1024,
            "osl": 1024,
        }
        date = timestamp_of(START + n // len(ARMS) * DAY)[:10]
        figures = {name: (n + 1 + at) / 7 for at, name in enumerate(FIGURES)}
        rows.append(about | arm | figures | {"date": date})
    (root / "rows.json").write_text(json.dumps(rows))
    print(f"{count:,} imported rows")
    command("import", root, "import", "rows.json")
    command("import them again", root, "import", "rows.json")
    command("export as JSON", root, "export")
    time_queries(root, {})


def measured(root, count):
    points = [point(**arm) for arm in ARMS]
    with mock.patch.object(os, "fsync"):  # Only the reading is timed.
        for day in range(count // len(points)):
            made = [measurement(each, at=START + day * DAY) for each in points]
            store_run(root, made, official=day % 2 == 0)
    print(f"{count:,} measurement folders")
    time.sleep(3)  # A folder that has only just changed is listed at every look.
    command("build the index and list the runs", root, "runs")
    command("list the runs", root, "runs")
    time_queries(root, {each.fingerprint: "tiny" for each in points})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--only", choices=("imported", "measured"))
    options = parser.parse_args()
    os.environ.pop("TOKENDYNO_RESULTS", None)
    for part in (imported, measured):
        if options.only in (None, part.__name__):
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder), options.rows)


if __name__ == "__main__":
    main()
