"""The JSON of OpenAI's streaming format, and the ways in which servers word an error."""

import json
from typing import Any

import msgspec
from msgspec import Struct


class Delta(Struct, gc=False):
    role: str | None = None
    content: str | list[dict[str, Any]] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    function_call: dict[str, Any] | None = None

    def text(self) -> str | None:
        """All that was generated. None where the delta has no field for generated text."""
        content = _strings(self.content) if isinstance(self.content, list) else self.content
        # Some servers send their reasoning under both names.
        parts = [self.reasoning_content or self.reasoning, content, self.refusal]
        if self.reasoning_content == "":
            parts.append("")
        if self.tool_calls or self.function_call:
            parts.append(_strings([self.tool_calls, self.function_call]))
        present = [part for part in parts if part is not None]
        return "".join(present) if present else None


class PromptDetails(Struct, gc=False):
    cached_tokens: int | None = None


class CompletionDetails(Struct, gc=False):
    reasoning_tokens: int | None = None


class Usage(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: PromptDetails | None = None
    completion_tokens_details: CompletionDetails | None = None


class Choice(Struct, gc=False):
    text: str | None = None
    delta: Delta | None = None
    finish_reason: str | None = None
    token_ids: list[int] | None = None
    usage: Usage | None = None  # Where Moonshot's API puts it.


class Chunk(Struct, gc=False):
    choices: list[Choice] | None = None
    usage: Usage | None = None
    error: Any = None
    object: str | None = None


_decode = msgspec.json.Decoder(Chunk).decode


def read_chunk(data: bytes) -> Chunk:
    """Raises ValueError for what is not a chunk."""
    try:
        return _decode(data)
    except (ValueError, RecursionError):
        # Half a character, a log probability of -Infinity and a count of 16.0 are all sent.
        return msgspec.convert(_lenient(data), Chunk, strict=False)


def error_words(data: bytes) -> str:
    """The message in an error's body, on one line."""
    try:
        found = _lenient(data)
    except ValueError:
        found = data.decode(errors="replace")
    while isinstance(found, dict) and (
        inner := found.get("error") or found.get("message") or found.get("detail")
    ):
        found = found["message"] if isinstance(found.get("message"), str) else inner
    printable = "".join(c if c.isprintable() else " " for c in str(found)[:4000])
    return " ".join(printable.split())


def _lenient(data: bytes) -> Any:
    try:
        return json.loads(data.decode(errors="replace"))
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def _strings(value: object) -> str:
    """The generated text within tool calls and content parts."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in ("id", "type")]
    if isinstance(value, list):
        return "".join(map(_strings, value))
    return value if isinstance(value, str) else ""
