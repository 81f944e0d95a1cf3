"""Reads one streamed reply: HTTP, then events, then tokens. It knows no socket and no clock."""

import re
from array import array

import httptools

from tokendyno.load.chunks import Choice, Usage, error_words, read_chunk
from tokendyno.load.sse import EventReader, TooLarge

HEAD_LIMIT = ERROR_LIMIT = 64 << 10
BODY_LIMIT = 16 << 20  # And `BODY_PER_TOKEN` more for each token that was asked for.
BODY_PER_TOKEN = 8 << 10
_ABORTED = ("abort", "error", "cancelled")
_TEXT_FIELD = re.compile(rb'"(?:text|content|reasoning_content|reasoning)": ?"([^"\\]*)"')
_Frame = tuple[bytes, slice, bytes]  # The bytes before a token's text, its place, those after.
_NO_FRAME = b"no frame", slice(0), b"fits"


class Reply:
    """`feed` takes bytes with the time at which they arrived."""

    def __init__(self, asked: int) -> None:
        self.times = array("d")  # Of each chunk that carried tokens.
        self.text = bytearray()
        self.first_text_size = 0
        self.prompt_tokens: int | None = None
        self.output_tokens: int | None = None
        self.cached_tokens: int | None = None
        self.finish: str | None = None
        self.finished_at = 0.0
        self.done = False  # [DONE] came.
        self.complete = False  # There is no more to read.
        self.keep_alive = False
        self.failure: str | None = None
        self.error = ""
        self.trailed = False  # In the latest `feed`, other bytes followed the last token.
        self._asked = asked
        self._http: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._events = EventReader()
        self._status = self._size = 0
        self._body: list[bytes] = []
        self._opening = b""
        self._before = self._after = b""
        self._learned: dict[int, _Frame] = {}  # By the size of the read.
        self._frames: dict[int, _Frame] = {}  # Those, while the parsers are between chunks.

    @property
    def untouched(self) -> bool:
        return not self._size

    def repeat(self, data: bytes, at: float) -> bool:
        """Take a read that is the latest token's chunk again with other text, without parsing.

        Nearly all reads are. Where this returns False nothing has changed, and `feed` is next.
        """
        frame = self._frames.get(len(data)) or self._frame(len(data))
        head, place, tail = frame
        text = data[place]
        if head + text + tail != data or 34 in text or 92 in text:  # A quote or an escape.
            return False
        self.times.append(at)
        self.text += text
        return True

    def feed(self, data: bytes, at: float) -> None:
        # A client that has fallen behind reads many chunks at once, and must not slow down then.
        start = 0
        if self._frames is self._learned:
            tail = self._after + b"\r\n"
            while (found := data.find(tail, start)) > 0:
                if not self.repeat(data[start : found + len(tail)], at):
                    break
                start = found + len(tail)
        self.trailed = start < len(data)
        if self.trailed:
            self._parse(data[start:], at)

    def _parse(self, data: bytes, at: float) -> None:
        assert self._http
        self._size += len(data)
        tokens, written, clean = len(self.times), len(self.text), self._events.between_events
        try:
            self._http.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            broken: str | None = f"{error}: {error_words(data[:100])}"
            self.keep_alive = False
        else:
            broken = None
        body, self._body = b"".join(self._body), []
        if len(self._opening) < ERROR_LIMIT and not tokens:
            self._opening += body
        if self._status == 200:
            self._read_events(body, at)
        if broken and not self.complete and not self.done:
            self.fail("protocol", f"the reply is not valid HTTP ({broken})")
        self.complete |= bool(broken)
        self._check_limits()
        self._frames = {}
        whole = (
            clean and self._events.between_events and data == b"%x\r\n%b\r\n" % (len(body), body)
        )
        if whole and len(self.times) == tokens + 1 and not (self.finish or self.done):
            self._learn(body, bytes(self.text[written:]))

    def running_away(self) -> bool:
        """Fail a stream that has gone far past what was asked for."""
        if (chunks := len(self.times)) > 2 * self._asked + 64:
            self.fail("runaway", f"it was cut off after {chunks} chunks, for {self._asked} tokens")
        return self.failure == "runaway"

    def _check_limits(self) -> None:
        most = BODY_LIMIT + BODY_PER_TOKEN * self._asked
        if self.running_away():
            return
        if not self._status and self._size > HEAD_LIMIT:
            self.fail("too-large", f"the headers ran past the limit of {HEAD_LIMIT >> 10} KiB")
        elif self._status not in (0, 200) and len(self._opening) >= ERROR_LIMIT:
            self.complete, self.keep_alive = True, False
        elif self._size > most:
            self.fail("too-large", f"the body ran past the limit of {most >> 20} MiB")

    def fail(self, cause: str, words: str) -> None:
        if not self.failure:
            self.failure, self.error = cause, words
        self.complete, self.keep_alive = True, False

    def end(self, cause: str = "cut", words: str = "the stream ended early") -> None:
        """Judge the reply. The cause is its failure if it never said that it was finished."""
        self._http = None  # The parser points back here, and the timing loop collects no cycles.
        if self.failure:
            return
        if self._status not in (0, 200):
            self.failure = f"http-{self._status}"
            self.error = error_words(self._opening) or "no message"
        elif not self.times and self.finish == "length" and self.output_tokens == 1:
            self.times.append(self.finished_at)  # Its one token had no text.
        elif not self.times and (self.finish or self.done or self.complete):
            body = error_words(self._opening[:400]) or "nothing"
            self.failure, self.error = "no-token", f"the reply had no token; it held {body}"
        elif not (self.finish or self.done):
            self.failure, self.error = cause, words
            if self.times:
                self.error += f", after {len(self.times)} chunks"

    # httptools calls these three.

    def on_headers_complete(self) -> None:
        assert self._http
        status = self._http.get_status_code()
        if status >= 200 and not self.complete:
            self._status, self.keep_alive = status, self._http.should_keep_alive()

    def on_body(self, body: bytes) -> None:
        if not self.complete:
            self._body.append(body)

    def on_message_complete(self) -> None:
        self.complete = bool(self._status)

    def _read_events(self, body: bytes, at: float) -> None:
        try:
            events = self._events.feed(body)
        except TooLarge as error:
            self.fail("too-large", str(error))
            return
        tokens = before_last = len(self.times)
        for kind, data in events:
            before_last = len(self.times)
            if not (self.failure or self.done):
                self._read_event(kind, data, at)
        if len(self.times) > tokens:
            last_line = body.rstrip().rpartition(b"\n")[2]
            ends_on_token = len(self.times) > before_last and last_line.startswith(b"data")
            self.trailed = self.complete or not (ends_on_token and self._events.between_events)

    def _read_event(self, kind: bytes, data: bytes, at: float) -> None:
        if kind == b"error":
            self.fail("stream-error", error_words(data))
        elif data.strip() == b"[DONE]":
            self.done, self.finished_at = True, self.finished_at or at
        elif data.strip():
            try:
                chunk = read_chunk(data)
            except ValueError as error:
                if kind in (b"", b"message"):  # An event of another kind, such as a ping, is free.
                    self.fail("protocol", f"an event is no chunk ({error}): {error_words(data)}")
                return
            if chunk.error or chunk.object == "error":
                self.fail("stream-error", error_words(data))
                return
            choice = chunk.choices[0] if chunk.choices else Choice()
            usage = chunk.usage or choice.usage
            self._read_choice(choice, usage, at)
            if usage:
                self._read_usage(usage)

    def _read_choice(self, choice: Choice, usage: Usage | None, at: float) -> None:
        text = choice.delta.text() if choice.delta and not choice.text else choice.text
        if text or choice.token_ids or (text == "" and self._is_empty_token(choice, usage)):
            self.times.append(at)
            self.text += (text or "").encode(errors="replace")
            if len(self.times) == 1:
                self.first_text_size = len(self.text)
        if choice.finish_reason:
            self.finish, self.finished_at = choice.finish_reason, at
            if self.finish in _ABORTED:
                self.fail("aborted", f'the finish reason was "{self.finish}"')

    def _is_empty_token(self, choice: Choice, usage: Usage | None) -> bool:
        """Empty text is a token, unless the chunk is there to carry something else."""
        if choice.finish_reason or self.finish:
            return False
        if choice.delta and choice.delta.role and not self.times:
            return False
        if usage and usage.completion_tokens is not None:
            return usage.completion_tokens > max(self.output_tokens or 0, len(self.times))
        return True

    def _read_usage(self, usage: Usage) -> None:
        # A count of 0 is a placeholder, which some servers put on every chunk.
        self.prompt_tokens = usage.prompt_tokens or self.prompt_tokens
        self.output_tokens = usage.completion_tokens or self.output_tokens
        if usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens is not None:
            self.cached_tokens = usage.prompt_tokens_details.cached_tokens

    def _learn(self, body: bytes, text: bytes) -> None:
        """Note the bytes around the text of a chunk that carried one token, for `repeat`."""
        if not (self._before and body.startswith(self._before) and body.endswith(self._after)):
            fields = list(_TEXT_FIELD.finditer(body))
            if len(fields) != 1 or fields[0][1] != text or self.trailed:
                return
            self._before, self._after = body[: fields[0].start(1)], body[fields[0].end(1) :]
            self._learned = {}
        self._frames = self._learned

    def _frame(self, size: int) -> _Frame:
        """What a read of this size must be: an HTTP chunk of the known bytes around some text."""
        if self._frames is not self._learned:
            return _NO_FRAME
        tail, digits = self._after + b"\r\n", len(b"%x" % size)
        for body in (size - 4 - digits, size - 3 - digits):
            line = b"%x\r\n" % body
            if len(line) + body + 2 == size and body > len(self._before) + len(self._after):
                head = line + self._before
                self._learned[size] = head, slice(len(head), size - len(tail)), tail
                return self._learned[size]
        return _NO_FRAME
