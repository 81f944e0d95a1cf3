"""Finds where the values of a YAML text lie, so that one can be changed and the rest left alone."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from tokendyno.base.files import newline_of
from tokendyno.base.yaml.parser import events_of

_ANCHOR = re.compile(r"&[\w.-]+[ \t]*")


@dataclass(frozen=True)
class Span:
    """A value from its anchor, if it has one, to its last character."""

    start: int
    end: int
    event: Any
    inner: tuple["Span", ...] = ()  # A list's items, or a mapping's keys and values in turn.

    @property
    def is_alias(self) -> bool:
        return isinstance(self.event, yaml.AliasEvent)

    @property
    def is_flow(self) -> bool:
        return bool(getattr(self.event, "flow_style", False))

    def field(self, name: str) -> "tuple[Span, Span] | None":
        """A key that is written in this mapping itself, and its value."""
        pairs = zip(self.inner[::2], self.inner[1::2], strict=False)
        return next((pair for pair in pairs if getattr(pair[0].event, "value", "") == name), None)

    def walk(self) -> Iterator["Span"]:
        yield self
        for span in self.inner:
            yield from span.walk()


def spans_of(text: str) -> Span | None:
    """The top value of a valid document, or None if it is empty."""
    events = events_of(text)
    first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
    return _span(first, events, text) if first else None


def scalar(value: str, quote: str = "") -> str:
    """Text as a YAML scalar, in the given quotes, or in none where that is safe."""
    if quote == "'":
        return "'" + value.replace("'", "''") + "'"
    plain = re.fullmatch(r"[\w./][\w./:@#=+*-]*(?<!:)", value) and yaml.safe_load(value) == value
    if plain and not quote:
        return value
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(r"[\x7f-\x9f\u2028\u2029\ufeff]", lambda odd: f"\\u{ord(odd[0]):04x}", text)


def with_scalar(text: str, span: Span, value: str) -> str:
    """Text with a scalar or an alias replaced. Its anchor and its kind of quotes stay."""
    start = past_anchor(text, span)
    quote = text[start] if start < span.end and text[start] in "\"'" else ""
    space = " " if text[start - 1 : start] == ":" and not quote else ""
    return text[:start] + space + scalar(value, quote) + text[span.end :]


def with_field(text: str, mapping: Span, name: str, value: str) -> str:
    """Text in which a mapping has a field of its own with this value."""
    if found := mapping.field(name):
        return with_scalar(text, found[1], value)
    pair = f"{name}: {scalar(value)}"
    if mapping.is_alias:
        alias = text[mapping.start : mapping.end]
        return f"{text[: mapping.start]}{{<<: {alias}, {pair}}}{text[mapping.end :]}"
    if mapping.is_flow:
        return f"{text[: mapping.inner[-1].end]}, {pair}{text[mapping.inner[-1].end :]}"
    end = line_end(text, mapping.end)
    indent = " " * column(text, mapping.inner[0].start)
    return text[:end] + newline_of(text) + indent + pair + text[end:]


def past_anchor(text: str, span: Span) -> int:
    anchor = _ANCHOR.match(text, span.start, span.end)
    return anchor.end() if anchor else span.start


def line_start(text: str, index: int) -> int:
    return max(text.rfind("\n", 0, index), text.rfind("\r", 0, index)) + 1


def line_end(text: str, index: int) -> int:
    found = re.compile(r"[\r\n]").search(text, index)
    return found.start() if found else len(text)


def column(text: str, index: int) -> int:
    return index - line_start(text, index)


def _span(event: Any, events: Iterator[Any], text: str) -> Span:
    start = event.start_mark.index
    if not isinstance(event, yaml.CollectionStartEvent):
        return Span(start, start + len(text[start : event.end_mark.index].rstrip()), event)
    inner = []
    for following in events:
        if type(following) in (yaml.MappingEndEvent, yaml.SequenceEndEvent):
            break
        inner.append(_span(following, events, text))
    # A block ends where the next one starts, past comments that are not its own.
    end = following.end_mark.index if event.flow_style else inner[-1].end
    return Span(start, end, event, tuple(inner))
