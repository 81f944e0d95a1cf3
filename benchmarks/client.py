"""Measures tokendyno's load client beside vLLM's Rust client, on one server in one run.

The server has one core and the client another. CPU is that of all the client's processes, less
that of a run of one request. Linux only.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tokendyno.base.files import cache_folder

ROOT = Path(__file__).resolve().parents[1]
YARDSTICK = ROOT.parent / "shared/tools/metronome.py"
OWN_SERVER = ROOT / "tests/support/fake_server.py"
INSTANT_SERVER = ROOT / "benchmarks/instant_server.py"
VLLM = "0.35.0"
TOKENDYNO = [sys.executable, "-m", "tokendyno", "load"]
SERVER_CORE, CLIENT_CORE = (sorted(os.sched_getaffinity(0)) * 2)[:2]
PROMPTS = """
import time
began = time.perf_counter()
from tokendyno.load.prompts import prompts_for
from tokendyno.load.spec import Load
from tokendyno.load.workload import phases_of
load = Load(model="HuggingFaceTB/SmolLM2-135M-Instruct", isl=8192, requests=640)
prompts, phase = prompts_for(load), phases_of(load, 1)[1]
texts = [prompts.corpus.prompt(phase, ticket, 0) for ticket in range(640)]
print(time.perf_counter() - began)
assert {prompts.tokenizer.count(text.decode()) for text in texts} == {8192}
"""


class Run(NamedTuple):
    cpu_seconds: float
    peak_mb: float
    result: dict
    truth: dict


def rust_client():
    """vLLM's wheel holds the client as one file, which runs alone."""
    program = cache_folder() / f"vllm-rs-{VLLM}"
    if not program.exists():
        print(f"Fetching vLLM {VLLM}'s wheel for its Rust client", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "-d", folder]
            subprocess.run([*pip, "--only-binary=:all:", f"vllm=={VLLM}"], check=True)
            with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
                data = wheel.read("vllm/vllm-rs")
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_bytes(data)
        program.chmod(0o755)
    return program


def pinned(core):
    return lambda: os.sched_setaffinity(0, {core})


@contextmanager
def serving(script, *flags):
    command = [sys.executable, script, *map(str, flags)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, preexec_fn=pinned(SERVER_CORE)
    ) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return json.load(reply)


def wait_measured(process):
    """A process's CPU seconds, with its children's, and the most that all of them held at once."""
    peak, parent = 0, psutil.Process(process.pid)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with suppress(psutil.Error):
            family = [parent, *parent.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.1)
    process.returncode, usage = ended[1], ended[2]
    return usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss * 1024) / 1e6


def run(client, folder, streams, requests, osl=256, *, real_text=False, server=None):
    script = YARDSTICK if YARDSTICK.exists() and not real_text else OWN_SERVER
    result = folder / "result.json"
    result.unlink(missing_ok=True)
    timing = ["--ttft-ms", 100, "--tpot-ms", 20, *["--real-text"] * real_text]
    with serving(*server or [script, *timing]) as url:
        flags = (
            f"--backend vllm --base-url {url} --model bench --dataset-name random --ignore-eos "
            f"--random-input-len 128 --random-output-len {osl} --num-prompts {requests} "
            f"--max-concurrency {streams} --disable-tqdm --save-result "
            "--result-filename result.json"
        ).split()
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                [*client, *flags, "--tokenizer", folder, "--result-dir", folder],
                stdout=log,
                stderr=log,
                preexec_fn=pinned(CLIENT_CORE),
            )
        cpu, peak = wait_measured(process)
        if not result.exists():
            sys.exit((folder / "log").read_text())
        truth = {} if server else get(url + ("/truth" if script == YARDSTICK else "/seen"))
    return Run(cpu, peak, json.loads(result.read_text()), truth)


def compare(clients, folder, rounds, real_text):
    rows = {name: [] for name in clients}
    for _ in range(rounds):  # In turns, so that a change in the machine's load meets both.
        for name, client in clients.items():
            idle = run(client, folder, 1, 1, osl=2)
            rows[name].append(row(run(client, folder, 512, 1536, real_text=real_text), idle))
    medians = {name: list(map(statistics.median, zip(*r, strict=True))) for name, r in rows.items()}
    text = "real text" if real_text else "words of one length"
    print(f"512 streams, 1,536 requests, 128 tokens in and 256 out, {text}; {rounds} runs")
    print(f"{'':<12}{'CPU/token':>12}{'peak memory':>14}{'TTFT error':>14}{'TPOT error':>12}")
    for name, (cpu, peak, ttft, tpot) in medians.items():
        print(f"{name:<12}{cpu:>9.1f} µs{peak:>11.0f} MB{ttft:>+11.2f} ms{tpot:>+12.3%}")
    ours, theirs = medians.values()
    print(f"{'ratio':<12}{ours[0] / theirs[0]:>12.2f}{ours[1] / theirs[1]:>14.2f}")


def request_rate(clients, folder, rounds):
    """Against a server that answers at once, with bytes that it has ready."""
    rates = {name: [] for name in clients}
    for _ in range(rounds):
        for name, client in clients.items():
            done = run(client, folder, 64, 30_000, osl=4, server=[INSTANT_SERVER])
            rates[name].append(done.result["request_throughput"])
    print(f"64 streams, 30,000 requests, 128 tokens in and 4 out; medians of {rounds} runs")
    ours, theirs = medians = list(map(statistics.median, rates.values()))
    for name, rate in zip(rates, medians, strict=True):
        print(f"{name:<12}{rate:>9,.0f} requests a second")
    print(f"{'ratio':<12}{ours / theirs:>9.2f}")


def large_data_set(folder):
    path, chance = folder / "large.jsonl", random.Random(0)
    with path.open("w") as file:
        while file.tell() < 5e9:
            print(json.dumps({"prompt": chance.randbytes(50_000).hex()}), file=file)
    with serving(INSTANT_SERVER) as url:
        flags = [
            "--base-url",
            url,
            "--model",
            folder,
            "--dataset",
            path,
            "--conc",
            "16",
            "--osl",
            "4",
        ]
        began = time.monotonic()
        with (folder / "result.json").open("w") as result:
            process = subprocess.Popen(
                [*TOKENDYNO, *flags, "--json"], stdout=result, stderr=subprocess.DEVNULL
            )
        _, peak = wait_measured(process)
    completed = json.loads((folder / "result.json").read_text())["completed"]
    print(f"5 GB, {completed:,} prompts: {peak:.0f} MB, {time.monotonic() - began:.0f} s in all")


def row(full, idle):
    result, truth = full.result, full.truth
    if not result.get("valid", True):
        print(f"That run was invalid: {result['messages']}", file=sys.stderr)
    return (
        (full.cpu_seconds - idle.cpu_seconds) / result["total_output_tokens"] * 1e6,
        full.peak_mb,
        result["median_ttft_ms"] - truth["median_ttft_ms"],
        result["median_tpot_ms"] / truth["median_tpot_ms"] - 1,
    )


def ten_times(folder):
    cpu, peak, _, _ = row(run(TOKENDYNO, folder, 512, 15360), run(TOKENDYNO, folder, 1, 1, osl=2))
    print(f"Ten times the requests: {cpu:.1f} µs a token, {peak:.0f} MB")


def prompt_time():
    command = [sys.executable, "-c", PROMPTS]
    times = [float(subprocess.check_output(command)) for _ in range(4)][1:]  # One may download.
    print(f"640 prompts of 8,192 tokens, SmolLM2's tokenizer: {statistics.median(times):.2f} s")


def start_time(folder):
    times = []
    with serving(OWN_SERVER, "--ttft-ms", 1) as url:
        for _ in range(7):
            began = time.monotonic()
            flags = ["--base-url", url, "--model", folder, "--num-prompts", "1", "--osl", "1"]
            subprocess.run([*TOKENDYNO, *flags], capture_output=True, check=False)
            times.append(get(f"{url}/seen")["arrivals"][-1] - began)
    print(f"From the command to its first request: {statistics.median(times):.2f} s")


def main():
    parts = ["compare", "real-text", "requests", "prompts", "start", "ten-times", "large"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts[:-1])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rust-client", help="vllm-rs, if it is already on this machine")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        script = YARDSTICK if YARDSTICK.exists() else OWN_SERVER
        subprocess.run([sys.executable, script, "--write-tokenizer", folder], check=True)
        print(f"Server: {script.name}. Load average: {os.getloadavg()[0]:.1f}.")
        if {"compare", "real-text", "requests"} & {*options.only}:
            rust = [options.rust_client or rust_client(), "bench", "serve"]
            clients = {"tokendyno": TOKENDYNO, "vLLM (Rust)": rust}
            for part in (part for part in ("compare", "real-text") if part in options.only):
                compare(clients, folder, options.rounds, real_text=part == "real-text")
            if "requests" in options.only:
                request_rate(clients, folder, options.rounds)
        if "large" in options.only:
            large_data_set(folder)
        if "prompts" in options.only:
            prompt_time()
        if "start" in options.only:
            start_time(folder)
        if "ten-times" in options.only:
            ten_times(folder)


if __name__ == "__main__":
    main()
