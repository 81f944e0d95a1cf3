"""The server's own figures and the three warnings, from pages in each engine's names."""

import time

import pytest

from support.harness import shared
from tokendyno.model.case import Case
from tokendyno.model.point import Point
from tokendyno.model.workload import WorkloadSettings
from tokendyno.probes.report import Window
from tokendyno.probes.scrape import parse
from tokendyno.probes.server_view import WorkerView, server_report
from tokendyno.probes.watch import Endpoint, watch

approx = pytest.approx


def point(conc=8, **workload):
    names = dict.fromkeys(
        ("image", "model", "model_prefix", "runner", "precision", "framework"), "x"
    )
    workload = WorkloadSettings(requests=10, warmup=0, **workload)
    return Point(case=Case(conc=conc, **names), method=1, workload=workload)


def page(engine, **values):
    return "".join(f"{engine}:{name} {value}\n" for name, value in values.items())


def vllm(prompt=0, output=0, **more):
    return page("vllm", prompt_tokens_total=prompt, generation_tokens_total=output, **more)


def worker(after, before=None, role="server", samples=()):
    """`samples` are the pages at 0, 1, 2... seconds."""
    pages = [(second, parse(text)) for second, text in enumerate(samples)]
    return WorkerView(role, parse(before or vllm()), parse(after), pages)


def report(*workers, failed=0, **options):
    """The client saw 10 requests, with 10,000 tokens in and 1,000 out, in 10 s."""
    return server_report(workers, Window(0, 10, 10, failed, 10_000, 1_000), point(**options))


def codes(*workers, **options):
    return [warning.code for warning in report(*workers, **options).warnings]


def busy(*states):
    pages = [vllm(num_requests_running=r, num_requests_waiting=w) for r, w in states]
    return worker(vllm(10_000, 1_000), samples=pages)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "vllm",
            {"prompt_tokens": 140, "output_tokens": 98, "cached_tokens": 0, "preemptions": 0}
            | {"running": 0, "queue": 0, "kv_usage": 0},
        ),
        ("llamacpp", {"uncached_tokens": 60, "output_tokens": 200, "running": 0, "queue": 0}),
    ],
)
def test_recorded_pages_are_understood(name, expected):
    assert parse(shared(f"data/wire/{name}-metrics.http").read_text()) == expected


def test_data_parallel_ranks_add_up_and_the_fullest_cache_counts():
    text = """
vllm:num_requests_running{engine="0"} 3
vllm:num_requests_running{engine="1"} 4
vllm:kv_cache_usage_perc{engine="0"} 0.9
vllm:kv_cache_usage_perc{engine="1"} 0.2
"""
    assert parse(text) == {"running": 7, "kv_usage": 0.9}


def test_sglangs_ranks_and_priorities_are_not_counted_twice():
    text = """
sglang:num_running_reqs{dp_rank="0",tp_rank="0",priority=""} 5
sglang:num_running_reqs{dp_rank="0",tp_rank="0",priority="1"} 2
sglang:num_running_reqs{dp_rank="0",tp_rank="1",priority=""} 5
sglang:num_running_reqs{dp_rank="1",tp_rank="2",priority=""} 6
sglang:num_retracted_requests_total{dp_rank="0",tp_rank="0"} 2
sglang:num_retracted_requests_total{dp_rank="0",tp_rank="1"} 2
sglang:prompt_tokens_total{is_streaming="true"} 100
sglang:prompt_tokens_total{is_streaming="false"} 7
"""
    assert parse(text) == {
        "running": 11,
        "preemptions": 2,
        "prompt_tokens": 107,
        "cached_tokens": 0,
    }


def test_counters_are_differences_and_gauges_are_weighted_by_time():
    def counters(n):
        return vllm(
            10_000 * n,
            1_000 * n,
            prefix_cache_hits_total=50 * n,
            num_preemptions_total=3 * n,
            spec_decode_num_drafts_total=400 * n,
            spec_decode_num_draft_tokens_total=1200 * n,
            spec_decode_num_accepted_tokens_total=600 * n,
        )

    ramp = [vllm(num_requests_waiting=n, kv_cache_usage_perc=n / 20) for n in range(12)]
    found = report(worker(counters(3), counters(2), samples=ramp))
    assert not found.warnings
    assert found.fields == approx(
        {
            "server_prompt_tokens": 10_000,
            "server_output_tokens": 1_000,
            "server_prefix_hit_rate": 0.005,
            "server_preemptions": 3,
            "server_queue_mean": 5,
            "server_queue_max": 10,
            "server_running_mean": None,
            "server_running_max": None,
            "server_kv_usage_mean": 0.25,
            "server_kv_usage_max": 0.5,
            "server_draft_tokens": 1200,
            "server_accepted_tokens": 600,
            "server_acceptance_rate": 0.5,
            "server_acceptance_length": 2.5,
        }
    )


def test_sglangs_accepted_tokens_follow_from_its_verifications():
    after = page("sglang", generation_tokens_total=1000, spec_verify_calls_total=330)
    samples = [page("sglang", spec_accept_rate=rate) for rate in (0, 0.66, 0.66)]
    fields = report(worker(after, samples=samples)).fields
    names = ("server_accepted_tokens", "server_acceptance_length", "server_acceptance_rate")
    assert [fields[name] for name in names] == approx([660, 3, 0.66])


def test_split_roles_count_each_request_once():
    prefill = worker(vllm(10_000, 10, prefix_cache_hits_total=0), role="prefill")
    decode = worker(vllm(5_000, 500, prefix_cache_hits_total=5_000), role="decode")
    found = report(prefill, decode, decode)
    names = ("server_prompt_tokens", "server_output_tokens", "server_prefix_hit_rate")
    assert [found.fields[name] for name in names] == [10_000, 1_000, 0]
    assert not found.warnings


def test_a_restarted_server_gives_no_figures():
    fields = report(worker(vllm(10_000, 1_000), before=vllm(50_000, 5_000))).fields
    assert list(fields) == ["server_metrics_reason"]


def test_token_counts_that_disagree_are_given_side_by_side():
    [warning] = report(worker(vllm(10_000, 1_500))).warnings
    assert warning.code == "token-counts"
    assert "1,500 output tokens where the client counted 1,000" in warning.message


def test_failed_requests_explain_more_tokens_but_not_fewer():
    assert codes(worker(vllm(11_000, 1_050)), failed=1) == []
    assert codes(worker(vllm(9_000, 1_000)), failed=1) == ["token-counts"]


@pytest.mark.parametrize(
    ("hits", "workload", "expected"),
    [
        (2_000, {}, ["prefix-hits"]),
        (10, {}, []),
        (300, {"chat_template": True}, []),
        (2_000, {"prefix_len": 200}, []),
        (5_000, {"prefix_len": 200}, ["prefix-hits"]),
        (9_000, {"trace": "talks.jsonl"}, []),
    ],
)
def test_prefix_hits_are_a_warning_beyond_what_the_workload_shares(hits, workload, expected):
    assert codes(worker(vllm(10_000, 1_000, prefix_cache_hits_total=hits)), **workload) == expected


def llama(prompt, output):
    return page("llamacpp", prompt_tokens_total=prompt, tokens_predicted_total=output)


def test_what_llama_cpp_did_not_compute_came_from_its_cache():
    found = report(worker(llama(6_000, 1_000), llama(0, 0)))
    assert found.fields["server_prefix_hit_rate"] == 0.4
    assert [warning.code for warning in found.warnings] == ["prefix-hits"]


def test_llama_cpps_six_digits_raise_no_warning():
    assert codes(worker(llama("1.00009e+08", "1.00011e+07"), llama("1e+08", "1e+07"))) == []


def test_a_server_that_admits_fewer_than_the_concurrency_is_named():
    [warning] = report(busy(*[(6, 2)] * 11)).warnings
    assert warning.code == "queueing"
    assert "at most 6 of the 8" in warning.message


def test_requests_that_only_wait_for_prefill_raise_no_warning():
    assert codes(busy((1, 7), (3, 5), (5, 3), (7, 1), (8, 0), *[(7, 1)] * 6)) == []
    assert codes(busy(*[(509, 2)] * 11), conc=512) == []


def test_counters_that_trail_the_replies_are_waited_for(scripted):
    pages = [vllm(0, 0), vllm(400, 40), vllm(800, 80), vllm(1_600, 160), vllm(2_000, 200)]
    url = scripted(lambda path, _: pages.pop(0) if len(pages) > 1 else pages[0])
    with watch([Endpoint(url)], []) as probes:
        probes.mark()  # The warm-ups' 200 tokens are still coming in.
        start = time.time()
        pages[:] = [vllm(12_000, 700), vllm(12_000, 900), vllm(12_000, 1_100), vllm(12_000, 1_200)]
        result = {"benchmark_start_time_unix": start, "benchmark_end_time_unix": start + 0.001}
        counts = {"completed": 10, "total_input_tokens": 10_000, "total_output_tokens": 1_000}
        found = probes.report(result | counts, point())
    assert (found.fields["server_output_tokens"], found.warnings) == (1_000, ())


def test_a_proxy_in_front_of_the_workers_is_not_counted_as_one(scripted):
    tokens = [0]
    url = scripted(lambda *_: vllm(0, tokens[0]))
    with watch([Endpoint(url), Endpoint(url), Endpoint(url, "router")], []) as probes:
        probes.mark()
        tokens[0] = 500
        result = {"benchmark_start_time_unix": 1, "benchmark_end_time_unix": 2}
        assert probes.report(result, point()).fields["server_output_tokens"] == 1_000


@pytest.mark.parametrize("reply", [None, "<html>{", [{"iter": 1}], "vllm:num_requests_running x"])
def test_a_server_without_metrics_is_no_fault(scripted, reply):
    with watch([Endpoint(scripted(lambda *_: reply))], []) as probes:
        probes.mark()
        found = probes.report(
            {"benchmark_start_time_unix": 1, "benchmark_end_time_unix": 2}, point()
        )
    assert "--enable-metrics" in found.fields["server_metrics_reason"]
    assert not found.warnings
