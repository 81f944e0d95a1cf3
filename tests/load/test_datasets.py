"""Real prompts, conversations and images, and the forms in which people save them."""

import base64
import gzip
import json
import zlib

import pandas
import pytest
from hypothesis import given, strategies

from support import llama
from support.harness import shared, tokendyno, write
from support.loads import faults, load, logged_prompts, logged_requests
from tokendyno.base.errors import InputError
from tokendyno.base.tree import DiskTree
from tokendyno.load import documents
from tokendyno.load.client import measure
from tokendyno.load.datasets import dataset_sha256, talks_of
from tokendyno.load.figures.ideal import _Prefixes
from tokendyno.load.spec import Load, check
from tokendyno.load.stream.reply import Reply
from tokendyno.load.traces import read_trace
from tokendyno.load.workload import phases_of

PROMPTS = ['Grüße, "world"', "two\nlines \u2028 推理"]
ROWS = [{"prompt": text, "max_tokens": 3} for text in PROMPTS]
TOOL = {"type": "function", "function": {"name": "look", "parameters": {}}}


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


@pytest.fixture
def dataset(tmp_path):
    def write(*records):
        (tmp_path / "d.jsonl").write_text(lines(*records))
        return str(tmp_path / "d.jsonl")

    return write


@pytest.fixture
def sent(serve, tmp_path):
    """The bodies that a load sends. No tokenizer is there to be had."""

    def bodies(**fields):
        server = serve("--ttft-ms 5 --log-requests", tmp_path / "log")
        outcome = measure(server.url, Load(**{"model": "./no", "conc": 1, "osl": 2} | fields))
        assert faults(outcome.result) == []
        return [each["body"] | {"path": each["path"]} for each in logged_requests(tmp_path / "log")]

    return bodies


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


FRAME = pandas.DataFrame(ROWS)
FORMS = {
    "lines": lines(*ROWS).encode(),
    "windows": lines(*ROWS).replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lines(*ROWS).encode("utf-16"),
    "blank lines and commas": f"\n{lines(*ROWS)}\n\n".replace("}\n", "},\n").encode(),
    "gzip": gzip.compress(lines(*ROWS).encode()),
    "array": json.dumps(ROWS).encode(),
    "indented": json.dumps(ROWS, indent=2).encode(),
    "jq": "\n".join(json.dumps(row, indent=2) for row in ROWS).encode(),
    "floats": lines(*(row | {"max_tokens": 3.0, "tools": None} for row in ROWS)).encode(),
    "csv": FRAME.to_csv().encode(),
    "excel": FRAME.to_csv(sep=";", index=False).encode("utf-8-sig"),
    "parquet": FRAME.to_parquet(),
    **{o: FRAME.to_json(orient=o).encode() for o in ("columns", "split", "index", "table")},
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("part", [40, 1 << 20])
def test_each_saved_form_gives_the_same_prompts(tmp_path, monkeypatch, form, part):
    monkeypatch.setattr(documents, "_PART", part)
    (tmp_path / "d").write_bytes(FORMS[form])
    turns = [talk.turns for _, talk in talks_of(DiskTree(tmp_path), "d", None)]
    assert [(each.messages, each.cap) for (each,) in turns] == [([user(p)], 3) for p in PROMPTS]


def test_every_bad_line_is_named_before_any_request_and_none_is_quoted(serve, tmp_path):
    bad = ['{"prompt": "SECRET', '{"SECRET": 1}', lines({"messages": [{"role": "SECRET"}]}).strip()]
    bad += ['{"prompt": "SECRET", "n": 2}', '{"prompt": "SECRET \udce9"}']
    text = "\n".join([*(['{"prompt": "a"}'] * 2), *bad])
    (tmp_path / "d.jsonl").write_bytes(text.encode(errors="surrogateescape"))
    server = serve()
    flags = f"--model m --port {server.port} --dataset d.jsonl --num-prompts 1".split()
    told = tokendyno("load", *flags, cwd=tmp_path, status=2).stderr
    places = [line.split(": ")[0] for line in told.splitlines() if line.startswith("d.jsonl")]
    assert places == [f"d.jsonl:{number}" for number in range(3, 8)]
    assert ("SECRET" in told, server.get()["requests"]) == (False, 0)


def test_requests_go_as_they_were_written_with_their_tools_and_caps(dataset, sent):
    history = [user("a"), assistant("b"), user("c")]
    body = {"model": "other", "messages": history, "tools": [TOOL], "own": 1, "max_tokens": 4}
    path = dataset(
        {"custom_id": "1", "method": "POST", "url": "/v1/chat/completions", "body": body},
        {"messages": history, "temperature": 0.7, "category": "x"},
        {"prompt": "d"},
    )
    batch, chat, plain = sent(dataset=path, salt=0)
    assert {key: batch[key] for key in body} == body | {"model": "./no"}
    assert (chat["messages"], chat["temperature"], chat["max_tokens"]) == (history, 0.7, 2)
    assert not {"category", "ignore_eos"} & chat.keys()
    assert (plain["prompt"], plain["path"], chat["path"]) == (
        "d",
        "/v1/completions",
        "/v1/chat/completions",
    )


def test_a_later_turn_holds_the_servers_reply_and_keeps_a_recorded_tool_call(dataset, sent):
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "1", **TOOL}]}
    result = {"role": "tool", "tool_call_id": "1", "content": "found"}
    transcript = [user("a"), assistant("recorded"), user("b"), call, result, assistant("done")]
    *_, last = bodies = sent(dataset=dataset({"messages": transcript}), salt=0)
    assert [len(body["messages"]) for body in bodies] == [1, 3, 5]
    assert last["messages"] == [user("a"), assistant(" t1 t7"), user("b"), call, result]


def test_reasoning_and_tool_calls_are_no_part_of_the_reply_that_is_sent_back():
    deltas = [{"reasoning_content": "hm"}] * 3 + [{"content": '"\n'}] * 3
    deltas += [{"tool_calls": [{"function": {"name": "look"}}]}]
    reply = Reply(9)
    reply.feed(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", 0)
    unparsed = 0
    for delta in deltas:
        event = f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n".encode()
        data = b"%x\r\n%b\r\n" % (len(event), event)
        unparsed += reply.repeat(data, 1) or bool(reply.feed(data, 1))
    assert (reply.content, unparsed) == (b'"\n' * 3, 4)


def test_think_time_comes_between_turns_and_figures_are_given_by_turn(serve, dataset):
    asked = Load(model="./no", dataset=dataset({"turns": ["a", "b"]}), think_time=0.3, osl=2)
    outcome = measure(serve().url, asked)
    first, second = outcome.requests
    assert second.sent_ms >= first.sent_ms + first.e2el_ms + 300
    assert [group["requests"] for group in outcome.result["by_turn"]] == [1, 1]
    assert (
        outcome.result["workload"] == f"dataset {dataset_sha256(asked.dataset)[:7]} osl 2 think 0.3"
    )


def test_laps_warm_ups_and_later_loads_share_what_the_data_shares_and_no_more(serve, dataset):
    system = {"role": "system", "content": "same " * 319}
    path = dataset(*({"messages": [system, user(f"own{n} " * 160)]} for n in range(4)))
    server = serve("--prefix-cache --ttft-ms 1")
    for _ in range(2):
        asked = Load(model="./no", dataset=path, requests=12, warmup=6, conc=1, osl=2)
        result = measure(server.url, asked).result
        assert result["total_cached_tokens"] == 3 * 3 * 320
        assert result["ideal_prefix_hit_rate"] == pytest.approx(0.5, abs=0.01)


@given(strategies.lists(strategies.text("ab", max_size=6).map(str.encode), max_size=30))
def test_the_tree_of_prefixes_finds_the_longest_that_is_shared(texts):
    tree = _Prefixes(texts.__getitem__)
    for key, text in enumerate(texts):
        shared_with = [
            n for n in range(len(text) + 1) for t in texts[:key] if t.startswith(text[:n])
        ]
        assert tree.add(key, text) == max(shared_with, default=0)


def png_of(part):
    data = base64.b64decode(part["image_url"]["url"].removeprefix("data:image/png;base64,"))
    at, chunks = 8, {}
    while at < len(data):
        end = at + 8 + int.from_bytes(data[at : at + 4])
        assert zlib.crc32(data[at + 4 : end]).to_bytes(4) == data[end : end + 4]
        chunks[data[at + 4 : at + 8]], at = data[at + 8 : end], end + 4
    return chunks


def test_made_up_images_have_their_size_all_differ_and_are_counted_by_the_server(
    serve, words, tmp_path
):
    server = serve("--log-requests", tmp_path / "log")
    flags = "--images 2 --image-size 33x20 --isl 16 --osl 2 --num-prompts 3 --num-warmups 1"
    result = load(server.url, words, flags)
    contents = [r["body"]["messages"][0]["content"] for r in logged_requests(tmp_path / "log")]
    images = [png_of(part) for content in contents for part in content[:2]]
    assert len({image[b"PLTE"] for image in images}) == 8
    assert len(zlib.decompress(images[0][b"IDAT"])) == (33 + 1) * 20
    assert (faults(result), result["input_lens"]) == ([], [16 + 2 * 64] * 3)
    assert result["workload"] == "16/2 images 2 of 33x20"


def test_an_image_beside_a_data_set_is_sent_and_is_part_of_its_identity(dataset, sent, tmp_path):
    (tmp_path / "a.png").write_bytes(b"one")
    path = dataset(
        {"image": "a.png", "conversations": [{"from": "human", "value": "<image>\nHm?"}]}
    )
    (body,) = sent(dataset=path)
    _, image, text = body["messages"][0]["content"]
    assert (image["image_url"]["url"], text["text"]) == ("data:image/png;base64,b25l", "Hm?")
    before = dataset_sha256(path)
    (tmp_path / "a.png").write_bytes(b"two")
    assert dataset_sha256(path) != before


@pytest.mark.parametrize("asked", [False, True])
def test_an_error_that_quotes_a_prompt_is_kept_only_when_asked_for(serve, dataset, asked):
    flags = ["--model", "./no", "--dataset", dataset({"prompt": "SECRET"}), "--num-warmups", 1]
    flags += ["--port", serve("--echo --fault status").port, "--json", *["--keep-text"] * asked]
    done = tokendyno("load", *flags, status=1)
    assert ("SECRET" in done.stdout + done.stderr) == asked


def test_a_data_set_on_the_hub_must_be_pinned():
    with pytest.raises(InputError, match="40 digits"):
        dataset_sha256("hf://datasets/openai/gsm8k/main/test.parquet")


def test_a_pool_of_prefixes_is_used_evenly_and_its_ideal_hits_are_the_servers(
    serve, words, tmp_path
):
    server = serve("--prefix-cache --ttft-ms 1 --log-requests", tmp_path / "log")
    flags = "--random-prefix-len 32 --prefix-count 4 --isl 16 --osl 2 --conc 1 --num-prompts 12"
    result = load(server.url, words, flags, "--num-warmups", 2)
    prefixes = [tuple(prompt[:32]) for prompt in logged_prompts(tmp_path / "log")[2:]]
    assert sorted(map(prefixes.count, set(prefixes))) == [3] * 4
    assert result["ideal_prefix_hit_rate"] == result["prefix_hit_rate"] == 10 * 32 / (12 * 48)
    assert result["workload"] == "16/2 prefix 4x32"


@pytest.mark.parametrize(
    ("shape", "mean"),
    [("normal:200,30", 200), ("lognormal:200,100", 200), ("uniform:1,99", 50), ("10:3,50:1", 20)],
)
def test_lengths_follow_their_distribution(shape, mean):
    _, phase = phases_of(Load(model="m", input_lengths=shape, requests=4000), 1)
    lengths = [each.turns[0].prompt_tokens for each in phase.conversations]
    assert sum(lengths) / 4000 == pytest.approx(mean, rel=0.03)


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"input_lengths": "normal:2000,10"}, "above the isl of 1024"),
        ({"output_lengths": "wide"}, "Write uniform"),
        ({"dataset": "d", "images": 1}, "--images does not apply to a data set"),
        ({"prefix_count": 4}, "needs the length of a prefix"),
        ({"image_size": "big"}, "WIDTHxHEIGHT"),
    ],
)
def test_a_shape_that_cannot_be_sent_is_refused(fields, told):
    with pytest.raises(InputError, match=told):
        check(Load(model="m", **fields))


@pytest.mark.parametrize("pace", [{"conc": 2}, {"request_rate": 20}])
def test_any_load_can_run_for_a_duration(serve, words, pace):
    asked = Load(model=words, isl=8, osl=2, duration_seconds=1, **pace)
    outcome = measure(serve().url, asked)
    assert 700 < max(request.sent_ms for request in outcome.requests) < 1100
    assert 10 < outcome.result["completed"] <= (20 if "request_rate" in pace else 40)


def test_the_cap_can_go_under_its_newer_name(sent, words):
    (body,) = sent(model=words, isl=8, requests=1, endpoint="chat", max_completion_tokens=True)
    assert (body["max_completion_tokens"], "max_tokens" in body) == (2, False)


def test_a_trace_sends_its_text_and_its_sessions_and_needs_no_times(dataset, sent, words):
    path = dataset(
        {"session_id": "s", "text_input": "first", "output_length": 1},
        {"input_length": 20},
        {"session_id": "s", "text_input": "second", "delay": 1},
    )
    first, second, made_up = sent(model=words, trace=path, salt=0)
    assert second["messages"] == [user("first"), assistant(" t1"), user("second")]
    assert (first["max_tokens"], second["max_tokens"]) == (1, 2)
    assert len(made_up["prompt"].split()) == 20


def test_a_session_of_lengths_grows_and_keeps_its_past(dataset, sent, words):
    path = dataset(*[{"session_id": 1, "input_length": 40, "output_length": 2}] * 3)
    prompts = [body["prompt"].split() for body in sent(model=words, trace=path)]
    assert list(map(len, prompts)) == [40, 82, 124]
    assert (prompts[1][:40], prompts[2][:82]) == (prompts[0], prompts[1])


def test_azures_real_trace_is_read_with_its_times_and_lengths():
    entries = read_trace(shared("data/traces/azure-code.csv"))
    second = entries[1].conversation
    assert (len(entries), second.at) == (199, pytest.approx(0.052, abs=1e-5))
    assert (second.turns[0].prompt_tokens, second.turns[0].output_tokens) == (3180, 8)


@pytest.mark.parametrize(("name", "count"), [("mt-bench.jsonl", 80), ("sharegpt-form.json", 50)])
def test_the_real_data_sets_are_read_whole(name, count):
    assert len(list(talks_of(DiskTree(shared("data/prompts")), name, None))) == count


def test_real_llama_cpp_finds_its_own_replies_in_its_cache(tmp_path):
    path = str(shared("data/prompts/mt-bench.jsonl"))
    with llama.llama_server(tmp_path, "--parallel", 1) as url:
        outcome = measure(url, Load(model=llama.MODEL, dataset=path, requests=3, conc=1, osl=12))
    assert faults(outcome.result) == []
    for first, second in zip(outcome.requests[::2], outcome.requests[1::2], strict=True):
        assert second.cached_tokens > first.input_tokens
    result = outcome.result
    assert result["prefix_hit_rate"] == pytest.approx(result["ideal_prefix_hit_rate"], abs=0.06)


def test_a_spreadsheets_headings_and_spaces_are_read(tmp_path):
    write(tmp_path, {"a.csv": b'sep=;\r\nPrompt; Max Tokens\r\n"Hi; you"; 12\r\n'})
    ((_, talk),) = talks_of(DiskTree(tmp_path), "a.csv", None)
    assert (talk.turns[0].messages[0]["content"], talk.turns[0].cap) == ("Hi; you", 12)
