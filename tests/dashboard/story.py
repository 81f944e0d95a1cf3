"""A workspace with a past: official sweeps around an image bump, then a pull request's run.

Its figures are made up, by formula, so that tests know what the pages must say.
"""

import calendar
import os
import random
from types import SimpleNamespace
from unittest.mock import patch

from support.harness import commit, edit, git, write
from support.results import measurement, result, store_run
from tokendyno.base.tree import DiskTree
from tokendyno.load.records import REQUESTS_FILE, Request, encode_requests
from tokendyno.workspace import plan

B200, MI355X, AGENTIC = "tiny-fp8-b200-vllm", "tiny-fp8-mi355x-vllm", "tiny-fp8-b200-vllm-agentic"
CONCURRENCIES = (4, 8, 16, 32, 64)

CONFIG = """
{key}:
  image: {image}
  model: acme/tiny
  model-prefix: tiny
  runner: {runner}
  precision: fp8
  framework: vllm
  multinode: false
  scenarios:
    {scenario}
"""
ARM = "{tp: 4, conc-start: 4, conc-end: 64}"
FIXED = f"fixed-seq-len: [{{isl: 1024, osl: 1024, search-space: [{ARM}]}}]"
TRACED = "agentic-coding: [{search-space: [{tp: 4, kv-offloading: none, conc-list: [4, 8]}]}]"
RECIPES = f"""
tiny:
  extends: vllm
  configs: [{MI355X}]
  env: {{KERNELS: plain}}
  args: {{max-num-seqs: 256}}
traced:
  extends: tiny
  configs: [{AGENTIC}]
  workload: {{trace: trace.jsonl}}
checked:
  extends: tiny
  configs: [{B200}]
  eval: {{task: gsm8k}}
"""
ENTRY = f"""
- config-keys: [{B200}]
  description: ["Update the image to v2"]
  pr-link: https://github.com/acme/bench/pull/7
"""
PROBES = {
    "joules_per_total_token": 0.75,
    "avg_power_w": 640.0,
    "server_kv_usage_max": 0.42,
    "server_preemptions": 3,
}
TURNS = [{"from": 1, "to": 1, "requests": 8, "median_ttft_ms": 321.0, "median_e2el_ms": 4000.0}]


def day(number):
    """Noon on a day of March 2026."""
    return calendar.timegm((2026, 3, number, 12, 0, 0))


def throughput(conc, speed=1.0):
    return speed * 4000 * conc / (conc + 24)


def tell(root):
    """Write the workspace, and return the ids of its runs."""
    catalog = [
        CONFIG.format(key=B200, image="vllm/vllm-openai:v1", runner="b200", scenario=FIXED),
        CONFIG.format(key=MI355X, image="vllm/rocm:r1", runner="mi355x", scenario=FIXED),
        CONFIG.format(key=AGENTIC, image="vllm/agents:a1", runner="b200", scenario=TRACED),
    ]
    trace = '{"timestamp": 0, "input_length": 600, "output_length": 8, "hash_ids": [0, 1]}\n'
    files = {"configs/tiny-master.yaml": "".join(catalog), "recipes/tiny.yaml": RECIPES}
    write(root, files | {"trace.jsonl": trace})
    _commit_on(root, 1)
    for number in (2, 5, 8):
        _sweep(root, number, {B200: 0.8}, official=True)
    edit(root / "configs/tiny-master.yaml", "openai:v1", "openai:v2")
    write(root, {"perf-changelog.yaml": ENTRY})
    _commit_on(root, 10)
    _sweep(root, 11, {B200: 1.0, AGENTIC: 0.5}, official=True)
    official = _sweep(root, 14, {B200: 1.0, MI355X: 0.7}, official=True, repeats=3)
    git(root, "switch", "-q", "-c", "fused")
    edit(root / "recipes/tiny.yaml", "eval:", "env: {KERNELS: fused}\n  eval:")
    about = {"commit": _commit_on(root, 15), "branch": "fused", "pull_request": 12}
    trial = _sweep(root, 16, {B200: 1.15}, repeats=3, failing=64, score=0.85, **about)
    git(root, "switch", "-q", "main")
    return SimpleNamespace(root=root, official=official.id, trial=trial.id)


def _commit_on(root, number):
    with patch.dict(os.environ, GIT_COMMITTER_DATE=f"{day(number)} +0000"):
        return commit(root)


def _sweep(root, number, speeds, *, repeats=1, failing=None, score=0.95, **fields):
    made = []
    for planned in plan(DiskTree(root)).checked():
        if speed := speeds.get(planned.config):
            valid = planned.point.case.conc != failing
            noises = (0.99, 1.0, 1.01) if repeats == 3 and valid else (1.0,)
            for noise in noises:
                made.append(_timed(planned, speed * noise, day(number) + len(made), valid))
            if planned.eval and planned.point.case.conc == 32:
                check = {"config": planned.config, "at": day(number), "score": score}
                made.append(measurement(planned.eval, **check))
    files = {REQUESTS_FILE: encode_requests(_requests())}
    return store_run(root, made, attachments=files, **fields)


def _timed(planned, speed, at, valid):
    case = planned.point.case
    rate = throughput(case.conc, speed)
    figures = result(case, rate, 2 * rate / case.conc, (0.1 + case.conc / 200) / speed)
    if planned.config == AGENTIC:
        figures |= {"ideal_prefix_hit_rate": 0.875, "by_turn": TURNS}
    return measurement(planned, at=at, valid=valid, result=figures, probes=PROBES)


def _requests():
    spread = random.Random(1).lognormvariate
    times = ((1000 * spread(-1.8, 0.3), 1000 * spread(-5, 0.05)) for _ in range(80))
    done = [
        Request(sent_ms=0, input_tokens=9, ttft_ms=a, tpot_ms=b, e2el_ms=a + 999 * b)
        for a, b in times
    ]
    return [*done, Request(sent_ms=0, input_tokens=9, failure="stall")]
