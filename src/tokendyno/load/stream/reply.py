"""Reads one streamed reply: HTTP, then events, then tokens. It knows no socket and no clock."""

import re
from array import array
from itertools import pairwise

import httptools
import msgspec

from tokendyno.load.stream.chunks import Choice, Delta, Usage, error_words, read_chunk
from tokendyno.load.stream.frames import NO_FRAMES, frames_for
from tokendyno.load.stream.inflate import Inflater
from tokendyno.load.stream.sse import EventReader, TooLarge

HEAD_LIMIT = ERROR_LIMIT = 64 << 10
BODY_LIMIT = 16 << 20  # And `BODY_PER_TOKEN` more for each token that was asked for.
BODY_PER_TOKEN = 8 << 10
_ABORTED = ("abort", "error", "cancelled")
_TEXT_FIELD = re.compile(rb'"(?:text|content|reasoning_content|reasoning)": ?"((?:[^"\\]|\\.)*+)"')
_read_text = msgspec.json.Decoder(str).decode
_WHOLE_REPLY = re.compile(rb'\s*\{.*"choices"', re.DOTALL)


class Reply:
    """`feed` takes bytes with the time at which they arrived."""

    def __init__(self, asked: int) -> None:
        self.times = array("d")  # Of each chunk that carried tokens.
        self.text = bytearray()
        self._before = b""  # A token's event up to its text.
        self._frames = NO_FRAMES  # Unless the parsers are between chunks.
        self.first_text_size = 0
        self.prompt_tokens: int | None = None
        self.output_tokens: int | None = None
        self.cached_tokens: int | None = None
        self.reasoning_tokens = 0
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
        self._inflater: Inflater | None = None
        self._events = EventReader()
        self._blanks: list[int] = []  # The places in `times` of chunks with empty text.
        self._blank_finish = False  # The finish reason came with empty text, which may be a token.
        self._status = self._size = 0
        self._body: list[bytes] = []
        self._opening = b""
        self._after = b""
        # Where, in the text, the content lies between reasoning and tool calls.
        self._content_start = 0
        self._content_end: int | None = None
        self._is_reasoning = False

    @property
    def content(self) -> bytes:
        """What a chat client would send back as this reply."""
        end = 0 if self._is_reasoning else self._content_end
        return bytes(self.text[self._content_start : end])

    @property
    def untouched(self) -> bool:
        return not self._size

    def repeat(self, data: bytes, at: float) -> bool:
        """Take a read that is the latest token's chunk again with other text, without parsing.

        Nearly all reads are. Where this returns False nothing has changed, and `feed` is next.
        """
        line, place, tail = self._frames[len(data)]
        text = data[place]
        if b"".join((line, self._before, text, tail)) != data:
            return False
        if 34 in text or 92 in text:  # A quote or an escape.
            try:
                text = _unescaped(text)
            except ValueError:
                return False
        self.times.append(at)
        self.text += text
        return True

    def feed(self, data: bytes, at: float) -> None:
        # A client that has fallen behind reads many chunks at once, and must not slow down then.
        start = 0
        if self._frames is not NO_FRAMES:
            tail = self._frames.tail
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
        body = self._take_body()
        if len(self._opening) < ERROR_LIMIT and not tokens:
            self._opening += body
        if self._status == 200:
            self._read_events(body, at)
        if broken and not self.complete and not self.done:
            self.fail("protocol", f"the reply is not valid HTTP ({broken})")
        self.complete |= bool(broken)
        self._check_limits()
        self._frames = NO_FRAMES
        if self.complete:
            return
        whole = (
            clean and self._events.between_events and data == b"%x\r\n%b\r\n" % (len(body), body)
        )
        opened = len(self.times) > len(self._blanks)  # Until then, each blank must be seen.
        if whole and opened and len(self.times) == tokens + 1 and not (self.finish or self.done):
            self._learn(body, bytes(self.text[written:]))

    def _take_body(self) -> bytes:
        body, self._body = b"".join(self._body), []
        if not self._inflater:
            return body
        try:
            body = self._inflater.feed(body)
        except (TooLarge, ValueError) as error:
            self.fail("too-large" if isinstance(error, TooLarge) else "protocol", str(error))
            return b""
        self._size += len(body)
        return body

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
        self._drop_false_tokens()
        if self._status not in (0, 200):
            self.failure = f"http-{self._status}"
            self.error = error_words(self._opening) or "no message"
        elif self._finished_on_a_token() or self._finished_on_unsent_tokens():
            self.times.append(self.finished_at)
        elif not self.times and _WHOLE_REPLY.match(self._opening):
            self.failure = "not-streamed"
            self.error = f"the reply came in one piece: {error_words(self._opening[:200])}"
        elif not self.times and (self.finish or self.done or self.complete):
            body = error_words(self._opening[:400]) or "nothing"
            self.failure, self.error = "no-token", f"the reply had no token; it held {body}"
        elif not (self.finish or self.done):
            self.failure, self.error = cause, words
            if self.times:
                self.error += f", after {len(self.times)} chunks"

    def _drop_false_tokens(self) -> None:
        """Empty chunks beyond the count of tokens were none, most likely those at the ends.

        Those before the first text would start the clock, so they stay only if the count needs it.
        """
        chunks, blanks = len(self.times), self._blanks
        if not blanks:
            return
        leading = [place for index, place in enumerate(blanks) if place == index]
        tokens = self.output_tokens or (self._asked if self.finish == "length" else 0)
        false = max(chunks - tokens, 0) if self.output_tokens else 0
        if len(leading) < chunks and not 0 <= tokens - chunks + false <= self._blank_finish:
            false = len(leading)
        for place in sorted([*leading, *reversed(blanks[len(leading) :])][:false], reverse=True):
            del self.times[place]

    def _finished_on_a_token(self) -> bool:
        """vLLM puts the last token on the finish chunk. With no text, it looks like a bare finish.

        It shows by the one token that usage has beyond the chunks, and by keeping their pace.
        """
        times = self.times
        if self.output_tokens != len(times) + 1:
            return False
        if len(times) < 2:
            return not times and self.finish == "length"
        gaps = [later - earlier for earlier, later in pairwise(times)]
        return self._blank_finish and min(gaps) / 2 < self.finished_at - times[-1] < 2 * max(gaps)

    def _finished_on_unsent_tokens(self) -> bool:
        """SGLang's chat sends no chunk for a token with no text, such as a repeated end of text.

        A tail of them shows by a wait for the finish that fits their number at the chunks' pace.
        """
        times = self.times
        unsent = (self.output_tokens or 0) - len(times)
        if self.finish != "length" or unsent < 2 or len(times) < 2:
            return False
        expected = unsent * (times[-1] - times[0]) / (len(times) - 1)
        return expected / 2 < self.finished_at - times[-1] < 2 * expected

    # httptools calls these four.

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"content-encoding" and value.strip().lower() not in (b"", b"identity"):
            self._inflater = Inflater(value)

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
            is_last = not self.complete and len(self.times) > before_last
            ends_on_token = is_last and body.rstrip().rpartition(b"\n")[2].startswith(b"data")
            self.trailed = not (ends_on_token and self._events.between_events)

    def _read_event(self, kind: bytes, data: bytes, at: float) -> None:
        if kind == b"error":
            self.fail("stream-error", error_words(data))
        elif (data := data.strip()) == b"[DONE]":
            self.done, self.finished_at = True, self.finished_at or at
        elif data:
            try:
                chunk = read_chunk(data)
            except ValueError as error:
                if kind in (b"", b"message"):  # An event of another kind, such as a ping, is free.
                    self.fail("protocol", f"an event is no chunk ({error}): {error_words(data)}")
                return
            if chunk.error or chunk.object == "error":
                self.fail("stream-error", error_words(data))
                return
            usage = chunk.usage
            if chunk.choices:
                usage = usage or chunk.choices[0].usage
                self._read_choice(chunk.choices[0], usage, at)
            if usage:
                self._read_usage(usage)

    def _read_choice(self, choice: Choice, usage: Usage | None, at: float) -> None:
        text = choice.delta.text() if choice.delta and not choice.text else choice.text
        if text or choice.token_ids or (text == "" and self._is_empty_token(choice, usage)):
            if not (text or choice.token_ids or (usage and usage.completion_tokens)):
                self._blanks.append(len(self.times))
            self.times.append(at)
            if choice.delta:
                self._find_content(choice.delta)
            self.text += (text or "").encode(errors="replace")
            if len(self.times) - len(self._blanks) == 1 and text:
                self.first_text_size = len(self.text)
        elif choice.finish_reason:
            self._blank_finish = text == ""
        if choice.finish_reason:
            self.finish, self.finished_at = choice.finish_reason, at
            if self.finish in _ABORTED:
                self.fail("aborted", f'the finish reason was "{self.finish}"')

    def _find_content(self, delta: Delta) -> None:
        reasoning = delta.reasoning_content or delta.reasoning or ""
        if reasoning or (self._is_reasoning and delta.content):
            self._content_start = len(self.text) + len(reasoning.encode(errors="replace"))
            self._is_reasoning = not delta.content
        if (delta.tool_calls or delta.function_call) and self._content_end is None:
            self._content_end = len(self.text)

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
        if details := usage.completion_tokens_details:
            self.reasoning_tokens = details.reasoning_tokens or self.reasoning_tokens
        if usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens is not None:
            self.cached_tokens = usage.prompt_tokens_details.cached_tokens

    def _learn(self, body: bytes, text: bytes) -> None:
        """Note the bytes around the text of a chunk that carried one token, for `repeat`."""
        if not (self._before and body.startswith(self._before) and body.endswith(self._after)):
            fields = list(_TEXT_FIELD.finditer(body))
            if len(fields) != 1 or self.trailed or not _spells(fields[0][1], text):
                return
            self._before, self._after = body[: fields[0].start(1)], body[fields[0].end(1) :]
        self._frames = frames_for(len(self._before), self._after)


def _unescaped(written: bytes) -> bytes:
    """Raises ValueError unless it is all of one JSON string."""
    return _read_text(b'"%b"' % written).encode()


def _spells(written: bytes, text: bytes) -> bool:
    try:
        return _unescaped(written) == text
    except ValueError:
        return False
