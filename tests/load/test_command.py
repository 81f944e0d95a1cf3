"""The flags, the requests that they make, the result file, and the Python function."""

import json
import time
from contextlib import contextmanager

import pytest

from support.harness import shared, tokendyno
from support.loads import faults, load, logged_prompts, logged_requests
from tokendyno.api import Load, measure
from tokendyno.load import client
from tokendyno.load.records import encode_requests, read_requests


def test_an_inferencex_command_line_works_and_writes_that_scripts_keys(serve, words, tmp_path):
    server = serve("--log-requests", tmp_path / "log")
    flags = f"""--model {words} --served-model-name served --backend vllm --host 127.0.0.1
        --port {server.port} --dataset-name random --random-input-len 100 --random_output_len 10
        --random-range-ratio 0.8 --num-prompts 8 --max-concurrency 4 --request-rate inf
        --ignore-eos --num-warmups 2 --percentile-metrics ttft,tpot,itl,e2el --trust-remote-code
        --seed 1 --disable-tqdm --use-chat-template --goodput ttft:60000 tpot:60000 --profile
        --metadata tp=8 note=a=b --result-dir out/new --result-filename r.json"""
    done = tokendyno("load", *flags.split(), cwd=tmp_path, status=None)
    result = json.loads((tmp_path / "out/new/r.json").read_text())
    assert "Prompts of 80 to 100 tokens, outputs of 8 to 10" in done.stderr
    assert "TTFT (ms)" in done.stdout
    assert (faults(result), result["completed"], result["failed"]) == ([], 8, 0)
    assert (result["tp"], result["note"], result["model_id"]) == ("8", "a=b", words)
    assert result["request_goodput:"] == result["request_throughput"]
    assert server.get()["profile_calls"] == [["/start_profile", 2], ["/stop_profile", 10]]
    body = logged_requests(tmp_path / "log")[0]["body"]
    del body["prompt"], body["max_tokens"]
    assert body.pop("stream_options") == {"include_usage": True}
    assert body == {"model": "served", "temperature": 0, "stream": True, "ignore_eos": True}
    for theirs in shared("data/results/raw").iterdir():
        assert json.loads(theirs.read_text()).keys() <= result.keys()


def test_chat_headers_an_extra_body_and_details(serve, words, tmp_path):
    server = serve("--log-requests", tmp_path / "log")
    flags = "--backend openai-chat --isl 9 --osl 3 --num-prompts 2 --save-detailed --goodput ttft:1"
    flags += " --percentile-metrics ttft --metric-percentiles 25,99.5 --header X-A=1=2"
    result = load(f"{server.url}/v1/", words, flags, "X-B: b", "--extra-body", '{"top_k": 1}')
    request = logged_requests(tmp_path / "log")[0]
    body, headers = request["body"], request["headers"]
    assert (request["path"], headers["x-a"], headers["x-b"]) == ("/v1/chat/completions", "1=2", "b")
    assert (body["max_tokens"], body["top_k"], "ignore_eos" in body) == (3, 1, False)
    assert (result["input_lens"], result["output_lens"]) == ([9, 9], [3, 3])
    assert result["generated_texts"] == [" t1 t7 t14"] * 2
    assert ([len(gaps) for gaps in result["itls"]], result["errors"]) == ([2, 2], ["", ""])
    low, high = sorted(result["ttfts"])
    assert result["p25_ttft_ms"] == pytest.approx(1000 * (0.75 * low + 0.25 * high))
    assert result["std_ttft_ms"] == pytest.approx(500 * (high - low))
    assert ("median_itl_ms" in result, result["request_goodput:"]) == (False, 0)


def test_lengths_come_from_the_seed_and_content_from_the_salt(serve, words, tmp_path):
    def prompts(**settings):
        log.unlink(missing_ok=True)
        asked = Load(model=words, isl=50, osl=1, range_ratio=0.8, requests=60, conc=1, **settings)
        salt = measure(server.url, asked).result["salt"]
        return logged_prompts(log), salt

    log = tmp_path / "log"
    server = serve("--ttft-ms 0 --prefix-cache --log-requests", log)
    (first, salt), (second, _), (other, _) = prompts(), prompts(warmup=5), prompts(seed=1)
    assert {len(prompt) for prompt in first} == set(range(40, 51))
    assert list(map(len, first)) == list(map(len, second[5:])) != list(map(len, other))
    assert server.get()["cached_tokens"] == 0
    assert prompts(salt=salt)[0] == first


def test_a_prefix_is_shared_when_asked_for(serve, words, tmp_path):
    server = serve("--log-requests", tmp_path / "log")
    measure(server.url, Load(model=words, prefix_len=700, isl=10, osl=1, requests=5))
    prompts = logged_prompts(tmp_path / "log")
    assert [len(prompt) for prompt in prompts] == [710] * 5
    assert len({tuple(prompt[:700]) for prompt in prompts}) == 1
    assert len({tuple(prompt[700:704]) for prompt in prompts}) == 5


@pytest.mark.parametrize(
    ("flags", "messages"),
    [
        ("--dsv4 --best-of=2", ["--dsv4 is not supported", "--best-of is not supported"]),
        (
            "--backend vlm --isl 0 --conc -1 --random-range-ratio 2 --request-rate nan"
            " --goodput x:1"
            " --metric-percentiles 101 --metadata k --extra-body [] --header sk-key --duration 1"
            " --dataset-name sharegpt --save-result --result-filename .",
            [
                *['Did you mean "vllm"', "--random-input-len is 0", "--max-concurrency is -1"],
                *["ratio is 2", "rate is nan", 'no metric "x"', "percentiles is 101", "KEY=VALUE"],
                *["no JSON object", "NAME=VALUE", "sharegpt", "be written"],
            ],
        ),
        ('--extra-body {"max_tokens":1,"n":2}', ['"max_tokens"', '"n"']),
        ("--base-url ftp://me:sk-key@127.0.0.1", ["http://HOST:PORT", "password"]),
        ("--tokenizer ./absent", ["./absent does not exist"]),
        ("--workers 0", ["--workers is 0"]),
    ],
    ids=range(6),
)
def test_every_mistake_is_told_at_once_before_any_request(serve, words, flags, messages):
    server = serve()
    done = tokendyno("load", "--model", words, "--port", server.port, *flags.split(), status=2)
    assert [message for message in messages if message not in done.stderr] == []
    assert ("sk-key" in done.stderr, server.get()["requests"]) == (False, 0)


def test_the_function_tells_its_progress_its_window_and_its_requests(serve, words):
    @contextmanager
    def window():
        marks.append((time.time(), server.get()["requests"]))
        yield
        marks.append((time.time(), server.get()["requests"]))

    server, marks, told = serve(), [], []
    asked = Load(model=words, isl=10, osl=3, requests=6, warmup=4, conc=2)
    outcome = client.measure(server.url, asked, window=window(), progress=told.append)
    assert [count for _, count in marks] == [4, 10]
    started, finished = (outcome.result[f"benchmark_{end}_time_unix"] for end in ("start", "end"))
    assert marks[0][0] < started < finished < marks[1][0]
    assert {("warm-up", 4, 4), ("measuring", 6, 6)} <= {(p.phase, p.done, p.total) for p in told}
    requests = read_requests(encode_requests(outcome.requests))
    assert requests == list(outcome.requests)
    assert [(one.input_tokens, one.output_tokens) for one in requests] == [(10, 3)] * 6
    for name in ("ttft_ms", "tpot_ms", "e2el_ms"):
        mean = sum(getattr(one, name) for one in requests) / 6
        assert mean == pytest.approx(outcome.result[f"mean_{name}"])


def test_the_function_stops_when_told_to(serve, words):
    server = serve("--ttft-ms 600000")
    outcome = measure(server.url, Load(model=words, conc=2), stop=lambda: "The server died.")
    assert [(r.code, r.message) for r in outcome.reasons] == [("interrupted", "The server died.")]
