"""Sweeps from Python, as `ab`, `bisect` and `search` make them."""

import json

import pytest

from support.harness import commit, write
from tokendyno.base.gittree import GitTree
from tokendyno.base.tree import DiskTree
from tokendyno.sweep.control.controller import open_sweep
from tokendyno.sweep.control.gpu_time import gpu_seconds
from tokendyno.sweep.control.options import Options
from tokendyno.sweep.jobs.events import Began, Booting, Ended, Progressed, Ready, Tried
from tokendyno.workspace import plan


def test_two_revisions_take_turns_each_with_its_own_files(workspace):
    def trace(length):
        line = {"timestamp": 0, "input_length": length, "output_length": 4, "hash_ids": [1]}
        write(workspace.root, {"trace.jsonl": json.dumps(line)})
        workload = {"trace": "trace.jsonl", "requests": 1, "warmup": 0}
        return workspace.add(conc=(1,), args={"name": length}, recipe={"workload": workload}).root

    old = GitTree(workspace.root, commit(trace(20)))
    [a], [b] = plan(old).checked(), plan(DiskTree(trace(30))).checked()
    options = Options(repeats=2, in_turns=True)
    with open_sweep(workspace.root, options) as opened:
        opened.measure([a, b], trees={a.fingerprint: old})
    assert [(x.fingerprint, x.status) for x in opened.run.points] == [
        (a.fingerprint, "measured"),
        (b.fingerprint, "measured"),
    ]
    assert [row["total_input_tokens"] for row in workspace.valid_rows()] == [20, 30, 20, 30]


@pytest.mark.parametrize("executor", ["local", "slurm"])
def test_a_kept_server_measures_the_points_that_are_chosen_later(workspace, request, executor):
    if executor == "slurm":
        request.getfixturevalue("slurm")
    workspace.add().settings(fleet={"cpu": {"executor": executor}})
    one, two = plan(DiskTree(workspace.root)).checked()
    with open_sweep(workspace.root, Options(keep_servers=True, force=True)) as opened:
        [answer] = opened.measure([two])
        assert opened.store.measurement(answer.measurements[0]).result["completed"] == 4
        opened.measure([one])
        opened.measure([one], repeats=2)
        assert len(workspace.starts()) == 1
    assert [(a.status, a.fingerprint) for a in opened.run.points] == [
        ("measured", two.fingerprint),
        ("measured", one.fingerprint),
    ]
    assert len(workspace.valid_rows("--run", opened.run.id)) == 3
    assert not workspace.processes()


def test_gpu_time_is_split_by_what_came_of_it():
    journal = [
        Booting("a", at=0),  # A boot that gives nothing.
        Tried("a", "1", "no start", at=5),
        Booting("a", at=6),
        Ready(at=16),
        Began("a", "2", at=16),
        Progressed(1, 2, at=20),
        Tried("a", "2", at=116),
        Began("b", "3", at=117),
        Progressed(1, 2, at=130),
        Ended(at=137),
    ]
    spent = gpu_seconds(journal, gpus=2)
    assert spent == {"booting": 22, "measuring": 200, "wasted": 52, "saved": 0}
