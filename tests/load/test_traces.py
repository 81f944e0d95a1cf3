"""Replay of Mooncake traces and of agentic conversations."""

import json

import pytest

from support.harness import shared, tokendyno
from support.loads import faults_of_burst, load, logged_prompts
from tokendyno.api import Load, measure
from tokendyno.base.errors import InputError
from tokendyno.load.traces import check_trace, read_trace


def line(ms, length, ids, output=2):
    return {"timestamp": ms, "input_length": length, "output_length": output, "hash_ids": ids}


def turn(length, ids, think=0.0, **more):
    return {"in": length, "out": 2, "hash_ids": ids, "think_time": think, **more}


def conversation(name, *requests, scope="local"):
    return {"id": name, "block_size": 32, "hash_id_scope": scope, "requests": list(requests)}


@pytest.fixture
def trace(tmp_path):
    def write(*documents):
        path = tmp_path / "trace.jsonl"
        path.write_text("".join(json.dumps(document) + "\n" for document in documents))
        return str(path)

    return write


def test_mooncake_requests_share_their_blocks_and_go_at_their_times(serve, words, trace, tmp_path):
    server = serve("--prefix-cache --log-requests", tmp_path / "log")
    path = trace(
        line(0, 1100, [0, 1, 2]),
        line(2000, 1030, [0, 1, 9]),
        line(4000, 600, [0, 7]),
        line(9e6, 1, []),
    )
    result = load(
        server.url, words, f"--trace {path} --trace-speed 5 --num-prompts 3 --num-warmups 1"
    )
    warmup, first, second, third = logged_prompts(tmp_path / "log")
    assert list(map(len, (first, second, third))) == [1100, 1030, 600]
    assert (first[:1024], first[:512]) == (second[:1024], third[:512])
    assert len({tuple(p) for p in (first[512:516], third[512:516], first[:4], warmup[:4])}) == 4
    assert result["ideal_prefix_hit_rate"] == result["prefix_hit_rate"] == 1536 / 2730
    assert [(g["from"], g["to"], g["requests"]) for g in result["by_context"]] == [
        (1, 1024, 1),
        (1025, 2048, 2),
    ]
    _, *arrivals = server.get()["arrivals"]
    assert arrivals[2] - arrivals[0] == pytest.approx(0.8, abs=0.2) or not result["valid"]


def test_the_real_mooncake_trace_gives_a_cache_its_ideal_hits_and_no_more(serve, words):
    path = shared("data/traces/mooncake-conversation.jsonl")
    server = serve("--prefix-cache --tpot-ms 0 --ttft-ms 0 --first-chunk 5000")
    result = load(
        server.url, words, f"--trace {path} --trace-speed 1000 --num-prompts 160 --conc 1"
    )
    lines = [json.loads(text) for text in path.read_text().splitlines()[:160]]
    assert result["input_lens"] == [one["input_length"] for one in lines]
    assert result["output_lens"] == [one["output_length"] for one in lines]
    assert result["prefix_hit_rate"] == pytest.approx(result["ideal_prefix_hit_rate"], abs=1e-4)
    assert result["prefix_hit_rate"] > 0.03


def test_the_real_conversations_replay_whole_with_their_sub_agents(serve, words):
    server = serve("--prefix-cache --tpot-ms 0 --ttft-ms 0 --first-chunk 5000")
    result = load(server.url, words, f"--trace {shared('data/traces/weka')} --trace-speed 1e6")
    assert (faults_of_burst(result), result["completed"]) == ([], 48)
    assert result["total_input_tokens"] == 543181 + 2254119 + 33739 + 52375 + 52355
    assert result["prefix_hit_rate"] == pytest.approx(result["ideal_prefix_hit_rate"], abs=1e-4)
    assert (result["by_turn"][0]["requests"], result["prefix_hit_rate"] > 0.7) == (7, True)


def test_a_turn_waits_for_the_last_and_then_thinks_while_a_sub_agent_branches_off(
    serve, words, trace
):
    agent = {
        "t": 3,
        "type": "subagent",
        "agent_id": "scout",
        "requests": [turn(40, [8]), turn(41, [8])],
    }
    path = trace(
        conversation("c", turn(64, [1, 2], t=0, api_time=2), agent, turn(96, [1, 2, 3], 8))
    )
    asked = Load(model=words, trace=path, trace_speed=10, conc=1)
    requests = {r.name: r for r in measure(serve("--ttft-ms 100").url, asked).requests}
    ended = {name: request.sent_ms + request.e2el_ms for name, request in requests.items()}
    assert requests["c turn 2"].sent_ms >= ended["c turn 1"] + 800
    assert (
        requests["c turn 2"].sent_ms > requests["c scout turn 1"].sent_ms >= ended["c turn 1"] + 100
    )
    assert requests["c scout turn 2"].sent_ms >= ended["c scout turn 1"]


def test_concurrency_counts_conversations_even_while_they_think(serve, words, trace):
    talks = [conversation(name, turn(40, [1]), turn(70, [1, 2], 0.2)) for name in "abc"]
    outcome = measure(serve().url, Load(model=words, trace=trace(*talks), conc=2))
    order = [request.name for request in sorted(outcome.requests, key=lambda one: one.sent_ms)]
    assert set(order[:2]) == {"a turn 1", "b turn 1"}
    assert order.index("c turn 1") > 2


@pytest.mark.parametrize(("scope", "hits"), [("local", 4 * 32), ("global", 2 * (32 + 32 + 64))])
def test_ids_are_shared_within_their_scope_and_never_between_replays(
    serve, words, trace, scope, hits
):
    talks = [conversation(name, turn(40, [1]), turn(70, [1, 2]), scope=scope) for name in "ab"]
    server = serve("--prefix-cache --ttft-ms 1")
    result = measure(server.url, Load(model=words, trace=trace(*talks), requests=4, conc=1)).result
    assert result["total_cached_tokens"] == hits
    assert result["ideal_prefix_hit_rate"] == hits / 440


def test_a_duration_replays_in_laps_and_sends_nothing_after_it(serve, words, trace):
    path = trace(conversation("a", turn(40, [1]), turn(70, [1, 2], 0.1)))
    server = serve("--ttft-ms 10")
    outcome = measure(server.url, Load(model=words, trace=path, duration_seconds=1.5, conc=3))
    assert (outcome.result["completed"] > 6, server.get()["peak_concurrency"]) == (True, 3)
    assert max(request.sent_ms for request in outcome.requests) < 1600
    assert outcome.result["duration"] > 1.2


def test_a_turn_too_long_for_the_context_is_counted_and_named(serve, words, trace):
    path = trace(conversation("a", turn(40, [1]), turn(700, [1, 2]), turn(70, [1, 2])))
    done = tokendyno(
        "load",
        "--model",
        words,
        "--port",
        serve("--context 100").port,
        "--trace",
        path,
        "--json",
        status=1,
    )
    result = json.loads(done.stdout)
    assert (result["too_long"], result["too_long_turns"], result["completed"]) == (
        1,
        ["a turn 2"],
        2,
    )
    assert "a turn 2" in done.stderr


def test_a_turn_that_the_server_cuts_in_silence_is_named_too(serve, words, trace):
    server = serve("--recording", shared("data/wire/llamacpp-prompt-plus-output-overflow.http"))
    result = measure(server.url, Load(model=words, trace=trace(line(0, 1010, [0, 1], 99)))).result
    assert (faults_of_burst(result), result["too_long_turns"]) == (
        ["short-output"],
        ["trace.jsonl:1"],
    )


def test_a_broken_trace_is_named_by_file_and_line_before_any_request(serve, words, tmp_path):
    good = json.dumps(line(0, 10, [1]))
    bad = [good[:30], "", json.dumps(line(0, -5, [])), "{}", json.dumps(line(0, 10, [1, 2])), "[1]"]
    (tmp_path / "t.jsonl").write_text("\n".join([good, *bad, good]))
    server = serve()
    flags = ["--model", words, "--port", server.port, "--trace", "t.jsonl"]
    done = tokendyno("load", *flags, cwd=tmp_path, status=2)
    places = [
        text.split(": ")[0] for text in done.stderr.splitlines() if text.startswith("t.jsonl")
    ]
    assert places == [f"t.jsonl:{number}" for number in (2, 4, 5, 6, 7)]
    assert server.get()["requests"] == 0


@pytest.mark.parametrize("mistake", ['"in": "many"', '"in": 0', '"in": 7 7'])
def test_a_mistake_in_an_indented_conversation_is_found_on_its_line(mistake):
    nested = {"requests": [turn(40, [1]), turn(77, [1])]}
    text = json.dumps(conversation("a", turn(40, [1]), nested), indent=2).replace(
        '"in": 77', mistake
    )
    with pytest.raises(InputError) as caught:
        check_trace("a.json", text.encode())
    assert caught.value.problems[0].line == text[: text.index(mistake)].count("\n") + 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_trace_may_be_saved_as_windows_saves_it(tmp_path, encoding):
    text = "".join(json.dumps(line(ms, 10, [1])) + "\r\n" for ms in (7000, 5000))
    (tmp_path / "t.jsonl").write_bytes(text.encode(encoding))
    assert [each.conversation.at for each in read_trace(tmp_path / "t.jsonl")] == [0, 2]


def test_an_empty_or_absent_trace_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no requests"):
        check_trace("t.jsonl", b"\n")
    with pytest.raises(InputError, match="No such file"):
        read_trace(tmp_path / "absent.jsonl")
