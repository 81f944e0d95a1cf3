"""The stream parser, which has no socket and no clock."""

import gzip
import json
import zlib
from itertools import dropwhile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.harness import shared
from tokendyno.load.stream.reply import Reply
from tokendyno.load.stream.sse import EventReader

HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
END = b"0\r\n\r\n"
# For each recording: failure, chunks with tokens, and the prompt and output tokens of its usage.
RECORDINGS = {
    "llamacpp-chat-stream": (None, 3, 37, 3),
    "llamacpp-completions-stream": (None, 3, 5, 3),
    "llamacpp-loading": ("http-503", 0, None, None),
    "llamacpp-overlong": ("http-400", 0, None, None),
    "llamacpp-prompt-plus-output-overflow": (None, 14, 1010, 14),
    "llamacpp-unknown-model": (None, 2, 1, 2),
    "llamacpppython-chat-stream": (None, 3, None, None),
    "llamacpppython-completions-stream": (None, 3, None, None),
    "llamacpppython-overlong": ("no-token", 0, None, None),
    "llamacpppython-unknown-model": (None, 2, None, None),
    "transformers-chat-stream": (None, 3, 37, 3),
    "transformers-completions-stream": (None, 3, 5, 3),
    "transformers-overlong": ("http-400", 0, None, None),
    "transformers-unknown-model": ("http-400", 0, None, None),
    "vllm-chat-stream": (None, 3, 37, 3),
    "vllm-completions-stream": (None, 3, 5, 3),
    "vllm-overlong": ("http-400", 0, None, None),
    "vllm-prompt-plus-output-overflow": (None, 14, None, None),
    "vllm-unknown-model": ("http-404", 0, None, None),
}


def framed(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def event(value):
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return framed(f"data: {text}\n\n".encode())


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def text(value, finish=None, **more):
    return {"choices": [{"text": value, "finish_reason": finish}], **more}


def read(reads, asked=16, shortcut=True):
    """Each read arrives at the time of its number."""
    reply = Reply(asked)
    for at, data in enumerate(reads):
        # A chunk that comes in two parts is never learned, so it always goes through the parser.
        for part in [data] if shortcut else [data[:1], data[1:]]:
            if part and not reply.complete and not reply.repeat(part, at):
                reply.feed(part, at)
    reply.end()
    return reply


def stream(*events):
    return read([HEAD, *map(event, events), END])


def facts(reply):
    return reply.failure, len(reply.times), reply.prompt_tokens, reply.output_tokens


def cut(data, places):
    ends = sorted({place % (len(data) + 1) for place in places} | {0, len(data)})
    return [data[start:end] for start, end in zip(ends, ends[1:], strict=False)]  # noqa: RUF007


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_real_servers_reply_reads_the_same_cut_at_every_byte(name):
    data = shared(f"data/wire/{name}.http").read_bytes()
    whole = read([data])
    assert facts(whole) == RECORDINGS[name]
    for pieces in [
        cut(data, range(len(data))),
        *(cut(data, [at]) for at in range(0, len(data), 3)),
    ]:
        reply = read(pieces)
        assert (facts(reply), reply.text, reply.error) == (facts(whole), whole.text, whole.error)


TEXTS = st.lists(st.text('ab é中"\\\n\r:}\u2028', max_size=30), min_size=1, max_size=8)


@given(TEXTS, st.lists(st.integers(0, 10_000)), st.sampled_from(["\n", "\r\n", "\r"]))
def test_any_stream_cut_anywhere_gives_its_tokens(texts, places, newline):
    events = [json.dumps(text(one), ensure_ascii=False) for one in texts] + ["[DONE]"]
    body = "".join(f": ping{newline}data:{one}{newline}{newline}" for one in events).encode()
    chunked = b"".join(map(framed, cut(body, places[::2])))
    reply = read(cut(HEAD + chunked + END, places))
    timed = list(dropwhile(lambda one: not one, texts)) or texts  # No blank starts the clock.
    assert (reply.failure, len(reply.times)) == (None, len(timed))
    assert reply.text.decode() == "".join(texts)


@given(TEXTS, st.lists(st.integers(0, 400), max_size=3), st.integers(150, 230))
def test_the_shortcut_for_repeated_chunks_changes_nothing(texts, places, padding):
    chunks = [event(text(one, id="x" * padding)) for one in ["a", *texts]]
    pieces = [piece for chunk in chunks[1::2] for piece in cut(chunk, places)]
    together = [b"".join(chunks), b"".join(chunks) + event("[DONE]")]
    reads = [HEAD, *chunks, *pieces, *chunks, *together, END]
    fast, slow = read(reads, 99), read(reads, 99, shortcut=False)
    assert (fast.failure, fast.times, fast.text) == (None, slow.times, slow.text)


def test_the_shortcut_takes_plain_tokens_and_leaves_the_rest_to_the_parser():
    reply = Reply(16)
    reply.feed(HEAD, 0)
    reply.feed(event(text("one")), 1)
    assert reply.repeat(event(text(" another")), 2)
    assert not reply.repeat(event(text("last", "length")), 3)
    assert not reply.repeat(event(text("a")) + event(text("b")), 3)
    assert (list(reply.times), reply.text) == ([1, 2], b"one another")


def test_events_follow_the_standard():
    data = b"\xef\xbb\xbfdata: a\ndata\ndata:  b\nid: 1\nretry: 5\n\n\n"
    data += b"event: x\n\ndata: c\n\ndata: d\n"
    assert EventReader().feed(data) == [(b"", b"a\n\n b"), (b"", b"c")]


@pytest.mark.parametrize(
    "chunk",
    [
        delta(reasoning_content="hm", content=None),
        delta(reasoning="hm"),
        delta(refusal="no"),
        delta(tool_calls=[{"index": 0, "function": {"arguments": '{"a'}}]),
        delta(role="assistant", content="Hi"),
        delta(content=[{"type": "text", "text": "Hi"}]),
        delta(content=""),
        delta(content="end", finish="length"),
        text(""),
        text("", usage={"completion_tokens": 1}),
        '{"choices": [{"text": "\\ud83d"}]}',
        '{"choices": [{"text": "a", "logprobs": {"token_logprobs": [-Infinity]}}]}',
    ],
)
def test_these_chunks_carry_a_token(chunk):
    assert list(stream(chunk, "[DONE]").times) == [1]


@pytest.mark.parametrize(
    "chunk",
    [
        delta(role="assistant"),
        delta(role="assistant", content=""),
        delta(role="assistant", content=None, reasoning_content=""),
        delta(tool_calls=[]),
        delta(),
        text("", usage={"prompt_tokens": 5, "completion_tokens": 0}),
        {"choices": [], "prompt_filter_results": []},
    ],
)
def test_these_chunks_do_not(chunk):
    assert list(stream(chunk, text("a"), "[DONE]").times) == [2]


def test_a_bare_finish_reason_and_usage_are_not_tokens():
    usage = {"completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 4}}
    reply = stream(text("a"), text("", "length"), text("", usage=usage), "[DONE]")
    assert (list(reply.times), reply.output_tokens, reply.cached_tokens) == ([1], 9, 4)


@pytest.mark.parametrize(
    ("finish", "pings", "tokens", "times"),
    [
        (text("", "length"), 0, 3, [1, 2, 3]),
        (delta("length", content=""), 0, 3.0, [1, 2, 3]),
        (delta("length"), 0, 3, [1, 2]),
        (text("", "length"), 0, 2, [1, 2]),
        (text("", "length"), 5, 3, [1, 2]),
        (delta("length"), 7, 10, [1, 2, 10]),
        (delta("length"), 1, 10, [1, 2]),
        (delta("stop"), 7, 10, [1, 2]),
    ],
)
def test_last_tokens_without_text_are_known_by_usage_and_pace(finish, pings, tokens, times):
    usage = {"usage": {"completion_tokens": tokens}}
    reply = stream(text("a"), text("b"), *[{}] * pings, finish, usage, "[DONE]")
    assert (reply.failure, list(reply.times)) == (None, times)


@pytest.mark.parametrize(
    ("tokens", "times"), [(5, [1, 2, 3, 4, 5]), (4, [2, 3, 4, 5]), (3, [2, 3, 4]), (1, [2, 4])]
)
def test_empty_chunks_beyond_the_count_in_usage_are_not_tokens(tokens, times):
    usage = {"usage": {"completion_tokens": tokens}}
    assert list(stream(*map(text, ["", "a", "", "b", ""]), usage, "[DONE]").times) == times


def test_a_lone_token_without_text_is_known_by_its_usage():
    reply = stream(text("", "length"), {"usage": {"completion_tokens": 1}}, "[DONE]")
    assert (reply.failure, list(reply.times)) == (None, [1])


@pytest.mark.parametrize(
    ("last", "failure", "words"),
    [
        (event({"error": {"message": "no memory"}}), "stream-error", "no memory"),
        (event({"object": "error", "message": "no memory"}), "stream-error", "no memory"),
        (framed(b"event: error\ndata: no memory\n\n"), "stream-error", "no memory"),
        (framed(b'error: {"message": "no memory"}\n\n'), "stream-error", "no memory"),
        (event(text("", "abort")) + event("[DONE]"), "aborted", "abort"),
        (event(text("", "error")), "aborted", "error"),
        (event("<html>"), "protocol", "<html>"),
        (event("[" * 100_000), "protocol", "[["),
        (b"", "cut", "after 1 chunks"),
        (b"zz\r\n", "protocol", "not valid HTTP"),
    ],
    ids=range(10),
)
def test_a_stream_fails_with_its_cause_and_the_servers_words(last, failure, words):
    reply = read([HEAD, event(text("a")), last, END])
    assert reply.failure == failure
    assert words in reply.error


def test_an_interim_status_and_events_of_other_kinds_are_passed_over():
    ping = framed(b"event: ping\ndata: alive\n\n")
    reply = read([b"HTTP/1.1 100 Continue\r\n\r\n", HEAD, ping, event(text("a", "stop")), END])
    assert (reply.failure, list(reply.times)) == (None, [3])


def test_a_reply_that_is_not_streamed_is_quoted():
    body = b'{"choices": [{"text": "all at once"}]}'
    reply = read([b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)])
    assert reply.failure == "not-streamed"
    assert "all at once" in reply.error


def coded(coding):
    return HEAD[:-2] + b"Content-Encoding: %b\r\n\r\n" % coding


@pytest.mark.parametrize("way", ["gzip", "deflate", "members"])
def test_a_compressed_stream_gives_each_token_as_it_comes(way):
    events = [f"data: {json.dumps(one)}\n\n".encode() for one in (text("a"), text("b", "stop"))]
    packer = zlib.compressobj(wbits=15 if way == "deflate" else 31)
    flushed = [packer.compress(one) + packer.flush(zlib.Z_SYNC_FLUSH) for one in events]
    parts = map(gzip.compress, events) if way == "members" else flushed
    reply = read([coded(b"deflate" if way == "deflate" else b"gzip"), *map(framed, parts), END])
    assert (reply.failure, list(reply.times), reply.text) == (None, [1, 2], b"ab")


def test_a_body_that_cannot_be_unpacked_is_refused():
    assert '"br" cannot be read' in read([coded(b"br"), framed(b"\x1b\x03\0\xf8"), END]).error
    assert "4 MiB" in read([coded(b"gzip"), framed(gzip.compress(b"\n" * (5 << 20)))]).error


@pytest.mark.parametrize(
    ("head", "piece", "failure", "words"),
    [
        (HEAD, framed(b"x" * 60_000), "too-large", "4 MiB"),
        (HEAD, framed(b"data: " + b"x" * 60_000 + b"\n"), "too-large", "4 MiB"),
        (HEAD, framed(b":" + b"x" * 60_000 + b"\n\n"), "too-large", "16 MiB"),
        (b"HTTP/1.1 200 OK\r\nx: ", b"x" * 60_000, "too-large", "64 KiB"),
        (b"HTTP/1.1 500 Oops\r\n\r\n", b"oops " * 10_000, "http-500", "oops"),
    ],
    ids=["line", "event", "comments", "header", "error"],
)
def test_what_never_ends_is_refused_under_a_stated_limit(head, piece, failure, words):
    reply = read([head, *[piece] * 400])
    assert (reply.failure, reply.complete) == (failure, True)
    assert words in reply.error


def test_no_chunk_without_a_token_starts_the_clock():
    usage = {"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 2}}
    reply = stream(delta(role="assistant"), delta(content=""), *[delta(content="a")] * 2, usage)
    assert list(reply.times) == [3, 4]
