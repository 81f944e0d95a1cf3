"""Turns YAML text into plain values that remember their lines, within stated limits.

libyaml does the parsing. The values are built here, from its events, because PyYAML's own
builder forgets lines, keeps the last of two equal keys and expands aliases without bound.

Scalars follow YAML 1.2, with `_` allowed in numbers: `off`, `no`, `3:00:00`, `007` and dates are
text. Keys are always text.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import yaml
from msgspec import Struct
from msgspec.structs import replace

from tokendyno.base.errors import InputError, Problem, did_you_mean

MOST_DEPTH = 64
MOST_VALUES = 500_000  # With every alias expanded.
_CHARACTERS_PER_VALUE = 64  # Long text counts as several values, or an alias could multiply it.

Key = str | int

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # Without libyaml, PyYAML's own.
_WORDS: dict[str, Any] = {
    spelling: value
    for word, value in {"null": None, "~": None, "": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0|[1-9](_?[0-9]){0,30}|0x[0-9a-fA-F]{1,30})")
_FLOAT = re.compile(
    r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?|[0-9][eE][-+]?[0-9]{1,2})"
)
_TOO_DEEP = f"values are nested over {MOST_DEPTH} deep, the limit. Flatten them."
_TOO_MANY = (
    f"with aliases expanded, the file passes {MOST_VALUES:,} values here, the limit. "
    "Use fewer aliases, or split it."
)
_STANDARD = "tag:yaml.org,2002:"
_TEXT_TAGS = {"!", f"{_STANDARD}str", f"{_STANDARD}timestamp"}
_TYPED_TAGS = {f"{_STANDARD}{name}" for name in ("int", "float", "bool", "null", "map", "seq")}
_CONFLICT = re.compile(r"^<{7}( |$)", re.MULTILINE)
# Text pasted from a page or a chat has these, and YAML takes them for part of a word.
_ODD_SPACE = re.compile(r"[ -]*([\w.-]+:)?[\u00a0\u2000-\u200b\u202f\u3000\ufeff]")
_ODD_SPACE_FIX = "Replace the no-break or other special space on this line with a plain one."
_CURLY_QUOTES = re.compile(r"[\u2018\u201c\u201e]\S*[\u2019\u201c\u201d]")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")


class Place(Struct, frozen=True, gc=False):
    """Where a value is written. For a value in a mapping, the line is its key's."""

    line: int
    spelling: str | None = None  # Of an unquoted scalar.
    inner: Any = None  # The places of a mapping's or a list's values, in the same shape.


class Parsed(NamedTuple):
    data: Any
    place: Place
    mistakes: list[tuple[tuple[Key, ...], Problem]]  # Those that don't stop the reading, by keys.


class _Anchor(NamedTuple):
    data: Any
    place: Place
    weight: int
    height: int


def parse(text: str, file: str) -> Parsed:
    """The one document in a file's text. What can't be read at all is an InputError."""
    if found := _CONFLICT.search(text):
        message = "git left a merge conflict here. Resolve it, and remove the markers."
        raise InputError(Problem(message, file, text.count("\n", 0, found.start()) + 1))
    try:
        return _Builder(text, file).document()
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_problem(error, text, file)) from None
    except yaml.YAMLError:
        found = _CONTROL.search(text)
        line = text.count("\n", 0, found.start()) + 1 if found else None
        message = "YAML can't hold the control character here. Remove it."
        raise InputError(Problem(message, file, line)) from None


def events_of(text: str) -> Iterator[Any]:
    return iter(_Loader(text).get_event, None)


@lru_cache(maxsize=4096)
def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    return float(text) if len(text) < 100 and _FLOAT.fullmatch(text) else text


class _Builder:
    def __init__(self, text: str, file: str) -> None:
        self._next: Callable[[], Any] = events_of(text).__next__
        self._file = file
        self._anchors: dict[str, _Anchor] = {}
        self._keys: list[Key] = []
        self._mistakes: list[tuple[tuple[Key, ...], Problem]] = []
        self._weight = 0  # Values so far, with aliases expanded.
        self._deepest = 0

    def document(self) -> Parsed:
        data, place = None, Place(1)
        self._next()
        while type(start := self._next()) is not yaml.StreamEndEvent:
            event = self._next()
            found = self._value(event, event.start_mark.line + 1)
            self._next()
            if found[0] is not None and data is not None:
                message = 'a second YAML document starts here. Remove the "---" line.'
                raise self._refusal(message, start.start_mark.line + 1)
            if found[0] is not None:
                data, place = found
        return Parsed(data, place, self._mistakes)

    def _value(self, event: Any, line: int) -> tuple[Any, Place]:
        if event.anchor is None:
            return self._written(event, line)
        if type(event) is yaml.AliasEvent:
            return self._alias(str(event.anchor), line)
        weight, deepest, self._deepest = self._weight, self._deepest, len(self._keys)
        data, place = self._written(event, line)
        height = self._deepest - len(self._keys)
        self._anchors[event.anchor] = _Anchor(data, place, self._weight - weight, height)
        self._deepest = max(deepest, self._deepest)
        return data, place

    def _written(self, event: Any, line: int) -> tuple[Any, Place]:
        self._weight += 1
        if self._weight > MOST_VALUES:
            raise self._refusal(_TOO_MANY, line)
        tag = event.tag
        if tag and tag not in _TEXT_TAGS and tag not in _TYPED_TAGS:
            shown = tag.replace(_STANDARD, "!!")
            self._mistake(
                f'the tag "{shown}" is not supported. Remove it, or quote the text.', line
            )
        if type(event) is yaml.ScalarEvent:
            text = self._text(event)
            typed = tag in _TYPED_TAGS if tag else not event.style
            return (_scalar(text), Place(line, text)) if typed else (text, Place(line))
        self._reach(len(self._keys) + 1, line)
        data, inner = self._mapping() if type(event) is yaml.MappingStartEvent else self._list()
        return data, Place(line, None, inner)

    def _alias(self, name: str, line: int) -> tuple[Any, Place]:
        if name not in self._anchors:
            fix = did_you_mean(name, self._anchors) or " Quote text that starts with *."
            raise self._refusal(f'no anchor "&{name}" ends before this alias.{fix}', line)
        anchor = self._anchors[name]
        self._weight += anchor.weight
        if self._weight > MOST_VALUES:
            raise self._refusal(_TOO_MANY, line)
        self._reach(len(self._keys) + anchor.height, line)
        return anchor.data, replace(anchor.place, line=line)

    def _list(self) -> tuple[Any, Any]:
        data: list[Any] = []
        places, events = [], []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            events.append(event)
            self._keys.append(len(data))
            value, place = self._value(event, event.start_mark.line + 1)
            self._keys.pop()
            data.append(value)
            places.append(place)
        if data and type(data[0]) is int and (first := _split_number(events)) is not None:
            left, right = (each.value for each in events[first : first + 2])
            message = (
                f"{left},{right} could be one number or two. Write {left}{right}, "
                "or put a space after the comma."
            )
            self._mistake(message, places[first].line)
        return data, places

    def _mapping(self) -> tuple[Any, Any]:
        data: dict[str, Any] = {}
        places: dict[str, Place] = {}
        merged = []
        while type(event := self._next()) is not yaml.MappingEndEvent:
            line = event.start_mark.line + 1
            key = self._key(event, line)
            self._keys.append(key)
            value, place = self._value(self._next(), line)
            if key == "<<" and not getattr(event, "style", None):
                merged += self._merged(value, place)
            elif key in data:
                first = places[key].line
                self._mistake(f'"{key}" is repeated; the first is on line {first}. Keep one.', line)
            else:
                data[key], places[key] = value, place
            self._keys.pop()
        if not merged:
            return data, places
        layers = [*reversed(merged), (data, places)]
        return (
            {key: value for values, _ in layers for key, value in values.items()},
            {key: place for _, wheres in layers for key, place in wheres.items()},
        )

    def _key(self, event: Any, line: int) -> str:
        if type(event) is yaml.ScalarEvent and event.anchor is None:
            return self._text(event)
        value, place = self._value(event, line)
        if place.spelling is None and not isinstance(value, str):
            message = 'a key must be text. Quote a value that starts with "{{", as in "{{ conc }}".'
            raise self._refusal(message, line)
        return place.spelling or str(value)

    def _merged(self, value: Any, place: Place) -> list[tuple[Any, Any]]:
        pairs = zip(value, place.inner, strict=True) if type(value) is list else [(value, place)]
        found = [(data, where.inner) for data, where in pairs]
        if all(type(data) is dict for data, _ in found):
            return found
        self._mistake('"<<" merges only mappings. Give it an alias of one: <<: *name', place.line)
        return []

    def _text(self, event: Any) -> str:
        text: str = event.value
        self._weight += len(text) // _CHARACTERS_PER_VALUE
        if event.style or text.isascii():
            return text
        line = event.start_mark.line + 1
        if _ODD_SPACE.match(text):
            raise self._refusal(f"this is not read as it looks. {_ODD_SPACE_FIX}", line)
        if _CURLY_QUOTES.fullmatch(text):
            self._mistake(f"{text} has curly quotes. Use straight ones.", line)
        return text

    def _reach(self, depth: int, line: int) -> None:
        if depth > MOST_DEPTH:
            raise self._refusal(_TOO_DEEP, line)
        self._deepest = max(self._deepest, depth)

    def _mistake(self, message: str, line: int) -> None:
        self._mistakes.append((tuple(self._keys), Problem(message, self._file, line)))

    def _refusal(self, message: str, line: int) -> InputError:
        return InputError(Problem(message, self._file, line))


def _split_number(events: list[Any]) -> int | None:
    """Where a list of numbers seems to have a comma between thousands, as in [512, 1,024].

    [4,8,128] does not: none of its commas has a space, and its numbers rise.
    """
    texts = [getattr(event, "value", "") for event in events]
    tight = [b.start_mark.index - a.end_mark.index == 1 for a, b in pairwise(events)]
    for at, (left, right) in enumerate(pairwise(texts)):
        if tight[at] and re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", f"{left},{right}"):
            falls = at > 0 and texts[at - 1].isdecimal() and int(texts[at - 1]) > int(left)
            if right[0] == "0" or falls or not all(tight):
                return at
    return None


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, file: str) -> Problem:
    """libyaml's complaint, on the line that is most likely at fault, with a fix."""
    lines = text.split("\n")
    cause, context = error.problem or "", error.context or ""
    at = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    start = min(error.context_mark.line, at) if error.context_mark else at
    if "nesting depth" in cause:  # libyaml looks ahead, and meets its own limit first.
        return Problem(_TOO_DEEP, file, at + 1)
    odd = next((n for n in (at, at - 1, start) if n >= 0 and _ODD_SPACE.match(lines[n])), None)
    if "\t" in lines[at][: len(lines[at]) - len(lines[at].lstrip())]:
        fix = "Indent with spaces, not tabs."
    elif odd is not None:
        at, fix = odd, _ODD_SPACE_FIX
    elif lines[at].startswith("```"):
        fix = "Remove Markdown's ``` lines."
    elif "escape" in cause:
        fix = "Put text with a backslash in single quotes."
    elif "quoted scalar" in context:
        at, fix = start, "Close the quote that opens here."
    elif "flow" in context:
        at, fix = start, "Check the commas, and close the bracket that opens here."
    elif "simple key" in context:
        at, fix = start, 'Put ": " after the key.'
    elif "mapping values" in cause:
        fix = 'Check the indentation and the line above, and quote text that holds ": ".'
    elif "alias" in context or "any token" in cause:
        fix = "Quote text that starts with a symbol such as *, @ or %."
    else:
        fix = "Check the indentation and the quotes."
    return Problem(f"not valid YAML: {cause}. {fix}", file, at + 1)
