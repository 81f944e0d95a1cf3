"""Figures against a server's own, and the client's watch on itself."""

import json
import signal
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import psutil
import pytest

from support.harness import TOKENDYNO, shared, wait_for
from support.loads import faults, load
from tokendyno.api import Load, measure
from tokendyno.load.workload import phases_of

pytestmark = pytest.mark.alone

ENDPOINTS = ["/v1/completions", "/v1/chat/completions"]
HABITS = [
    *["role-first", "reasoning", "bundled", "pings", "split", "crlf", "usage-in-choice"],
    *["late-usage", "no-usage", "until-close", "no-done", "drops-keep-alive"],
]


def assert_agrees(result, truth):
    """Within 1 ms and 0.5%, beyond the lag that the client owns up to on a busy machine."""
    ttft_error = abs(result["median_ttft_ms"] - truth["median_ttft_ms"])
    assert ttft_error < 1 + result["client_ttft_lag_ms"]
    tpot_error = abs(result["median_tpot_ms"] / truth["median_tpot_ms"] - 1)
    assert tpot_error < 0.005 + result["client_tpot_lag_share"]


@pytest.fixture
def metronome(serve):
    return lambda flags: serve(flags, script=shared("tools/metronome.py"))


def on_both_endpoints(metronome, words, quirk, **settings):
    def one(endpoint):
        server = metronome(f"--quirk {quirk} --ttft-ms 40 --tpot-ms 15")
        asked = Load(model=words, endpoint=endpoint, isl=32, osl=16, conc=8, **settings)
        return measure(server.url, asked).result, server.get("/truth")

    shared("tools/metronome.py")  # A skip must not happen in a thread.
    with ThreadPoolExecutor() as pool:
        return list(pool.map(one, ENDPOINTS))


@pytest.mark.parametrize("quirk", HABITS)
def test_a_harmless_habit_gives_the_servers_own_figures(metronome, words, quirk):
    for result, truth in on_both_endpoints(metronome, words, quirk, requests=16):
        assert (faults(result), result["failed"]) == ([], 0)
        assert_agrees(result, truth)
        assert result["total_output_tokens"] == truth["output_tokens"] == 16 * 16
        assert (truth["requests"], truth["repeated_prompts"], truth["peak_concurrency"]) == (
            16,
            0,
            8,
        )
        assert truth["min_prompt_tokens"] == truth["max_prompt_tokens"] == 32
        assert result["tokens_estimated"] == (quirk == "no-usage")
        assert result["tokens_per_chunk"] == (16 / 3 if quirk == "bundled" else 1)


@pytest.mark.parametrize(
    ("quirk", "reason", "failures"),
    [
        ("short", "short-output", {}),
        ("error-event", "failed-requests", {"stream-error": 2}),
        ("cut", "failed-requests", {"cut": 2}),
        ("http-500", "failed-requests", {"http-500": 2}),
        ("stall", "failed-requests", {"stall": 2}),
    ],
)
def test_a_fault_gives_its_verdict_and_stays_out_of_the_figures(
    metronome, words, quirk, reason, failures
):
    for result, truth in on_both_endpoints(
        metronome, words, quirk, requests=8, stall_timeout_seconds=1
    ):
        assert (faults(result), result["failures"], truth["requests"]) == ([reason], failures, 8)
        assert result["total_output_tokens"] == (6 * 16 if failures else 8 * 8)


@pytest.mark.parametrize(("streams", "workers"), [(1, 1), (512, 1), (101, 3)])
def test_concurrency_is_reached_and_never_passed(metronome, words, streams, workers):
    server = metronome("--ttft-ms 400 --tpot-ms 100")
    flags = f"--conc {streams} --num-prompts {2 * streams} --num-warmups {streams + 1}"
    result = load(server.url, words, f"{flags} --workers {workers} --isl 32 --osl 3")
    truth = server.get("/truth")
    assert (truth["peak_concurrency"], truth["requests"]) == (streams, 3 * streams + 1)
    assert (result["peak_concurrency"], result["completed"]) == (streams, 2 * streams)
    assert (truth["repeated_prompts"], result["workers"]) == (0, workers)


def test_4096_streams_work_under_a_low_limit_on_open_files(serve, words):
    server = serve("--ttft-ms 2500")
    flags = f"--port {server.port} --model {words} --conc 4096 --num-prompts 4096 --isl 8 --osl 1"
    command = ["sh", "-c", 'ulimit -Sn 256; exec "$@"', "-", *TOKENDYNO, "load", *flags.split()]
    done = subprocess.run([*command, "--json"], capture_output=True, check=False)
    assert json.loads(done.stdout)["completed"] == 4096

    command[2] = 'ulimit -n 256; exec "$@"'
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "ulimit -Hn" in done.stderr) == (2, True)


def test_a_healthy_measurement_is_valid_and_its_figures_fit_together(serve, words):
    server = serve("--ttft-ms 400 --tpot-ms 100")
    result = load(server.url, words, "--isl 20 --osl 7 --conc 4 --num-prompts 12 --ignore-eos")
    assert (result["valid"], result["reasons"]) == (True, [])
    assert result["output_throughput"] == pytest.approx(84 / result["duration"])
    assert result["total_token_throughput"] == pytest.approx(324 / result["duration"])
    assert result["steady_output_throughput"] == pytest.approx(28, rel=0.2)
    assert result["mean_e2el_ms"] == pytest.approx(
        result["mean_ttft_ms"] + 6 * result["mean_tpot_ms"]
    )
    assert result["mean_itl_ms"] == pytest.approx(result["mean_tpot_ms"])
    assert result["p99_intvty"] == pytest.approx(1000 / result["p99_tpot_ms"])
    assert result["std_intvty"] < 1


def starved(server, words, flags, stopped, running):
    """Run a load whose processes are all stopped and continued in turn."""
    command = [*TOKENDYNO, "load", "--base-url", server.url, "--model", words, "--json"]
    with subprocess.Popen([*command, *flags.split()], stdout=subprocess.PIPE) as process:
        wait_for(lambda: server.get()["requests"])
        workers = psutil.Process(process.pid).children()
        try:
            while process.poll() is None:
                for number, seconds in ((signal.SIGSTOP, stopped), (signal.SIGCONT, running)):
                    for worker in workers:
                        worker.send_signal(number)
                    time.sleep(seconds)
        except psutil.NoSuchProcess:
            pass
        return json.loads(process.stdout.read())


@pytest.mark.parametrize(("stopped", "running"), [(0.3, 0.01), (0.06, 0.03), (0.015, 0.05)])
def test_a_starved_client_is_right_or_says_that_it_is_not(serve, words, stopped, running):
    server = serve("--ttft-ms 100 --tpot-ms 10")
    result = starved(server, words, "--conc 8 --num-prompts 24 --isl 8 --osl 30", stopped, running)
    seen = server.get()
    assert result["completed"] == 24
    if stopped > 0.1 or not result["valid"]:
        assert result["reasons"] == ["client-limited"]
    else:
        assert result["median_ttft_ms"] == pytest.approx(seen["median_ttft_ms"], abs=5, rel=0.05)
        assert result["median_tpot_ms"] == pytest.approx(seen["median_tpot_ms"], rel=0.02)


def test_a_starved_open_loop_says_that_it_lost_its_schedule(serve, words):
    server = serve("--ttft-ms 5")
    result = starved(server, words, "--request-rate 50 --num-prompts 60 --osl 1", 0.3, 0.2)
    assert result["reasons"] == ["client-limited"]
    assert "behind schedule" in result["messages"]["client-limited"]


@pytest.mark.parametrize("workers", [1, 2])
def test_arrivals_keep_the_schedule_that_the_seed_gives(serve, words, workers):
    server = serve("--ttft-ms 200")
    asked = Load(model=words, isl=8, osl=2, requests=40, request_rate=50, seed=3)
    outcome = measure(server.url, asked, workers=workers)
    due = phases_of(asked, 0)[1].arrivals
    offsets = [seen - at for seen, at in zip(server.get()["arrivals"], due, strict=True)]
    spread = statistics.median(abs(offset - statistics.median(offsets)) for offset in offsets)
    assert spread < 0.02 or not outcome.valid
    assert all(request.send_delay_ms >= 0 for request in outcome.requests)
    assert outcome.result["median_ttft_from_due_ms"] >= outcome.result["median_ttft_ms"]


@pytest.mark.parametrize("burstiness", [0.25, 1, 4])
def test_gaps_between_arrivals_have_the_gamma_distributions_mean_and_spread(burstiness):
    asked = Load(model="m", requests=20_000, request_rate=10, burstiness=burstiness)
    gaps = [b - a for a, b in pairwise(phases_of(asked, 0)[1].arrivals)]
    assert statistics.fmean(gaps) == pytest.approx(0.1)
    assert statistics.pstdev(gaps) == pytest.approx(0.1 / burstiness**0.5, rel=0.05)


def test_a_limit_that_holds_arrivals_back_is_told(serve, words):
    server = serve("--ttft-ms 100")
    result = load(server.url, words, "--request-rate 200 --conc 2 --num-prompts 12 --osl 1")
    assert "--max-concurrency" in result["messages"]["behind-schedule"]
    assert result["median_ttft_from_due_ms"] > result["median_ttft_ms"] + 100
    assert server.get()["peak_concurrency"] == 2


def test_a_first_chunk_of_several_tokens_gives_tpot_both_ways(serve, words):
    server = serve("--first-chunk 11 --tpot-ms 40")
    result = measure(server.url, Load(model=words, osl=21, requests=4)).result
    assert result["median_tpot_after_first_chunk_ms"] == pytest.approx(2 * result["median_tpot_ms"])
    assert "first-chunk" in result["warnings"]


def test_a_figure_that_does_not_exist_is_null(serve, words):
    result = measure(serve("--first-chunk 8").url, Load(model=words, osl=8, requests=4)).result
    absent = ["median_tpot_ms", "p99_itl_ms", "mean_intvty", "request_goodput:", "prefix_hit_rate"]
    assert [result[key] for key in absent] == [None] * 5
    assert result["total_output_tokens"] == 32
