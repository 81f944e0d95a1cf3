#!/usr/bin/env python3
"""A stand-in engine: an OpenAI-compatible streaming server whose timing is known.

A word is a token, and --write-tokenizer makes a tokenizer that agrees. GET /seen tells what the
server really did, and /metrics tells it in vLLM's names. It prints its port once it listens, and
ignores flags that it does not know, so a recipe can pass an engine's own.
"""

import argparse
import asyncio
import collections
import json
import os
import resource
import statistics
import sys
import time
from pathlib import Path

WORDS = 5000
CACHE_BLOCK = 16
IMAGE_TOKENS = 64
FAULTS = ["status", "error", "abort", "cut", "stall", "short", "runaway", "endless-line", "drop"]


def arguments():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False, add_help=False)
    add = parser.add_argument
    add("--help", action="help")
    add("--host", default="127.0.0.1")
    add("--port", type=int, default=0)
    add("--ttft-ms", type=float, default=50)
    add("--tpot-ms", type=float, default=5)
    add("--finish-ms", type=float, default=0, help="from the last token to the reply's end")
    add("--write-tokenizer", type=Path, metavar="DIR", help="write it and exit")
    add("--boot-seconds", type=float, default=0, help="answer 503 for this long")
    add("--die-after", type=int, metavar="N", help="exit with status 1 on request N + 1")
    add("--hang-after", type=int, metavar="N", help="answer nothing from request N + 1 on")
    add("--slots", type=int, metavar="N", help="serve N requests at once, and queue the rest")
    add("--log-starts", type=Path, metavar="FILE", help="append this process's id")
    add("--log-requests", type=Path, metavar="FILE", help="append each request as JSON")
    add("--fault", choices=FAULTS)
    add("--fault-every", type=int, default=1, metavar="N")
    add("--first-chunk", type=int, default=1, metavar="N", help="tokens in the first chunk")
    add("--hidden", type=int, default=0, metavar="N", help="count the first N tokens, unsent")
    add("--freeze-at", type=int, metavar="N", help="stand still for 2 s on request N")
    add("--extra-prompt-tokens", type=int, default=0, metavar="N", help="miscount prompts")
    add("--context", type=int, metavar="N", help="refuse a prompt and output of over N tokens")
    add("--prefix-cache", action="store_true", help="report cached tokens, in blocks of 16")
    add("--echo", action="store_true", help="print each request, and quote it in errors")
    add("--real-text", action="store_true", help="send tokens of many lengths and scripts")
    add("--only-model", metavar="NAME", help="answer 404 for any other model")
    add("--require-key", metavar="KEY", help="answer 401 without this bearer token")
    add("--pem", metavar="FILE", help="serve HTTPS with this key and certificate")
    add("--recording", type=Path, metavar="FILE", help="answer with these bytes, and close")
    return parser.parse_known_args()[0]


def write_tokenizer(folder):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    vocabulary = {f"t{number}": number for number in range(WORDS)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "unk_token": "t0", "vocab": vocabulary},
    }
    template = "{{ messages | map(attribute='content') | join(' ') }}"
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": template}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def event(value):
    text = (
        value
        if isinstance(value, str)
        else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    )
    data = f"data: {text}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(data), data)


def choice_event(chat, text, finish=None):
    choice = {"index": 0, **({"delta": {"content": text}} if chat else {"text": text})}
    choice |= {"logprobs": None, "finish_reason": finish, "stop_reason": None}
    kind = "chat.completion.chunk" if chat else "text_completion"
    head = {"id": "cmpl-0123456789abcdef", "object": kind, "created": 1790000000, "model": "fake"}
    return event(head | {"choices": [choice], "usage": None})


TOKEN_EVENTS = {chat: [choice_event(chat, f" t{n * 7}") for n in range(64)] for chat in (0, 1)}
REAL_TEXT = (
    'The| quick| brown| fox|,| "|said|"| she|.|\n\n|def| tokenize|(|self|):|\n   | return| 42|'
    " internationalization| naïve| café|推理|引擎|的|速度|。| Привет| мир| مرحبا| こんにちは| 🙂|"
    " and| of| a| to| is| that|\\| which| performance|;| in| it| for| with"
)
REAL_EVENTS = {chat: [choice_event(chat, text) for text in REAL_TEXT.split("|")] for chat in (0, 1)}


def words_of(body):
    if "messages" in body:
        contents = (message["content"] or "" for message in body["messages"])
        parts = (p for c in contents for p in (c if isinstance(c, list) else [{"text": c}]))
        return " ".join(part.get("text", "pixels " * IMAGE_TOKENS) for part in parts).split()
    prompt = body["prompt"]
    return prompt.split() if isinstance(prompt, str) else prompt


class Engine:
    """What all connections share: the slots, the prefix cache and the counters."""

    def __init__(self, options):
        self.options = options
        self.ready_at = time.monotonic() + options.boot_seconds
        self.waiting = collections.deque()
        self.blocks = set()
        self.ttfts, self.tpots, self.arrivals, self.prompts = [], [], [], []
        self.running = self.peak = self.finished = self.generated = self.cached = 0
        self.profile_calls = []
        self.hung = False

    def admit(self):
        self.peak = max(self.peak, self.running + len(self.waiting))
        while self.waiting and self.running < (self.options.slots or sys.maxsize):
            self.running += 1
            self.waiting.popleft().begin()

    def look_up(self, words):
        """How many of a prompt's tokens the prefix cache holds. It then holds them all."""
        hits = chain = 0
        for start in range(0, len(words) - CACHE_BLOCK + 1, CACHE_BLOCK):
            chain = hash((chain, *words[start : start + CACHE_BLOCK]))
            hits += CACHE_BLOCK * (chain in self.blocks)
            self.blocks.add(chain)
        self.cached += hits
        return hits

    def seen(self):
        return {
            "requests": len(self.prompts),
            "peak_concurrency": self.peak,
            "prompt_tokens": self.prompts,
            "output_tokens": self.generated,
            "cached_tokens": self.cached,
            "arrivals": self.arrivals,
            "profile_calls": self.profile_calls,
            "median_ttft_ms": statistics.median(self.ttfts) * 1e3 if self.ttfts else None,
            "median_tpot_ms": statistics.median(self.tpots) * 1e3 if self.tpots else None,
        }

    def metrics(self):
        values = {
            "num_requests_running": self.running,
            "num_requests_waiting": len(self.waiting),
            "kv_cache_usage_perc": self.running / (self.options.slots or 8192),
            "prompt_tokens_total": sum(self.prompts),
            "generation_tokens_total": self.generated,
            "request_success_total": self.finished,
            "prefix_cache_queries_total": sum(self.prompts),
            "prefix_cache_hits_total": self.cached,
            "num_preemptions_total": 0,
        }
        return "".join(
            f"# TYPE vllm:{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
            f'vllm:{name}{{engine="0",model_name="fake"}} {float(value)}\n'
            for name, value in values.items()
        )


class Generation:
    """One request's tokens, each written at its time."""

    def __init__(self, peer, body):
        self.peer, self.engine, self.options = peer, peer.engine, peer.engine.options
        self.arrived = time.monotonic()
        self.chat, self.streamed = "messages" in body, body.get("stream")
        self.words = words = words_of(body)
        self.events = (REAL_EVENTS if self.options.real_text else TOKEN_EVENTS)[self.chat]
        self.prompt = len(words) + self.options.extra_prompt_tokens
        self.cached = self.engine.look_up(words) if self.options.prefix_cache else None
        self.engine.prompts.append(self.prompt)
        self.engine.arrivals.append(self.arrived)
        if len(self.engine.prompts) == self.options.freeze_at:
            time.sleep(2)
        due = len(self.engine.prompts) % self.options.fault_every == 0
        self.fault = self.options.fault if due else None
        self.asked = body.get("max_tokens") or body.get("max_completion_tokens") or 16
        self.length = self.asked
        if self.fault:
            self.length = sys.maxsize if self.fault == "runaway" else max(1, self.asked // 2)
        self.sent = 0
        self.timer = None

    def begin(self):
        self.loop = asyncio.get_running_loop()
        self.first_due = self.loop.time() + self.options.ttft_ms / 1e3
        self.timer = self.loop.call_at(self.first_due, self.step)

    def step(self):
        if self.engine.hung:
            return
        self.last = time.monotonic()
        if self.sent:
            count, data = 1, self.events[self.sent % len(self.events)]
        else:
            self.first = self.last
            count = min(self.options.first_chunk, self.length)
            data = choice_event(self.chat, " t1" * count)
        if self.streamed and self.sent >= self.options.hidden:
            self.peer.transport.write(data)
        self.sent += count
        self.engine.generated += count
        if self.sent < self.length:
            due = self.first_due + (self.sent - self.options.first_chunk + 1) * self.tpot
            self.timer = self.loop.call_at(due, self.step)
        elif self.fault == "stall":
            pass
        elif self.options.finish_ms:
            self.timer = self.loop.call_later(self.options.finish_ms / 1e3, self.end)
        else:
            self.end()

    @property
    def tpot(self):
        return self.options.tpot_ms / 1e3

    def usage(self):
        usage = {"prompt_tokens": self.prompt, "completion_tokens": self.sent}
        if self.options.hidden:
            usage["completion_tokens_details"] = {"reasoning_tokens": self.options.hidden}
        if self.cached is not None:
            usage["prompt_tokens_details"] = {"cached_tokens": self.cached}
        return usage | {"total_tokens": self.prompt + self.sent}

    def end(self):
        self.release()
        self.engine.finished += 1
        self.engine.ttfts.append(self.first - self.arrived)
        if self.sent > 1:
            self.engine.tpots.append((self.last - self.first) / (self.sent - 1))
        transport = self.peer.transport
        if not self.streamed:
            text = " t1" * self.sent
            choice = {"index": 0, "text": text, "message": {"role": "assistant", "content": text}}
            choices = [choice | {"finish_reason": "length"}]
            self.peer.reply(200, {"choices": choices, "usage": self.usage()})
        elif self.fault == "cut":
            transport.close()
        elif self.fault == "endless-line":
            self.peer.flood()
        elif self.fault == "error":
            transport.write(event({"error": {"message": "the engine broke"}}) + b"0\r\n\r\n")
        else:
            reason = {"abort": "abort", "short": "stop"}.get(self.fault, "length")
            usage = event({"choices": [], "usage": self.usage()})
            finish = choice_event(self.chat, "", reason)
            transport.write(finish + usage + event("[DONE]") + b"0\r\n\r\n")

    def release(self):
        self.peer.generation = None
        if self.timer:
            self.timer.cancel()
            self.engine.running -= 1
        else:
            self.engine.waiting.remove(self)
        self.engine.admit()


class Peer(asyncio.Protocol):
    """One client's connection."""

    def __init__(self, engine):
        self.engine, self.options = engine, engine.options
        self.unread = bytearray()
        self.generation = None

    def connection_made(self, transport):
        self.transport = transport

    def connection_lost(self, error):
        if self.generation:
            self.generation.release()

    def data_received(self, data):
        self.unread += data
        if (end := self.unread.find(b"\r\n\r\n")) < 0:
            return
        start, *lines = self.unread[:end].decode("latin-1").split("\r\n")
        headers = {k.lower(): v.strip() for k, _, v in (line.partition(":") for line in lines)}
        size = end + 4 + int(headers.get("content-length", 0))
        if len(self.unread) >= size:
            body = bytes(self.unread[end + 4 : size])
            del self.unread[:size]
            self.route(start.split()[1], headers, body)

    def reply(self, status, value):
        kind = "text/plain" if isinstance(value, str) else "application/json"
        data = (value if isinstance(value, str) else json.dumps(value)).encode()
        head = f"HTTP/1.1 {status} -\r\nContent-Type: {kind}\r\nContent-Length: {len(data)}\r\n\r\n"
        self.transport.write(head.encode() + data)

    def refuse(self, status, message):
        self.reply(status, {"error": {"message": message, "code": status}})

    def flood(self):
        if not self.transport.is_closing():
            if self.transport.get_write_buffer_size() < 1 << 20:
                self.transport.write(b"100000\r\n" + b"x" * 0x100000 + b"\r\n")
            asyncio.get_running_loop().call_later(0.002, self.flood)

    def route(self, path, headers, body):
        engine, key = self.engine, self.options.require_key
        if path == "/seen":
            self.reply(200, engine.seen())
        elif engine.hung:
            pass
        elif time.monotonic() < engine.ready_at:
            self.refuse(503, "Loading model")
        elif path == "/health":
            self.reply(200, {"status": "ok"})
        elif path == "/metrics":
            self.reply(200, engine.metrics())
        elif key and headers.get("authorization") != f"Bearer {key}":
            self.refuse(401, f"Incorrect API key: {headers.get('authorization')}")
        elif path == "/v1/models":
            model = {"id": self.options.only_model or "fake", "max_model_len": self.options.context}
            self.reply(200, {"object": "list", "data": [model]})
        elif path in ("/start_profile", "/stop_profile"):
            engine.profile_calls.append([path, len(engine.prompts)])
            if path == "/stop_profile" and (folder := os.environ.get("VLLM_TORCH_PROFILER_DIR")):
                Path(folder).mkdir()
                Path(folder, "rank 0.trace.json").write_text(json.dumps(engine.profile_calls))
            self.reply(200, {})
        elif path in ("/v1/completions", "/v1/chat/completions"):
            self.complete(path, headers, json.loads(body))
        else:
            self.refuse(404, f"No route {path}")

    def complete(self, path, headers, body):
        engine, options = self.engine, self.options
        if options.log_requests:
            with options.log_requests.open("a") as log:
                print(json.dumps({"path": path, "headers": headers, "body": body}), file=log)
        if options.echo:
            print(body, flush=True)
        if len(engine.prompts) == options.die_after:
            print("RuntimeError: the engine died", file=sys.stderr, flush=True)
            os._exit(1)
        if len(engine.prompts) == options.hang_after:
            engine.hung = True
        elif options.recording:
            self.transport.write(options.recording.read_bytes())
            self.transport.close()
        elif options.only_model not in (None, body.get("model")):
            self.refuse(404, f"The model `{body.get('model')}` does not exist.")
        else:
            self.generate(Generation(self, body))

    def generate(self, generation):
        context = self.options.context
        if context and generation.prompt + generation.asked > context:
            self.refuse(400, f"This model's maximum context length is {context} tokens.")
        elif generation.fault == "status":
            quoted = f" on {generation.words}" * self.options.echo
            self.refuse(500, f"the engine broke{quoted}")
        elif generation.fault == "drop":
            self.transport.close()
        else:
            if generation.streamed:
                self.transport.write(
                    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
                    b"Transfer-Encoding: chunked\r\n\r\n"
                )
            self.generation = generation
            self.engine.waiting.append(generation)
            self.engine.admit()


async def serve(options):
    context = None
    if options.pem:
        import ssl

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(options.pem)
    engine = Engine(options)
    server = await asyncio.get_running_loop().create_server(
        lambda: Peer(engine), options.host, options.port, backlog=4096, ssl=context
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


def main():
    options = arguments()
    if options.write_tokenizer:
        write_tokenizer(options.write_tokenizer)
        return
    if options.log_starts:
        with options.log_starts.open("a") as log:
            print(os.getpid(), file=log)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 16), most))
    asyncio.run(serve(options))


if __name__ == "__main__":
    main()
