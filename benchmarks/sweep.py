"""Times tokendyno's own share of a sweep, per point: python benchmarks/sweep.py

Real sweeps run the command line against a server that answers at once. The server's boot, timed
alone, and each load's duration are taken off. In the simulated sweep the controller, the job
files and the store are real, and a stand-in for the worker stores each point without a server.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from tokendyno.model.summary import summary_of

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.workspace import FAKE_SERVER, Workspace
from tokendyno.base.tree import DiskTree
from tokendyno.launch.site import Site
from tokendyno.probes.report import Report
from tokendyno.store.entries import new_id
from tokendyno.sweep.control import controller
from tokendyno.sweep.executors.protocol import State
from tokendyno.sweep.jobs import events
from tokendyno.sweep.worker.attempt import Attempt
from tokendyno.sweep.worker.recording import Boot, record
from tokendyno.workspace import plan

LIMIT = 0.5
QUICK = {"ttft-ms": 20, "tpot-ms": 1, "finish-ms": 0}
PER_CONC = {"slots": "{{ conc }}"}


def declare(root, points, args):
    workspace = Workspace(root)
    workspace.add(conc=range(1, points + 1), args=QUICK | args)
    workspace.recipes["fake"]["workload"]["requests"] = 2
    return workspace.save()


def boot_seconds():
    def once():
        start = time.perf_counter()
        server = subprocess.Popen([sys.executable, "-S", FAKE_SERVER], stdout=subprocess.PIPE)
        server.stdout.readline()
        seconds = time.perf_counter() - start
        server.kill()
        server.communicate()
        return seconds

    return statistics.median(once() for _ in range(5))


def tell(label, points, seconds):
    verdict = "" if seconds / points < LIMIT else f"  over the limit of {LIMIT} s"
    print(f"{label:<44} {points:>6} {seconds / points:>9.3f}{verdict}")


def real(label, root, points, args, boot):
    workspace = declare(root, points, args)
    start = time.perf_counter()
    workspace.run("--retries", 0, status=None)  # So quick a load may be client-limited.
    seconds = time.perf_counter() - start
    rows, booting = workspace.rows(), boot * len(workspace.starts())
    assert [row["completed"] for row in rows] == [2] * points
    tell(label, points, seconds - booting - sum(row["duration"] for row in rows))


class Instant:
    """An executor whose one worker at a time is done as soon as it has started."""

    busy = False

    def start(self, folder, job, fleet):
        if self.busy:
            return None
        self.busy = True
        folder.create(job).close()
        boot = Boot(new_id(), Site(Path(job.root), folder.path), 0, job.prepared.resolved)
        attempt = Attempt("tokendyno", Report(), {"total_token_throughput": 1.0})
        events.append(folder.journal, events.Ready())
        for task in job.tasks:
            began = events.Began(task.fingerprint, new_id())
            events.append(folder.journal, record(job, task, began, attempt, boot, again=False))
        events.append(folder.journal, events.Ended())
        return job

    def states(self, folders):
        self.busy = False
        return [State("over")] * len(folders)

    def expect_change(self):
        pass

    def close(self):
        pass


def simulated(root, points):
    declare(root, points, PER_CONC)
    for status in ("measured", "reused"):
        start = time.perf_counter()
        instant = mock.patch.object(controller, "executors_for", return_value={"local": Instant()})
        with instant, controller.open_sweep(root) as opened:
            opened.measure(plan(DiskTree(root)).checked())
        assert getattr(summary_of(opened.run), status) == points
        label = f"simulated, a launch each, all {status}"
        tell(label, points, time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=20, help="of each real sweep")
    parser.add_argument("--simulated", type=int, nargs="*", default=[200, 2000], metavar="POINTS")
    options = parser.parse_args()
    boot = boot_seconds()
    print(f"{'own time per point':<44} {'points':>6} {'seconds':>9}")
    with tempfile.TemporaryDirectory() as folder:
        real("real, one server for all", Path(folder, "shared"), options.points, {}, boot)
        real("real, a launch each", Path(folder, "each"), options.points, PER_CONC, boot)
        for points in options.simulated:
            simulated(Path(folder, str(points)), points)


if __name__ == "__main__":
    main()
